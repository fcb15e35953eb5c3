// Checks the arguments, and carries the caller's columns into the scaled problem and back.
#include "linear/least_squares/least_squares.hpp"

#include <cfloat>
#include <climits>

#include "base/stopwatch.hpp"
#include "linear/any_solve.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "linear/least_squares/driver.hpp"
#include "linear/scaling.hpp"
#include "linear/transfer.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::linear {
namespace least_squares {
namespace {

void require_finite(const AnyView& matrix, const char* name) {
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.columns; ++j) {
      const std::complex<double> entry = matrix.at(i, j);
      if (std::isfinite(std::abs(entry))) continue;
      const bool is_nan = std::isnan(entry.real()) || std::isnan(entry.imag());
      throw InputError(fmt::format("{} holds {} in row {}, column {}", name, is_nan ? "a NaN" : "an infinity",
                                   i + 1, j + 1));
    }
  }
}

void require_valid(const AnyView& a, const AnyView& b, const AnyView& x, const LstsqOptions& options) {
  require_memory_behind(a, "the matrix");
  require_memory_behind(b, "the right-hand side");
  if (b.rows != a.rows) {
    throw InputError(
        fmt::format("the right-hand side has {} rows, but the matrix is {} x {}", b.rows, a.rows, a.columns));
  }
  if (x.rows != a.columns || x.columns != b.columns || x.type != b.type ||
      (a.type.is_complex && !b.type.is_complex))
    throw InputError(
        fmt::format("the solution must be {} x {}, and of the type of both operands", a.columns, b.columns));
  if (options.device.is_gpu() || a.device.is_gpu() || b.device.is_gpu() || x.device.is_gpu())
    throw InputError("least squares runs on the CPU only, on matrices in host memory");
  if (a.rows + a.columns > INT_MAX)
    throw InputError(fmt::format("the matrix may have {} rows and columns together", INT_MAX));
  if (!(options.ridge >= 0 && std::isfinite(options.ridge)))
    throw InputError(fmt::format("ridge must be finite and 0 or more, not {}", options.ridge));
  if (options.rcond && !(*options.rcond >= 0 && *options.rcond < 1))
    throw InputError(fmt::format("rcond must be at least 0 and below 1, not {}", *options.rcond));
}

/// `rcond` speaks of the caller's singular values, so with it all columns share a scale.
std::vector<double> scales_of(const AnyView& a, bool is_wide, const LstsqOptions& options, int threads) {
  const AnyView lines = is_wide ? a : a.adjoint();
  const Index parts = a.type.parts();
  std::vector<double> maxima(lines.rows * parts);
  std::vector<double> sums(maxima.size());
  if (is_readable_in_place(Device::cpu(), lines)) {
    open_cpu_kernels(threads)->row_magnitudes(lines, nullptr, maxima.data(), sums.data());
  } else {
    for (Index i = 0; i < lines.rows; ++i) {
      for (Index j = 0; j < lines.columns; ++j) {
        sums[i * parts] += std::abs(lines.at(i, j));
        maxima[i * parts] = std::max(maxima[i * parts], std::abs(lines.at(i, j)));
      }
    }
  }
  if (!std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); }))
    require_finite(a, "the matrix");
  const double floor = std::max(std::sqrt(options.ridge), options.rcond ? std::ranges::max(maxima) : 0);
  std::vector<double> scales(lines.rows);
  for (Index i = 0; i < lines.rows; ++i) scales[i] = unit_scale(std::max(maxima[i * parts], floor));
  return scales;
}

template <class T>
T times_power_of_two(T value, int exponent) {
  if constexpr (kIsComplex<T>) {
    return {std::ldexp(value.real(), exponent), std::ldexp(value.imag(), exponent)};
  } else {
    return std::ldexp(value, exponent);
  }
}

/// Columns under scales for their rows, if any, and each under a power of two that brings it near 1.
template <class T>
class Sides {
 public:
  Sides(const AnyView& b, Index rows, std::span<const double> scales) : scaled_(rows, b.columns) {
    b.visit([&]<class From>(MatrixView<const From> from) {
      if constexpr (kIsComplex<From> == kIsComplex<T>) {
        for (Index k = 0; k < b.columns; ++k) load(b, columns_of(from, k, 1), scales, &scaled_(0, k));
      }
    });
  }

  [[nodiscard]] BasicMatrix<T> take() { return std::move(scaled_); }

  void store(MatrixView<const T> from, std::span<const double> scales, const AnyOutput& x) const {
    x.visit([&]<class To>(MatrixView<To> to) {
      if constexpr (kIsComplex<To> == kIsComplex<T>) {
        for (Index k = 0; k < x.columns; ++k) {
          for (Index i = 0; i < x.rows; ++i) {
            to(i, k) =
                static_cast<To>(times_power_of_two(from(i, k), exponent_at(scales, i) + exponents_[k]));
            if (!std::isfinite(std::real(to(i, k))) || !std::isfinite(std::imag(to(i, k))))
              throw NoAnswerError(
                  fmt::format("the solution is too large for FP{}", x.type.is_single ? 32 : 64));
          }
        }
      }
    });
  }

 private:
  static int exponent_at(std::span<const double> scales, Index i) {
    return scales.empty() ? 0 : std::ilogb(scales[i]);
  }

  void load(const AnyView& all, auto column, std::span<const double> scales, T* to) {
    std::optional<int> largest;
    for (Index i = 0; i < column.rows; ++i) {
      const double size = std::abs(static_cast<T>(column(i, 0)));
      if (!std::isfinite(size)) require_finite(all, "the right-hand side");
      if (size > 0) largest = std::max(largest.value_or(INT_MIN), std::ilogb(size) + exponent_at(scales, i));
    }
    exponents_.push_back(largest.value_or(0));
    for (Index i = 0; i < column.rows; ++i)
      to[i] = times_power_of_two(static_cast<T>(column(i, 0)), exponent_at(scales, i) - exponents_.back());
  }

  BasicMatrix<T> scaled_;
  std::vector<int> exponents_;
};

template <class T>
class Normal final : public NormalEquations {
 public:
  Normal(Tall<T> tall, Triangle<T> triangle, const LstsqInfo& info, int threads)
      : tall_(std::move(tall)),
        triangle_(std::move(triangle)),
        is_truncated_(info.rank < tall_.columns()),
        is_rough_(info.method.ends_with("gram")),
        execution_{.threads = threads} {}

  void solve(const AnyView& b, const AnyOutput& x) const override {
    constexpr int kMostSteps = 12;
    if (is_truncated_) throw InputError("a fit whose rank rcond has lowered has no gradient: use a ridge");
    require_matching(tall_.columns(), {.is_complex = kIsComplex<T>}, b, x);
    const blas::ThreadScope scope(execution_.threads, tall_.rows());
    Sides<T> sides(b, b.rows, tall_.scales());
    const BasicMatrix<T> wanted = sides.take();
    BasicMatrix<T> y(b.rows, b.columns);
    BasicMatrix<T> step(b.rows, b.columns);
    std::vector<double> norms;
    double change = HUGE_VAL;
    for (int count = 0; count < kMostSteps && b.columns > 0; ++count) {
      if (count > 0) step = tall_.pass({}, y.view(), false, norms, execution_);
      std::ranges::transform(step.values(), wanted.values(), step.data(), std::plus());
      triangle_.solve(Side::kTransposed, step.view());
      triangle_.solve(Side::kPlain, step.view());
      std::ranges::transform(y.values(), step.values(), y.data(), std::plus());
      const double before = std::exchange(change, norm_of<T>(step.view()));
      const bool next_is_rounding =
          count > 0 && change * (change / before) <= kRoundoff * norm_of<T>(y.view());
      if (!is_rough_ || !(change < before / 4) || next_is_rounding) break;
    }
    sides.store(y.view(), tall_.scales(), x);
  }

 private:
  Tall<T> tall_;
  Triangle<T> triangle_;
  bool is_truncated_;
  bool is_rough_;
  Execution execution_;
};

template <class T>
Fit fit(const AnyView& a, const AnyView& b, const AnyOutput& x, const LstsqOptions& options,
        Execution execution) {
  const bool is_wide = a.rows < a.columns;
  Tall<T> tall(is_wide ? a.adjoint() : a, std::sqrt(options.ridge),
               scales_of(a, is_wide, options, execution.threads));
  const blas::ThreadScope scope(execution.threads, tall.rows());
  execution.threads = omp_get_max_threads();
  const std::span<const double> scales = tall.scales();
  Sides<T> sides(b, is_wide ? a.rows : tall.rows(), is_wide ? scales : scales.first(0));
  Driver<T> driver(tall, is_wide, sides.take(), execution);
  const LstsqInfo info = driver.run(options.rcond);
  sides.store(driver.x(), is_wide ? scales.first(0) : scales, x);
  return {info, std::make_shared<Normal<T>>(tall, driver.take_triangle(), info, execution.threads)};
}

}  // namespace
}  // namespace least_squares

Fit fit_least_squares(const AnyView& a, const AnyView& b, const AnyOutput& x, const LstsqOptions& options) {
  const NvtxRange nvtx("lstsq");
  const Stopwatch stopwatch;
  least_squares::require_valid(a, b, x, options);
  // Each pass counts from 0, and their number is not known beforehand.
  double reached = 0;
  const Progress rising = [&](double share) {
    return options.progress(reached = std::max(reached, share / 2));
  };
  const Execution execution = plan_execution(Request{.device = Device::cpu(),
                                                     .threads = options.threads,
                                                     .progress = options.progress ? rising : nullptr},
                                             {});
  Fit fit{{.method = "qr"}};
  if (a.rows > 0 && a.columns > 0) {
    fit = (b.type.is_complex ? least_squares::fit<std::complex<double>>
                             : least_squares::fit<double>)(a, b, x, options, execution);
  } else {
    x.visit([](auto typed) {
      for (Index at = 0; at < typed.rows * typed.columns; ++at) typed(at % typed.rows, at / typed.rows) = 0;
    });
  }
  fit.info.device = Device::cpu();
  fit.info.seconds = stopwatch.seconds();
  fit.info.backward_error += x.type.is_single ? answer_roundoff(true) : 0;
  Execution{.progress = options.progress}.report(1);
  return fit;
}

}  // namespace headroom::linear
