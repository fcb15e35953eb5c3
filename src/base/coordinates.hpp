// A view of a sparse matrix whose type of entry is known only at run time.
#pragma once

#include <span>

#include "base/any_view.hpp"
#include "headroom/sparse.hpp"

namespace headroom {

struct Coordinates {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::span<const std::int64_t> row_indices;
  std::span<const std::int64_t> column_indices;
  AnyView values;  ///< One column.
};

template <class T>
Coordinates coordinates_of(const BasicSparseMatrix<T>& a) {
  return {a.rows, a.columns, a.row_indices, a.column_indices,
          column_major(a.values.data(), std::ssize(a.values), 1)};
}

inline Coordinates coordinates_of(const AnySparseMatrix& a) {
  return std::visit([](const auto& typed) { return coordinates_of(typed); }, a);
}

}  // namespace headroom
