// BLAS and LAPACK under one name for every type, on column-major views. To transpose a complex matrix is also
// to conjugate it.
#pragma once

#include <cblas.h>
#include <lapacke.h>

#include <tuple>

#include "linear/dense/cpu/threads.hpp"
#include "linear/kernels.hpp"

namespace headroom::linear::blas {

/// CBLAS takes complex scalars by address.
template <class T>
auto scalar(const T& value) {
  if constexpr (kIsComplex<T>) {
    return &value;
  } else {
    return value;
  }
}

template <class T>
auto for_lapack(T* entries) {
  using Types = std::tuple<float, double, lapack_complex_float, lapack_complex_double>;
  using Entry = std::tuple_element_t<pick<std::remove_const_t<T>>(0, 1, 2, 3), Types>;
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const Entry, Entry>*>(entries);
}

inline int narrow(Index value) { return static_cast<int>(value); }

/// c = alpha a b + beta c, where a may be the transpose of a column-major matrix.
template <class T>
void multiply(T alpha, MatrixView<const T> a, MatrixView<const T> b, T beta, MatrixView<T> c) {
  const bool plain = is_column_major(a);
  const auto block = [&](Index top, Index left, Index rows, Index columns) {
    pick<T>(cblas_sgemm, cblas_dgemm, cblas_cgemm, cblas_zgemm)(
        CblasColMajor, plain ? CblasNoTrans : CblasConjTrans, CblasNoTrans, narrow(rows), narrow(columns),
        narrow(a.columns), scalar(alpha), a.data + top * a.row_stride,
        narrow(plain ? a.column_stride : a.row_stride), b.data + left * b.column_stride,
        narrow(b.column_stride), scalar(beta), c.data + top + left * c.column_stride,
        narrow(c.column_stride));
  };
  if (c.rows > c.columns) {
    in_shares(c.rows, 2 * c.columns * a.columns,
              [&](Index top, Index rows) { block(top, 0, rows, c.columns); });
  } else {
    in_shares(c.columns, 2 * c.rows * a.columns,
              [&](Index left, Index columns) { block(0, left, c.rows, columns); });
  }
}

struct Triangle {
  CBLAS_UPLO half;
  CBLAS_DIAG diagonal;
};

/// Solves in place with one triangle of packed factors.
template <class T>
void solve_triangle(MatrixView<const T> lu, Triangle triangle, Side side, MatrixView<T> x) {
  if (x.columns == 1) {  // TRSM would pack the triangle first.
    return pick<T>(cblas_strsv, cblas_dtrsv, cblas_ctrsv, cblas_ztrsv)(
        CblasColMajor, triangle.half, side == Side::kPlain ? CblasNoTrans : CblasConjTrans, triangle.diagonal,
        narrow(x.rows), lu.data, narrow(lu.column_stride), x.data, 1);
  }
  in_shares(x.columns, x.rows * x.rows, [&](Index left, Index columns) {
    pick<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm)(
        CblasColMajor, CblasLeft, triangle.half, side == Side::kPlain ? CblasNoTrans : CblasConjTrans,
        triangle.diagonal, narrow(x.rows), narrow(columns), scalar(T{1}), lu.data, narrow(lu.column_stride),
        x.data + left * x.column_stride, narrow(x.column_stride));
  });
}

/// Returns whether a pivot was zero. Pivots count from 1.
template <class T>
bool factor_panel(MatrixView<T> panel, int* pivots) {
  return pick<T>(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work, LAPACKE_cgetrf_work, LAPACKE_zgetrf_work)(
             LAPACK_COL_MAJOR, narrow(panel.rows), narrow(panel.columns), for_lapack(panel.data),
             narrow(panel.column_stride), pivots) != 0;
}

}  // namespace headroom::linear::blas
