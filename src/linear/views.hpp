#pragma once

#include <cstdint>

#include "headroom/matrix.hpp"

namespace headroom::linear {

using Index = std::int64_t;
using View = MatrixView<const double>;
/// Vectors side by side: column-major, with no gap between columns.
using Block = MatrixView<double>;

/// Whether a matrix is used as it is or transposed: op(A) in BLAS.
enum class Side : std::uint8_t { kPlain, kTransposed };

/// Transposing twice gives the plain matrix.
constexpr Side compose(Side outer, Side inner) { return outer == inner ? Side::kPlain : Side::kTransposed; }

template <class T>
constexpr MatrixView<T> transposed(MatrixView<T> a) {
  return {a.data, a.columns, a.rows, a.column_stride, a.row_stride, a.device};
}

template <class T>
constexpr MatrixView<T> part(MatrixView<T> a, Index first_row, Index first_column, Index rows,
                             Index columns) {
  T* first = a.data + first_row * a.row_stride + first_column * a.column_stride;
  return {first, rows, columns, a.row_stride, a.column_stride, a.device};
}

template <class T>
constexpr MatrixView<T> columns_of(MatrixView<T> a, Index first, Index count) {
  return part(a, 0, first, a.rows, count);
}

inline View column_of_ones(Index rows) {
  static constexpr double kOne = 1;
  return {&kOne, rows, 1, 0, 0};
}

/// The block that lies `steps` places after this one, in an array of blocks of its shape.
constexpr Block later_block(Block first, Index steps) {
  first.data += steps * first.rows * first.columns;
  return first;
}

/// Whether BLAS can read it, perhaps with gaps between the columns.
template <class T>
constexpr bool is_column_major(MatrixView<T> a) {
  return a.row_stride == 1 && a.column_stride >= a.rows;
}

template <class T>
constexpr bool is_packed(MatrixView<T> a) {
  return a.row_stride == 1 && (a.column_stride == a.rows || a.columns == 1);
}

}  // namespace headroom::linear
