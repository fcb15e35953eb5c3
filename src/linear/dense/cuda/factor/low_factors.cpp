#include <algorithm>
#include <utility>

#include "linear/dense/cuda/factor/elimination.hpp"
#include "linear/dense/cuda/factor/factors.hpp"
#include "linear/dense/cuda/factor/getrs.hpp"
#include "linear/dense/cuda/factor/look_ahead.hpp"
#include "linear/dense/cuda/factor/swaps.hpp"
#include "linear/dense/cuda/factor/triangle.hpp"
#include "linear/dense/cuda/factor/unpivoted.hpp"
#include "linear/dense/cuda/substitution.hpp"
#include "linear/dense/cuda/vectors.hpp"

namespace headroom::linear::gpu {
namespace {

// Beyond this many columns, cuBLAS's blocked solve beats repeated passes over the factors.
constexpr Index kMostStreamedColumns = 8;

GemmRoom operand_room(Index order) {
  const Index entries = order * std::min(order, panel_width(order));
  return {.l = entries, .u = entries};
}

/// Padded, row-major factors in the scalar type T.
template <class T>
class BlockedFactors final : public Factors {
 public:
  BlockedFactors(const Gpu& gpu, const ScaledView& a)
      : gpu_(gpu),
        n_(padded_order(real_rows(a.matrix))),
        memory_(gpu.queue(), n_ * n_),
        lu_(row_major(memory_.data(), n_, n_)),
        order_(gpu.queue(), n_),
        inverses_(gpu.queue(), 2 * n_ * kTile),
        scratch_(gpu.queue(), substitution_scratch_size(n_)) {
    scale(gpu.stream(), a, lu_);
    reset_origins(gpu.stream(), order_.data(), n_);
  }

  bool factor(Decomposition decomposition, Factor precision, const Report& report) {
    const Gemm<T> gemm(gpu_, precision, operand_room(n_));
    if (decomposition == Decomposition::kLu) {
      eliminate(gemm, precision, report);
    } else if (!eliminate_unpivoted(gpu_, gemm, lu_, decomposition, report)) {
      return false;
    }
    invert_diagonal_tiles(gpu_.stream(), lu_, inverses_.data());
    return true;
  }

  void solve(Side side, View b, Block x) override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    if (side == Side::kTransposed || b.columns > kMostStreamedColumns)
      return getrs(gpu_, lu_, order_.data(), side, b, x, work_space(b.columns));
    const auto work = work_space(kSubstitutionWidth);
    for (Index first = 0; first < b.columns; first += kSubstitutionWidth) {
      const Index count = std::min<Index>(kSubstitutionWidth, b.columns - first);
      gather_rows(gpu_.stream(), columns_of(b, first, count), order_.data(), work);
      const T* solved = substitute(gpu_.stream(), lu_, inverses_.data(), work.data, scratch_.data());
      scatter_rows(gpu_.stream(), column_major(solved, n_, count), nullptr, columns_of(x, first, count));
    }
  }

 private:
  void eliminate(const Gemm<T>& gemm, Factor precision, const Report& report) {
    Elimination<T> elimination(gpu_, gemm);
    const DeviceBuffer<int> origins(gpu_.queue(), n_);
    const auto look_ahead = LookAhead<T>::open(gpu_, precision, n_);
    const auto width_at = [&](Index first) { return std::min(panel_width(n_), n_ - first); };
    elimination.factor_panel(columns_of(lu_, 0, width_at(0)), origins.data());
    for (Index first = 0, end = 0;; first = end) {
      end = first + width_at(first);
      const Rows<T> rows = part(lu_, first, 0, n_ - first, n_);
      const Rows<T> panel = columns_of(rows, first, end - first);
      elimination.apply_swaps(panel, origins.data(), columns_of(rows, 0, first), order_.data() + first);
      report(static_cast<double>(end) / static_cast<double>(n_));
      if (end == n_) return;
      const Update<T> update =
          elimination.apply_panel(panel, origins.data(), columns_of(rows, end, n_ - end));
      if (look_ahead) {
        look_ahead->update_and_factor(gemm, update, width_at(end), origins.data());
      } else {
        gemm.subtract(update);
        elimination.factor_panel(columns_of(update.c, 0, width_at(end)), origins.data());
      }
    }
  }

  MatrixView<T> work_space(Index columns) {
    if (std::cmp_less(work_.size(), n_ * columns)) work_ = DeviceBuffer<T>(gpu_.queue(), n_ * columns);
    return column_major(work_.data(), n_, columns);
  }

  const Gpu& gpu_;
  Index n_;
  DeviceBuffer<T> memory_;
  Rows<T> lu_;
  DeviceBuffer<int> order_;  ///< Row i of the factors is row order_[i] of the matrix.
  DeviceBuffer<T> inverses_;
  DeviceBuffer<T> scratch_;
  DeviceBuffer<T> work_;
};

}  // namespace

std::unique_ptr<Factors> factor_low(const Gpu& gpu, const ScaledView& a, Decomposition decomposition,
                                    Factor factor, const Report& report) {
  auto factors = std::make_unique<BlockedFactors<float>>(gpu, a);
  return factors->factor(decomposition, factor, report) ? std::move(factors) : nullptr;
}

double low_factor_bytes(Index n, Factor factor) {
  const Index order = padded_order(n);
  return sizeof(float) * static_cast<double>(order) * static_cast<double>(order + Index{2} * kTile) +
         static_cast<double>(Gemm<float>::bytes(factor, operand_room(order)) +
                             LookAhead<float>::bytes(factor, order));
}

}  // namespace headroom::linear::gpu
