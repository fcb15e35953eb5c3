#pragma once

#include <algorithm>

#include "linear/dense/cuda/factor/diagonal_tile.hpp"
#include "linear/dense/cuda/factor/gemm.hpp"
#include "linear/dense/cuda/factor/triangle.hpp"
#include "linear/kernels.hpp"

namespace headroom::linear::gpu {

struct Range {
  Index first;
  Index end;

  [[nodiscard]] Index size() const { return end - first; }
  [[nodiscard]] Range left() const { return {first, first + left_half(size())}; }
  [[nodiscard]] Range right() const { return {left().end, end}; }
};

template <class T>
class UnpivotedElimination {
 public:
  UnpivotedElimination(const Gpu& gpu, const Gemm<T>& gemm, Rows<T> a, bool symmetric)
      : gpu_(gpu), gemm_(gemm), a_(a), symmetric_(symmetric), failed_(gpu.queue(), 1) {
    failed_.fill_bytes(0);
  }

  /// Finishes those rows of U and columns of L.
  void factor(Range pivots) {
    if (pivots.size() == kTile) return factor_tile(pivots);
    factor(pivots.left());
    update(pivots.left(), pivots.right(), after(pivots.left()));
    if (!symmetric_) update(pivots.left(), after(pivots), pivots.right());
    factor(pivots.right());
  }

  /// Brings a square on the diagonal up to date; in a symmetric matrix, its upper triangle.
  void update_square(Range pivots, Range square) {
    if (!symmetric_ || square.size() <= panel_width(a_.rows)) return update(pivots, square, square);
    update_square(pivots, square.left());
    update(pivots, square.left(), square.right());
    update_square(pivots, square.right());
  }

  [[nodiscard]] Range after(Range range) const { return {range.end, a_.rows}; }

  /// May wait for the queue.
  [[nodiscard]] bool has_failed() const { return symmetric_ && failed_.download().front() != 0; }

 private:
  [[nodiscard]] Rows<T> at(Range rows, Range columns) const {
    return part(a_, rows.first, columns.first, rows.size(), columns.size());
  }

  void factor_tile(Range pivots) {
    const Rows<T> tile = at(pivots, pivots);
    factor_diagonal_tile(gpu_.stream(), tile, symmetric_ ? failed_.data() : nullptr);
    if (after(pivots).size() == 0) return;
    const Rows<T> upper = at(pivots, after(pivots));
    const Rows<T> lower = at(after(pivots), pivots);
    solve_tile(gpu_.stream(), tile, upper);
    symmetric_ ? mirror_to_lower(gpu_.stream(), tile, upper, lower)
               : solve_tile_from_right(gpu_.stream(), tile, lower);
  }

  void update(Range pivots, Range rows, Range columns) {
    if (rows.size() > 0) gemm_.subtract({at(rows, pivots), at(pivots, columns), at(rows, columns)});
  }

  const Gpu& gpu_;
  const Gemm<T>& gemm_;
  Rows<T> a_;
  bool symmetric_;
  DeviceBuffer<int> failed_;
};

/// LU with no swaps. Cholesky is computed as A = L (D L') from the upper triangle, which has LU's form, so
/// the same substitution serves. Returns false as soon as one of its pivots is not positive.
template <class T>
bool eliminate_unpivoted(const Gpu& gpu, const Gemm<T>& gemm, Rows<T> a, Decomposition decomposition,
                         const Report& report) {
  prepare_triangle_kernels<T>();
  UnpivotedElimination<T> elimination(gpu, gemm, a, decomposition == Decomposition::kCholesky);
  for (Range panel{0, 0}; panel.end < a.rows;) {
    panel = {panel.end, std::min(panel.end + panel_width(a.rows), a.rows)};
    elimination.factor(panel);
    if (elimination.has_failed()) return false;
    elimination.update_square(panel, elimination.after(panel));
    report(static_cast<double>(panel.end) / static_cast<double>(a.rows));
  }
  return true;
}

}  // namespace headroom::linear::gpu
