#include "linear/dense/cuda/factor/elimination.hpp"

#include <algorithm>
#include <utility>

#include "linear/dense/cuda/factor/strip.hpp"
#include "linear/dense/cuda/factor/swaps.hpp"
#include "linear/dense/cuda/factor/triangle.hpp"
#include "linear/dense/cuda/vectors.hpp"
#include "linear/dense/variants.hpp"

namespace headroom::linear::gpu {
namespace {

Rows top_rows(Rows rows, Index count) { return part(rows, 0, 0, count, rows.columns); }
Rows rows_from(Rows rows, Index first) { return part(rows, first, 0, rows.rows - first, rows.columns); }

}  // namespace

Elimination::Elimination(const Gpu& gpu, const Products& products)
    : gpu_(gpu),
      products_(products),
      cluster_blocks_(std::min(strip_cluster_blocks(gpu.queue()), variants().most_cluster_blocks)) {
  prepare_triangle_kernels();
}

void Elimination::factor_panel(Rows panel, int* origins) {
  reset_origins(gpu_.stream(), origins, panel.rows);
  factor_columns(panel, 0, panel.columns, origins);
}

Update Elimination::apply_panel(Rows panel, const int* origins, Rows columns) {
  permute_rows(gpu_.stream(), columns, origins, panel.columns, products_.scratch());
  return solve_top(panel, columns);
}

void Elimination::apply_swaps(Rows panel, const int* origins, Rows finished, int* order) {
  permute_rows(gpu_.stream(), finished, origins, panel.columns, products_.scratch());
  permute_order(gpu_.stream(), order, origins, panel.columns, products_.scratch());
}

void Elimination::factor_columns(Rows panel, Index first, Index width, int* origins) {
  if (width == kTile) return factor_tile(panel, static_cast<int>(first), origins);
  const Index left = left_half(width);
  const Rows rows = rows_from(panel, first);
  factor_columns(panel, first, left, origins);
  products_.subtract(solve_top(columns_of(rows, first, left), columns_of(rows, first + left, width - left)));
  factor_columns(panel, first + left, width - left, origins);
}

void Elimination::factor_tile(Rows panel, int first, int* origins) {
  const StripShape shape =
      strip_shape(std::max(panel.rows - first, variants().least_strip_rows), cluster_blocks_);
  if (shape.columns == 0) return factor_tile_with_cusolver(panel, first, origins);
  for (int column = first; column < first + kTile; column += shape.columns) {
    factor_strip(gpu_.queue(), cluster_blocks_, shape, panel, column, origins);
  }
}

void Elimination::factor_tile_with_cusolver(Rows panel, int first, int* origins) {
  const Rows rows = rows_from(panel, first);
  const Rows tile = columns_of(rows, first, kTile);
  const auto by_columns = column_major(products_.scratch(), tile.rows, kTile);
  const auto height = static_cast<int>(tile.rows);
  int work_size = 0;
  check(cusolverDnSgetrf_bufferSize(gpu_.solver(), height, kTile, by_columns.data, height, &work_size),
        "sizing a panel");
  if (std::cmp_greater(work_size, cusolver_work_.size()))
    cusolver_work_ = DeviceBuffer<float>(gpu_.queue(), work_size);
  if (cusolver_pivots_.size() == 0) cusolver_pivots_ = DeviceBuffer<int>(gpu_.queue(), kTile + 1);

  int* pivots = cusolver_pivots_.data();
  copy(gpu_.stream(), tile, by_columns);
  check(cusolverDnSgetrf(gpu_.solver(), height, kTile, by_columns.data, height, cusolver_work_.data(), pivots,
                         pivots + kTile),
        "factoring a panel");
  copy(gpu_.stream(), by_columns, tile);
  swap_beside_tile(gpu_.stream(), rows, first, pivots, origins + first);
}

Update Elimination::solve_top(Rows factored, Rows columns) {
  const Index width = factored.columns;
  solve_lower(top_rows(factored, width), top_rows(columns, width));
  return {rows_from(factored, width), top_rows(columns, width), rows_from(columns, width)};
}

void Elimination::solve_lower(Rows lower, Rows x) {
  if (lower.rows == kTile) return solve_tile(gpu_.stream(), lower, x);
  const Index half = left_half(lower.rows);
  products_.subtract(solve_top(columns_of(lower, 0, half), x));
  solve_lower(part(lower, half, half, lower.rows - half, lower.rows - half), rows_from(x, half));
}

}  // namespace headroom::linear::gpu
