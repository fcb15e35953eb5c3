// Single passes over a matrix, for a few vectors at once. They run at memory speed, where BLAS would read the
// matrix once a vector or repack it.
#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include "linear/dense/cpu/blas.hpp"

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

template <class T, class Entry>
void add_product_by_columns(T alpha, MatrixView<const Entry> a, MatrixView<const T> x, MatrixView<T> y,
                            auto term) {
  // Sums are made in groups, which also keeps their rounding small.
  constexpr Index kGroup = 8;
  Index j = 0;
  for (; j + kGroup <= a.columns; j += kGroup) {
    const Entry* columns = &a(0, j);
    for (Index first = 0; first < a.rows; first += 128) {
      const Index end = std::min(first + 128, a.rows);
      for (Index k = 0; k < x.columns; ++k) {
        std::array<T, kGroup> weights{};
        for (Index g = 0; g < kGroup; ++g) weights[g] = alpha * x(j + g, k);
        T* out = &y(0, k);
#pragma omp simd
        for (Index i = first; i < end; ++i) {
          T sum = 0;
          for (Index g = 0; g < kGroup; ++g) sum += term(columns[i + g * a.column_stride] * weights[g]);
          out[i] += sum;
        }
      }
    }
  }
  for (; j < a.columns; ++j) {
    for (Index k = 0; k < x.columns; ++k) {
      for (Index i = 0; i < a.rows; ++i) y(i, k) += term(a(i, j) * (alpha * x(j, k)));
    }
  }
}

template <class T, class Entry>
void add_product_by_rows(T alpha, MatrixView<const Entry> a, MatrixView<const T> x, MatrixView<T> y,
                         auto term) {
  for (Index i = 0; i < a.rows; ++i) {
    const Entry* row = &a(i, 0);
    for (Index k = 0; k < x.columns; ++k) {
      const T* column = &x(0, k);
      T sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
      for (Index j = 0; j < a.columns; ++j) sum += term(row[j] * column[j]);
      y(i, k) += alpha * sum;
    }
  }
}

/// y += alpha a x in one pass, for a real matrix that may be of a lower precision than the vectors. Each
/// product goes through `term` before it is added.
template <class T, class Entry, class Term = std::identity>
void add_streamed_product(T alpha, MatrixView<const Entry> a, MatrixView<const T> x, MatrixView<T> y,
                          Term term = {}) {
  for_row_bands(a, [&](Index first, Index end) {
    const auto rows = part(a, first, 0, end - first, a.columns);
    const auto results = part(y, first, 0, end - first, y.columns);
    is_column_major(a) ? add_product_by_columns(alpha, rows, x, results, term)
                       : add_product_by_rows(alpha, rows, x, results, term);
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
  const Index tile_rows = a.row_stride == 1 && to.row_stride == 1 ? a.rows : 64;
  constexpr Index kTileColumns = 16;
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
