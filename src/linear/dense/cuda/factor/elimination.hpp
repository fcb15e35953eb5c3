#pragma once

#include <algorithm>
#include <utility>

#include "linear/dense/cuda/factor/gemm.hpp"
#include "linear/dense/cuda/factor/strip.hpp"
#include "linear/dense/cuda/factor/swaps.hpp"
#include "linear/dense/cuda/factor/trsm.hpp"
#include "linear/dense/cuda/vectors.hpp"
#include "linear/dense/variants.hpp"

namespace headroom::linear::gpu {

/// The steps of a blocked, right-looking LU with partial pivoting, on one queue.
template <class T>
class Elimination {
 public:
  Elimination(const Gpu& gpu, const Gemm<T>& gemm)
      : gpu_(gpu),
        gemm_(gemm),
        cluster_blocks_(std::min(strip_cluster_blocks(gpu.queue()), variants().most_cluster_blocks)) {
    prepare_triangle_kernels<T>();
  }

  /// Factors a tall panel recursively, so that most of its work is GEMM too. origins[i] becomes the row
  /// that moved to i.
  void factor_panel(Rows<T> panel, int* origins) {
    reset_origins(gpu_.stream(), origins, panel.rows);
    factor_columns(panel, 0, panel.columns, origins);
  }

  /// Makes the swaps in columns after a panel, solves for their part of U, and updates the rest of them.
  void apply_panel(Rows<T> panel, const int* origins, Rows<T> columns) {
    if (columns.columns == 0) return;
    permute_rows(gpu_.stream(), columns, origins, panel.columns, gemm_.scratch());
    gemm_.subtract(solve_top(panel, columns));
  }

  /// Makes only the swaps, in the finished columns and in the row numbers.
  void apply_swaps(Rows<T> panel, const int* origins, Rows<T> finished, int* order) {
    permute_rows(gpu_.stream(), finished, origins, panel.columns, gemm_.scratch());
    permute_order(gpu_.stream(), order, origins, panel.columns, gemm_.scratch());
  }

 private:
  static Rows<T> top_rows(Rows<T> rows, Index count) { return part(rows, 0, 0, count, rows.columns); }
  static Rows<T> rows_from(Rows<T> rows, Index first) {
    return part(rows, first, 0, rows.rows - first, rows.columns);
  }

  void factor_columns(Rows<T> panel, Index first, Index width, int* origins) {
    if (width == kTile) return factor_tile(panel, static_cast<int>(first), origins);
    const Index left = left_half(width);
    const Rows<T> rows = rows_from(panel, first);
    factor_columns(panel, first, left, origins);
    gemm_.subtract(solve_top(columns_of(rows, first, left), columns_of(rows, first + left, width - left)));
    factor_columns(panel, first + left, width - left, origins);
  }

  void factor_tile(Rows<T> panel, int first, int* origins) {
    const Index rows = std::max(panel.rows - first, variants().least_strip_rows);
    const StripShape shape = strip_shape(rows, cluster_blocks_, sizeof(T));
    if (shape.columns == 0) return factor_tile_with_cusolver(panel, first, origins);
    for (int column = first; column < first + kTile; column += shape.columns) {
      factor_strip(gpu_.queue(), cluster_blocks_, shape, panel, column, origins);
    }
  }

  void factor_tile_with_cusolver(Rows<T> panel, int first, int* origins) {
    constexpr auto kGetrf = pick_routine<T>(cusolverDnSgetrf, cusolverDnDgetrf, cusolverDnCgetrf, nullptr);
    constexpr auto kGetrfWorkSize = pick_routine<T>(cusolverDnSgetrf_bufferSize, cusolverDnDgetrf_bufferSize,
                                                    cusolverDnCgetrf_bufferSize, nullptr);
    const Rows<T> rows = rows_from(panel, first);
    const Rows<T> tile = columns_of(rows, first, kTile);
    const auto by_columns = column_major(gemm_.scratch(), tile.rows, kTile);
    const auto height = static_cast<int>(tile.rows);
    int work_size = 0;
    check(kGetrfWorkSize(gpu_.solver(), height, kTile, for_blas(by_columns.data), height, &work_size),
          "sizing a panel");
    if (std::cmp_greater(work_size, cusolver_work_.size()))
      cusolver_work_ = DeviceBuffer<T>(gpu_.queue(), work_size);
    if (cusolver_pivots_.size() == 0) cusolver_pivots_ = DeviceBuffer<int>(gpu_.queue(), kTile + 1);

    int* pivots = cusolver_pivots_.data();
    copy<T>(gpu_.stream(), tile, by_columns);
    check(kGetrf(gpu_.solver(), height, kTile, for_blas(by_columns.data), height,
                 for_blas(cusolver_work_.data()), pivots, pivots + kTile),
          "factoring a panel");
    copy<T>(gpu_.stream(), by_columns, tile);
    swap_beside_tile(gpu_.stream(), rows, first, pivots, origins + first);
  }

  [[nodiscard]] Update<T> solve_top(Rows<T> factored, Rows<T> columns) {
    const Index width = factored.columns;
    solve_triangle(gpu_, top_rows(factored, width), Triangle::kLower, top_rows(columns, width),
                   [&](const Update<T>& update) { gemm_.subtract(update); });
    return {rows_from(factored, width), top_rows(columns, width), rows_from(columns, width)};
  }

  const Gpu& gpu_;
  const Gemm<T>& gemm_;
  int cluster_blocks_;
  DeviceBuffer<T> cusolver_work_;
  DeviceBuffer<int> cusolver_pivots_;
};

}  // namespace headroom::linear::gpu
