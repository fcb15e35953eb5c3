// Single passes over a matrix, for a few vectors at once. They run at memory speed, where BLAS would read the
// matrix once a vector or repack it.
#pragma once

#include <algorithm>

#include "linear/dense/cpu/blas.hpp"
#include "linear/dense/cpu/streamed.hpp"

namespace headroom::linear::cpu {

constexpr Index kSmallestParallelPass = Index{1} << 16U;
constexpr Index kStripWidth = 16;

/// Calls work(first_row, end_row) on all threads.
void for_row_bands(const auto& a, const auto& work) {
#pragma omp parallel if (a.rows * a.columns >= kSmallestParallelPass)
  {
    const Index bands = omp_get_num_threads();
    const Index band = omp_get_thread_num();
    work(a.rows * band / bands, a.rows * (band + 1) / bands);
  }
}

/// y += alpha a x in one pass, for a real matrix that may be of a lower precision than the vectors. With
/// `sizes`, which is laid out as y is, that gains |alpha a| |x|.
template <class T, class Entry>
void add_streamed_product(T alpha, MatrixView<const Entry> a, MatrixView<const T> x, MatrixView<T> y,
                          MatrixView<T> sizes = {}) {
  for_row_bands(a, [&](Index first, Index end) {
    const auto rows = [&](MatrixView<T> of) {
      return of.data == nullptr ? of : part(of, first, 0, end - first, of.columns);
    };
    stream({alpha, part(a, first, 0, end - first, a.columns), is_column_major(a), x, rows(y), rows(sizes)});
  });
}

/// y += alpha a x, where a or its (conjugate) transpose is column-major.
template <class T>
void add_product(T alpha, MatrixView<const T> a, MatrixView<const T> x, MatrixView<T> y) {
  constexpr Index kWidestPass = 3;
  if (a.rows == 0 || a.columns == 0) return;
  if constexpr (!kIsComplex<T>) {
    if (x.columns <= kWidestPass) return add_streamed_product(alpha, a, x, y);
  }
  blas::multiply<T>(alpha, a, x, 1, y);
}

/// Calls work(row, first_column, end_column) for the whole matrix, a few columns at a time, which suits
/// either layout. One thread visits each row, from left to right.
void for_strips(const auto& a, const auto& work) {
  constexpr Index kHeight = 256;
  for_row_bands(a, [&](Index first, Index end) {
    for (Index top = first; top < end; top += kHeight) {
      for (Index left = 0; left < a.columns; left += kStripWidth) {
        for (Index i = top; i < std::min(top + kHeight, end); ++i)
          work(i, left, std::min(left + kStripWidth, a.columns));
      }
    }
  });
}

/// Any strides. Tiles keep a transposition inside the cache. Null scales are ones, and complex entries have
/// two equal ones each.
template <class To>
void scale(const auto& a, const double* row_scales, const double* column_scales, MatrixView<To> to,
           auto scale_entry) {
  // More rows, a power of two apart, would not fit in one set of the cache.
  const Index tile_rows = a.row_stride == 1 && to.row_stride == 1 ? a.rows : 8;
  constexpr Index kTileColumns = 32;
  constexpr Index kParts = EntryType::of<To>().parts();
#pragma omp parallel for if (a.rows * a.columns >= kSmallestParallelPass)
  for (Index left = 0; left < a.columns; left += kTileColumns) {
    for (Index top = 0; top < a.rows; top += tile_rows) {
      for (Index j = left; j < std::min(left + kTileColumns, a.columns); ++j) {
        const double column_scale = column_scales == nullptr ? 1 : column_scales[kParts * j];
        for (Index i = top; i < std::min(top + tile_rows, a.rows); ++i) {
          to(i, j) = static_cast<To>(
              scale_entry(a(i, j), row_scales == nullptr ? 1 : row_scales[kParts * i], column_scale));
        }
      }
    }
  }
}

}  // namespace headroom::linear::cpu
