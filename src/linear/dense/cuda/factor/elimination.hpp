#pragma once

#include "linear/dense/cuda/factor/products.hpp"

namespace headroom::linear::gpu {

/// The steps of a blocked LU with partial pivoting, on one queue.
class Elimination {
 public:
  Elimination(const Gpu& gpu, const Products& products);

  /// Factors a tall panel by halves, so that most of its work is products too. origins[i] becomes the row
  /// that moved to i.
  void factor_panel(Rows panel, int* origins);

  /// Makes the swaps in the columns after a panel, and solves for their part of U. Returns what is left to
  /// do.
  [[nodiscard]] Update apply_panel(Rows panel, const int* origins, Rows columns);

  /// The swaps alone, for the finished columns and for the row numbers.
  void apply_swaps(Rows panel, const int* origins, Rows finished, int* order);

 private:
  void factor_columns(Rows panel, Index first, Index width, int* origins);
  void factor_tile(Rows panel, int first, int* origins);
  void factor_tile_with_cusolver(Rows panel, int first, int* origins);
  [[nodiscard]] Update solve_top(Rows factored, Rows columns);
  void solve_lower(Rows lower, Rows x);

  const Gpu& gpu_;
  const Products& products_;
  int cluster_blocks_;
  DeviceBuffer<float> cusolver_work_;
  DeviceBuffer<int> cusolver_pivots_;
};

}  // namespace headroom::linear::gpu
