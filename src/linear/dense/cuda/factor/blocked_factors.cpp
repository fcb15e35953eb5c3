// The project's own factors: right-looking and blocked, with a look-ahead.
#include <algorithm>
#include <utility>

#include "linear/dense/cuda/factor/diagonal.hpp"
#include "linear/dense/cuda/factor/elimination.hpp"
#include "linear/dense/cuda/factor/factors.hpp"
#include "linear/dense/cuda/factor/getrs.hpp"
#include "linear/dense/cuda/factor/look_ahead.hpp"
#include "linear/dense/cuda/factor/unpivoted.hpp"
#include "linear/dense/cuda/substitution.hpp"

namespace headroom::linear::gpu {
namespace {

// Beyond this many columns, matrix multiplications beat repeated passes over the factors.
constexpr Index kMostStreamedColumns = 8;
// Multiplying by the tiles' inverses is as accurate as substitution only while those are tame. That matters
// for FP64 factors, after which nothing follows, and small ones gain too little.
constexpr float kLargestTameInverse = 64;
constexpr Index kSmallestStreamedFp64Order = 1024;
constexpr Index kSmallestSearchedOrder = 4096;
// cuBLAS sums each entry in one chain. LU's entries have grown, so a longer one costs most columns a step.
constexpr Index kDeepestFp64Sum = 256;
// Of a symmetric update, the squares on the diagonal that are done whole.
constexpr Index kSmallestSquare = 512;

template <class T>
Index panel_width_of(Index order) {
  return std::min(order, panel_width(order, kParts<T>));
}

template <class T>
GemmRoom update_room(Index order) {
  return {.l = order * panel_width_of<T>(order), .u = order * panel_width_of<T>(order)};
}

template <class T>
GemmRoom panel_room(Index order, Decomposition decomposition) {
  const Index width = panel_width_of<T>(order);
  return {.l = (decomposition == Decomposition::kCholesky ? width : order) * width,
          .u = (decomposition == Decomposition::kLu ? width : order) * width};
}

/// Padded, row-major factors in the scalar type T.
template <class T>
class BlockedFactors final : public Factors {
 public:
  BlockedFactors(const Gpu& gpu, const ScaledView& a)
      : gpu_(gpu),
        rows_(a.matrix.rows),
        n_(padded_order(rows_)),
        memory_(gpu.queue(), n_ * n_),
        lu_(row_major(memory_.data(), n_, n_)),
        order_(gpu.queue(), n_),
        inverses_(gpu.queue(), 2 * n_ * kTile),
        scratch_(gpu.queue(), substitution_scratch_size(n_)) {
    scale(gpu.stream(), a, lu_);
    reset_origins(gpu.stream(), order_.data(), n_);
  }

  /// Returns false as soon as one of Cholesky's pivots is not positive.
  bool factor(Decomposition decomposition, Factor precision, const Report& report) {
    // It outlives the look-ahead, whose lane reads it.
    const DeviceBuffer<int> origins(gpu_.queue(), 2 * n_);
    LookAhead<T> look_ahead(gpu_, precision, n_, update_room<T>(n_), panel_room<T>(n_, decomposition));
    if (decomposition == Decomposition::kLu) {
      eliminate(look_ahead, origins.data(), report);
    } else if (!eliminate_unpivoted(look_ahead, decomposition == Decomposition::kCholesky, report)) {
      return false;
    }
    const DeviceBuffer<float> growth(gpu_.queue(), 1);
    invert_diagonal_tiles(gpu_.stream(), lu_, inverses_.data(), growth.data());
    if (precision == Factor::kFp64) {
      if (decomposition == Decomposition::kLu) deepest_sum_ = kDeepestFp64Sum;
      pivots_ = download_diagonal(gpu_, lu_, 0, rows_);
      streams_ = n_ >= kSmallestStreamedFp64Order && growth.download().front() <= kLargestTameInverse;
    }
    return true;
  }

  void solve(Side side, View b, Block x) override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    if (side == Side::kPlain && b.columns > kMostStreamedColumns) return solve_many(b, x);
    if (side == Side::kTransposed || !streams_)
      return getrs(gpu_, lu_, order_.data(), side, b, x, work_space(b.columns));
    const auto work = work_space(kSubstitutionWidth);
    for (Index first = 0; first < b.columns; first += kSubstitutionWidth) {
      const Index count = std::min<Index>(kSubstitutionWidth, b.columns - first);
      gather_rows(gpu_.stream(), columns_of(b, first, count), order_.data(), work);
      T* solved = substitute(gpu_.stream(), lu_, inverses_.data(), work.data, scratch_.data());
      scatter_rows(gpu_.stream(), column_major(solved, n_, count), nullptr, columns_of(x, first, count));
    }
  }

  [[nodiscard]] bool has_zero_pivot() const override { return std::ranges::count(pivots_, 0.0) > 0; }
  [[nodiscard]] Determinant determinant() override { return determinant_of(pivots_, order_.download()); }

 private:
  [[nodiscard]] Range panel_at(Index first) const {
    return {first, std::min(first + panel_width_of<T>(n_), n_)};
  }

  /// Waits for the panel, but not for the update beside it.
  [[nodiscard]] std::vector<double> pivots_of(Range panel, bool keeps_signs) const {
    std::vector<double> pivots;
    for (const auto pivot :
         download_diagonal(gpu_, lu_, panel.first, std::min(panel.end, rows_) - panel.first))
      pivots.push_back(keeps_signs ? pivot.real() : modulus(pivot.real(), pivot.imag()));
    return pivots;
  }

  void eliminate(LookAhead<T>& look_ahead, int* origins, const Report& report) {
    Elimination<T> rest(look_ahead.update_gpu(), look_ahead.update_gemm());
    Elimination<T> panels(gpu_, look_ahead.panel_gemm());
    int* next_origins = origins + n_;
    const auto below = [&](Range panel, Range columns) {
      return part(lu_, panel.first, columns.first, n_ - panel.first, columns.size());
    };
    const auto factor_panel = [&](Range panel) {
      if (panel.size() == 0) return;
      panels.factor_panel(below(panel, panel), next_origins);
      // Later there is too little left to save, and the host runs ahead instead.
      if (report.pivots && 4 * panel.end <= n_) report.pivots(pivots_of(panel, false));
    };
    factor_panel(panel_at(0));
    for (Range panel = panel_at(0); panel.size() > 0; panel = panel_at(panel.end)) {
      report(static_cast<double>(panel.end) / static_cast<double>(n_));
      std::swap(origins, next_origins);
      const Range next = panel_at(panel.end);
      const Index ahead = look_ahead.is_open() ? next.end : next.first;
      panels.apply_panel(below(panel, panel), origins, below(panel, {next.first, ahead}));
      look_ahead.overlap(
          [&] {
            rest.apply_swaps(below(panel, panel), origins, below(panel, {0, panel.first}),
                             order_.data() + panel.first);
            rest.apply_panel(below(panel, panel), origins, below(panel, {ahead, n_}));
          },
          [&] { factor_panel(next); });
    }
  }

  bool eliminate_unpivoted(LookAhead<T>& look_ahead, bool symmetric, const Report& report) {
    UnpivotedElimination<T> panels(gpu_, look_ahead.panel_gemm(), lu_, symmetric);
    const Gemm<T>& gemm = look_ahead.update_gemm();
    bool is_positive = true;
    Index seen = 0;
    const auto factor_panel = [&](Range panel) {
      panels.factor(panel);
      // Waiting costs a little each time, so it is done only when the columns have doubled.
      if (!symmetric || (panel.end < 2 * seen && panel.end < n_)) return;
      std::vector<double> pivots = pivots_of({std::exchange(seen, panel.end), panel.end}, true);
      const auto bad = std::ranges::find_if_not(pivots, [](double pivot) { return pivot > 0; });
      is_positive = bad == pivots.end();
      if (report.pivots) report.pivots({pivots.begin(), is_positive ? bad : bad + 1});
    };
    factor_panel(panel_at(0));
    for (Range panel = panel_at(0); is_positive && panel.end < n_; panel = panel_at(panel.end)) {
      report(static_cast<double>(panel.end) / static_cast<double>(n_));
      const Range next = panel_at(panel.end);
      const Range rest{next.end, n_};
      panels.update_panel(panel, next);
      look_ahead.overlap(
          [&] {
            if (rest.size() == 0) return;
            const Update<T> update = panels.update(panel, rest, rest);
            if (!symmetric) return gemm.subtract(update);
            gemm.pack(update);
            cover_upper_triangle(rest.size(), kSmallestSquare,
                                 [&](const Window& window) { gemm.subtract_packed(update, window); });
          },
          [&] { factor_panel(next); });
    }
    return is_positive;
  }

  void solve_many(View b, Block x) {
    const Index columns = round_up(b.columns, kTriangleColumns);
    const Rows<T> work = row_major(work_space(columns).data, n_, columns);
    prepare_triangle_kernels<T>();
    gather_rows(gpu_.stream(), b, order_.data(), work);
    // Columns of the identity begin with zeros, which L leaves as they are.
    const Index top = n_ < kSmallestSearchedOrder
                          ? 0
                          : std::min(leading_zero_rows(gpu_.queue(), work), n_ - 1) / kTile * kTile;
    const auto subtract = [&](const Update<T>& update) {
      for (Index first = 0; first < update.u.rows; first += deepest_sum_) {
        const Index depth = std::min(deepest_sum_, update.u.rows - first);
        subtract_plainly<T>(
            gpu_, {columns_of(update.l, first, depth), part(update.u, first, 0, depth, columns), update.c});
      }
    };
    solve_triangle(gpu_, part(lu_, top, top, n_ - top, n_ - top), Triangle::kLower,
                   part(work, top, 0, n_ - top, columns), subtract);
    solve_triangle(gpu_, lu_, Triangle::kUpper, work, subtract);
    scatter_rows(gpu_.stream(), columns_of(work, 0, b.columns), nullptr, x);
  }

  MatrixView<T> work_space(Index columns) {
    if (std::cmp_less(work_.size(), n_ * columns)) work_ = DeviceBuffer<T>(gpu_.queue(), n_ * columns);
    return column_major(work_.data(), n_, columns);
  }

  const Gpu& gpu_;
  Index rows_;
  Index n_;
  DeviceBuffer<T> memory_;
  Rows<T> lu_;
  DeviceBuffer<int> order_;  ///< Row i of the factors is row order_[i] of the matrix.
  DeviceBuffer<T> inverses_;
  DeviceBuffer<T> scratch_;
  DeviceBuffer<T> work_;
  std::vector<std::complex<double>> pivots_;  ///< Of FP64 factors only.
  bool streams_ = true;
  Index deepest_sum_ = n_;
};

/// Calls `work` with a zero of the factors' scalar type.
auto with_scalar(EntryType type, Factor factor, const auto& work) {
  if (type.is_complex) return work(Complex<float>{});
  return factor == Factor::kFp64 ? work(double{}) : work(float{});
}

}  // namespace

std::unique_ptr<Factors> factor_blocked(const Gpu& gpu, const ScaledView& a, Decomposition decomposition,
                                        Factor factor, const Report& report) {
  return with_scalar(a.matrix.type, factor, [&]<class T>(T) -> std::unique_ptr<Factors> {
    auto factors = std::make_unique<BlockedFactors<T>>(gpu, a);
    return factors->factor(decomposition, factor, report) ? std::move(factors) : nullptr;
  });
}

double blocked_factor_bytes(const AnyView& a, Factor factor) {
  return with_scalar(a.type, factor, [&]<class T>(T) {
    const Index order = padded_order(a.rows);
    return sizeof(T) * static_cast<double>(order) * static_cast<double>(order + Index{2} * kTile) +
           static_cast<double>(Gemm<T>::bytes(factor, update_room<T>(order)) +
                               Gemm<T>::bytes(factor, panel_room<T>(order, Decomposition::kUnpivotedLu)));
  });
}

}  // namespace headroom::linear::gpu
