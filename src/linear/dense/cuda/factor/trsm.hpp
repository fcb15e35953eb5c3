#pragma once

#include "linear/dense/cuda/factor/gemm.hpp"
#include "linear/dense/cuda/factor/triangle.hpp"

namespace headroom::linear::gpu {

/// Solves with a triangle of whole tiles by halves, so that nearly all the work is `subtract(update)`.
template <class T>
void solve_triangle(const Gpu& gpu, Rows<T> square, Triangle triangle, Rows<T> x, const auto& subtract) {
  if (square.rows == kTile) return solve_tile(gpu.stream(), square, triangle, x);
  Range first = Range{0, square.rows}.left();
  Range second = Range{0, square.rows}.right();
  if (triangle == Triangle::kUpper) std::swap(first, second);
  const auto at = [&](Range rows, Range columns) {
    return part(square, rows.first, columns.first, rows.size(), columns.size());
  };
  const auto rows_of_x = [&](Range rows) { return part(x, rows.first, 0, rows.size(), x.columns); };
  solve_triangle(gpu, at(first, first), triangle, rows_of_x(first), subtract);
  subtract(Update<T>{at(second, first), rows_of_x(first), rows_of_x(second)});
  solve_triangle(gpu, at(second, second), triangle, rows_of_x(second), subtract);
}

}  // namespace headroom::linear::gpu
