#pragma once

#include "linear/dense/cuda/factor/diagonal_tile.hpp"
#include "linear/dense/cuda/factor/gemm.hpp"
#include "linear/dense/cuda/factor/triangle.hpp"

namespace headroom::linear::gpu {

/// The panels of an LU with no swaps. Cholesky is computed as A = L (D L') from the upper triangle, which has
/// LU's form, so the same substitution serves.
template <class T>
class UnpivotedElimination {
 public:
  UnpivotedElimination(const Gpu& gpu, const Gemm<T>& gemm, Rows<T> a, bool symmetric)
      : gpu_(gpu), gemm_(gemm), a_(a), symmetric_(symmetric) {
    prepare_triangle_kernels<T>();
  }

  /// Finishes those rows of U and columns of L.
  void factor(Range pivots) {
    if (pivots.size() == kTile) return factor_tile(pivots);
    factor(pivots.left());
    update_panel(pivots.left(), pivots.right());
    factor(pivots.right());
  }

  /// Brings the rows and columns of `next`, which follows the pivots, up to date.
  void update_panel(Range pivots, Range next) const {
    gemm_.subtract(update(pivots, next, after(pivots)));
    if (!symmetric_ && after(next).size() > 0) gemm_.subtract(update(pivots, after(next), next));
  }

  [[nodiscard]] Update<T> update(Range pivots, Range rows, Range columns) const {
    return {at(rows, pivots), at(pivots, columns), at(rows, columns)};
  }

 private:
  [[nodiscard]] Range after(Range range) const { return {range.end, a_.rows}; }

  [[nodiscard]] Rows<T> at(Range rows, Range columns) const {
    return part(a_, rows.first, columns.first, rows.size(), columns.size());
  }

  void factor_tile(Range pivots) {
    const Rows<T> tile = at(pivots, pivots);
    factor_diagonal_tile(gpu_.stream(), tile, symmetric_);
    if (after(pivots).size() == 0) return;
    const Rows<T> upper = at(pivots, after(pivots));
    const Rows<T> lower = at(after(pivots), pivots);
    if (symmetric_) return solve_tile_and_mirror(gpu_.stream(), tile, upper, lower);
    solve_tile(gpu_.stream(), tile, Triangle::kLower, upper);
    solve_tile_from_right(gpu_.stream(), tile, lower);
  }

  const Gpu& gpu_;
  const Gemm<T>& gemm_;
  Rows<T> a_;
  bool symmetric_;
};

}  // namespace headroom::linear::gpu
