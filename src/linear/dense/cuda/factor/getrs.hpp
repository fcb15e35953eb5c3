#pragma once

#include "linear/dense/cuda/factor/swaps.hpp"
#include "linear/dense/cuda/gpu.hpp"
#include "linear/dense/cuda/scalar.hpp"

namespace headroom::linear::gpu {

/// Solves with LU factors that have no gaps, and whose row i is row order[i] of the matrix. cuSOLVER's GETRS
/// swaps the rows one by one, which takes longer than both triangles. `work` has lu's rows and b's columns.
template <class T>
void getrs(const Gpu& gpu, MatrixView<T> lu, const int* order, Side side, View b, Block x,
           MatrixView<T> work) {
  constexpr auto kTrsv = pick_routine<T>(cublasStrsv_64, cublasDtrsv_64, cublasCtrsv_64, cublasZtrsv_64);
  constexpr auto kTrsm = pick_routine<T>(cublasStrsm_64, cublasDtrsm_64, cublasCtrsm_64, cublasZtrsm_64);
  constexpr Index kMostTrsvColumns = pick_routine<T>(1, 2, 1, 2);
  T one = 1;
  const Index n = lu.rows;
  const bool plain = side == Side::kPlain;
  // cuBLAS sees row-major factors transposed: L' in the upper triangle and U' in the lower.
  const bool by_rows = !is_column_major(lu);
  const auto op = plain == by_rows ? CUBLAS_OP_T : CUBLAS_OP_N;
  // The adjoint is the transpose between conjugated vectors.
  gather_rows(gpu.stream(), b, plain ? order : nullptr, work, !plain);
  for (const bool is_l : {plain, !plain}) {
    const auto fill = is_l == by_rows ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    const auto diagonal = is_l ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    if (b.columns > kMostTrsvColumns) {
      check(kTrsm(gpu.blas(), CUBLAS_SIDE_LEFT, fill, op, diagonal, n, b.columns, for_blas(&one),
                  for_blas(lu.data), n, for_blas(work.data), n),
            "a triangular solve");
      continue;
    }
    for (Index k = 0; k < b.columns; ++k)
      check(kTrsv(gpu.blas(), fill, op, diagonal, n, for_blas(lu.data), n, for_blas(&work(0, k)), 1),
            "a triangular solve");
  }
  scatter_rows(gpu.stream(), work, plain ? nullptr : order, x, !plain);
}

}  // namespace headroom::linear::gpu
