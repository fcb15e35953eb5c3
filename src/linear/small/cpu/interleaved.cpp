// Gaussian elimination with a system in each SIMD lane.
#include "linear/small/cpu/interleaved.hpp"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "linear/check/acceptance.hpp"

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linear/small/cpu/interleaved.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headroom::linear::small::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, kMostLanes>;
using Vector = hn::Vec<Tag>;
using Mask = hn::Mask<Tag>;
constexpr Index kLanes = hn::MaxLanes(Tag());

HWY_INLINE Vector all(double value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector get(const double* vectors, Index at) { return hn::Load(Tag(), vectors + at * kLanes); }
HWY_INLINE void put(double* vectors, Index at, Vector value) {
  hn::Store(value, Tag(), vectors + at * kLanes);
}
HWY_INLINE Mask everywhere() { return hn::Eq(all(0), all(0)); }

HWY_INLINE std::array<double, kLanes> lanes_of(Vector vector) {
  std::array<double, kLanes> lanes{};
  hn::StoreU(vector, Tag(), lanes.data());
  return lanes;
}

/// False for a NaN.
HWY_INLINE Mask is_zero_or_between(Vector size, double least, double most) {
  return hn::And(hn::Le(size, all(most)), hn::Or(hn::Ge(size, all(least)), hn::Eq(size, all(0))));
}

class Elimination {
 public:
  Elimination(const Job& job, Interleaved& systems)
      : job_(job),
        systems_(systems),
        n_(job.order),
        lu_(systems.work),
        origins_(lu_ + n_ * n_ * kLanes),
        maxima_(origins_ + n_ * kLanes),
        residual_(maxima_ + n_ * kLanes),
        sizes_(residual_ + n_ * kLanes),
        correction_(sizes_ + n_ * kLanes),
        probe_(correction_ + n_ * kLanes),
        probe_x_(probe_ + n_ * kLanes) {}

  void run() {
    Mask good = copy_matrix();
    for (Index k = 0; k < n_; ++k) {
      pivot(k);
      eliminate(k);
    }
    good = hn::And(good, is_regular(good));
    systems_.outcomes = {};
    for (Index k = 0; k < job_.columns; ++k)
      good = solve_column(systems_.b + k * n_ * kLanes, systems_.x + k * n_ * kLanes, good);
    const auto flags = lanes_of(hn::IfThenElseZero(good, all(1)));
    std::ranges::transform(flags, systems_.is_solved.begin(), [](double flag) { return flag != 0; });
  }

 private:
  Mask copy_matrix() {
    Mask in_range = everywhere();
    for (Index i = 0; i < n_; ++i) {
      Vector largest = all(0);
      Vector sum = all(0);
      for (Index j = i * n_; j < (i + 1) * n_; ++j) {
        const Vector entry = get(systems_.a, j);
        const Vector size = hn::Abs(entry);
        put(lu_, j, entry);
        in_range = hn::And(in_range, is_zero_or_between(size, 1 / kLargestEntry, kLargestEntry));
        largest = hn::Max(largest, size);
        sum += size;
      }
      put(maxima_, i, largest);
      put(origins_, i, all(static_cast<double>(i)));
      norm_ = hn::Max(norm_, sum);
    }
    return in_range;
  }

  void pivot(Index k) {
    Vector largest = hn::Abs(get(lu_, k * n_ + k));
    Vector best = all(static_cast<double>(k));
    for (Index i = k + 1; i < n_; ++i) {
      const Vector size = hn::Abs(get(lu_, i * n_ + k));
      const Mask is_larger = hn::Gt(size, largest);
      largest = hn::IfThenElse(is_larger, size, largest);
      best = hn::IfThenElse(is_larger, all(static_cast<double>(i)), best);
    }
    const auto rows = lanes_of(best);
    for (Index lane = 0; lane < kLanes; ++lane) {
      const auto row = static_cast<Index>(rows[lane]);
      if (row == k) continue;
      std::swap(origins_[k * kLanes + lane], origins_[row * kLanes + lane]);
      double* HWY_RESTRICT upper = lu_ + k * n_ * kLanes + lane;
      double* HWY_RESTRICT lower = lu_ + row * n_ * kLanes + lane;
      for (Index j = 0; j < n_ * kLanes; j += kLanes) std::swap(upper[j], lower[j]);
    }
  }

  void eliminate(Index k) {
    const Index n = n_;
    const double* upper = lu_ + k * n * kLanes;
    const Vector reciprocal = all(1) / get(upper, k);
    for (double* row = lu_ + (k + 1) * n * kLanes; row != origins_; row += n * kLanes) {
      const Vector multiple = get(row, k) * reciprocal;
      put(row, k, multiple);
      for (Index j = k + 1; j < n; ++j) put(row, j, hn::NegMulAdd(multiple, get(upper, j), get(row, j)));
    }
  }

  void substitute(const double* b, double* x) const {
    const Index n = n_;
    for (Index at = 0; at < n * kLanes; ++at)
      x[at] = b[static_cast<Index>(origins_[at]) * kLanes + at % kLanes];
    for (Index i = 1; i < n; ++i) {
      Vector sum = get(x, i);
      for (Index j = 0; j < i; ++j) sum = hn::NegMulAdd(get(lu_, i * n + j), get(x, j), sum);
      put(x, i, sum);
    }
    for (Index i = n - 1; i >= 0; --i) {
      Vector sum = get(x, i);
      for (Index j = n - 1; j > i; --j) sum = hn::NegMulAdd(get(lu_, i * n + j), get(x, j), sum);
      put(x, i, sum / get(lu_, i * n + i));
    }
  }

  /// Leaves b - Ax and |A||x|. Four sums keep the residual's own rounding well below what is allowed.
  void measure(const double* b, const double* x) const {
    const Index n = n_;
    for (Index i = 0; i < n; ++i) {
      const double* row = systems_.a + i * n * kLanes;
      Vector sums[4] = {all(0), all(0), all(0), all(0)};
      Vector sizes[4] = {all(0), all(0), all(0), all(0)};
      for (Index first = 0; first < n; first += 4) {
        for (Index part = 0; part < 4; ++part) {
          if (first + part >= n) break;
          const Vector entry = get(row, first + part);
          const Vector unknown = get(x, first + part);
          sums[part] = hn::MulAdd(entry, unknown, sums[part]);
          sizes[part] += hn::Abs(entry * unknown);
        }
      }
      put(residual_, i, (get(b, i) - (sums[0] + sums[1])) - (sums[2] + sums[3]));
      put(sizes_, i, (sizes[0] + sizes[1]) + (sizes[2] + sizes[3]));
    }
  }

  [[nodiscard]] Mask holds_within(double error) const {
    Mask holds = everywhere();
    for (Index i = 0; i < n_; ++i)
      holds = hn::And(holds, hn::Le(hn::Abs(get(residual_, i)), all(error) * get(sizes_, i)));
    return holds;
  }

  void solve_probe(int which) const {
    for (Index i = 0; i < n_; ++i) put(probe_, i, all(probe_entry(i, which)) * get(maxima_, i));
    substitute(probe_, probe_x_);
    measure(probe_, probe_x_);
  }

  [[nodiscard]] Mask probe_is_within(double goal) const {
    Mask holds = everywhere();
    for (Index i = 0; i < n_; ++i) {
      const Vector doubt = hn::MulAdd(all(kRoundoff), get(sizes_, i), hn::Abs(get(residual_, i)));
      holds = hn::And(holds, hn::Lt(doubt, all(goal) * get(maxima_, i)));
    }
    return holds;
  }

  [[nodiscard]] Mask is_regular(Mask wanted) const {
    solve_probe(0);
    const Mask sure = probe_is_within(job_.probe_goal);
    if (hn::AllFalse(Tag(), hn::AndNot(sure, wanted))) return sure;
    const Mask likely = probe_is_within(job_.goal_of_two_probes);
    solve_probe(1);
    return hn::Or(sure, hn::And(likely, probe_is_within(job_.goal_of_two_probes)));
  }

  Mask solve_column(const double* b, double* x, Mask good) {
    substitute(b, x);
    measure(b, x);
    if (systems_.measures) note_first_error();
    Mask holds = holds_within(job_.aim());
    Vector steps = all(0);
    for (int step = 0; step < kMostSteps && !hn::AllFalse(Tag(), hn::AndNot(holds, good)); ++step) {
      substitute(residual_, correction_);
      for (Index i = 0; i < n_; ++i)
        put(x, i, hn::IfThenElse(holds, get(x, i), get(x, i) + get(correction_, i)));
      steps += hn::IfThenZeroElse(holds, all(1));
      measure(b, x);
      holds = holds_within(job_.allowed);
    }
    for (Index i = 0; i < n_; ++i)
      holds = hn::And(holds, is_zero_or_between(hn::Abs(get(x, i)), 1 / kLargestUnknown, job_.largest_x));
    if (systems_.measures) note_errors(b, x, steps);
    return hn::And(good, holds);
  }

  void raise(double Outcome::* field, Vector errors) const {
    const auto lanes = lanes_of(errors);
    for (Index lane = 0; lane < kLanes; ++lane)
      systems_.outcomes[lane].*field = std::max(systems_.outcomes[lane].*field, lanes[lane]);
  }

  void note_first_error() const {
    Vector worst = all(0);
    for (Index i = 0; i < n_; ++i)
      worst = hn::Max(worst, hn::Abs(get(residual_, i)) / (get(sizes_, i) + all(DBL_MIN)));
    raise(&Outcome::first_error, worst);
  }

  void note_errors(const double* b, const double* x, Vector steps) const {
    Vector worst = all(0);
    Vector of_residual = all(0);
    Vector of_x = all(0);
    Vector of_b = all(DBL_MIN);
    for (Index i = 0; i < n_; ++i) {
      const Vector residual = hn::Abs(get(residual_, i));
      worst = hn::Max(worst, residual / (get(sizes_, i) + hn::Abs(get(b, i)) + all(DBL_MIN)));
      of_residual = hn::Max(of_residual, residual);
      of_x = hn::Max(of_x, hn::Abs(get(x, i)));
      of_b = hn::Max(of_b, hn::Abs(get(b, i)));
    }
    raise(&Outcome::componentwise_error, worst);
    raise(&Outcome::backward_error, of_residual / hn::MulAdd(norm_, of_x, of_b));
    const auto counts = lanes_of(steps);
    for (Index lane = 0; lane < kLanes; ++lane)
      systems_.outcomes[lane].steps = std::max(systems_.outcomes[lane].steps, static_cast<int>(counts[lane]));
  }

  Vector norm_ = all(0);
  const Job& job_;
  Interleaved& systems_;
  Index n_;
  double* lu_;
  double* origins_;  ///< Row i of the factors is this row of the matrix.
  double* maxima_;
  double* residual_;
  double* sizes_;
  double* correction_;
  double* probe_;
  double* probe_x_;
};

int simd_lanes() { return kLanes; }

void solve_interleaved(const Job& job, Interleaved& systems) { Elimination(job, systems).run(); }

}  // namespace
}  // namespace headroom::linear::small::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::linear::small {

HWY_EXPORT(simd_lanes);
HWY_EXPORT(solve_interleaved);

int simd_lanes() { return HWY_DYNAMIC_DISPATCH(simd_lanes)(); }

void solve_interleaved(const Job& job, Interleaved& systems) {
  HWY_DYNAMIC_DISPATCH(solve_interleaved)(job, systems);
}

}  // namespace headroom::linear::small
#endif
