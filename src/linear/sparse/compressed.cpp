#include "linear/sparse/compressed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "headroom/error.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::linear {
namespace {

constexpr Index kMostRows = std::numeric_limits<std::int32_t>::max();
// The memory of one entry in the matrix, in its adjoint and in the work space for sorting.
constexpr double kBytesPerEntry = 56;

void require_valid(const Coordinates& a) {
  if (a.rows != a.columns || a.rows < 0)
    throw InputError(fmt::format("the matrix must be square, not {} x {}", a.rows, a.columns));
  if (a.rows > kMostRows)
    throw InputError(fmt::format("a sparse matrix may have {} rows, not {}", kMostRows, a.rows));
  if (std::ssize(a.row_indices) != a.values.rows || std::ssize(a.column_indices) != a.values.rows) {
    throw InputError(fmt::format("the matrix has {} row indices and {} column indices for {} values",
                                 a.row_indices.size(), a.column_indices.size(), a.values.rows));
  }
  for (Index k = 0; k < a.values.rows; ++k) {
    const auto [least, most] = std::minmax(a.row_indices[k], a.column_indices[k]);
    if (least >= 0 && most < a.rows) continue;
    throw InputError(fmt::format("entry {} has the indices ({}, {}), which must be from 0 to {}", k,
                                 a.row_indices[k], a.column_indices[k], a.rows - 1));
  }
}

void require_enough_entries(const Coordinates& a) {
  if (a.values.rows >= a.rows) return;
  std::vector<bool> used(a.values.rows + 1);
  for (const Index row : a.row_indices) {
    if (row < std::ssize(used)) used[row] = true;
  }
  throw SingularError(fmt::format("the matrix is singular: row {} is zero",
                                  std::find(used.begin(), used.end(), false) - used.begin() + 1));
}

// Where each key's run begins once they are sorted, and then their count.
std::vector<Index> starts_of(const auto& keys, Index range) {
  std::vector<Index> starts(range + 1);
  for (const Index key : keys) ++starts[key + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// Stable, so repeats add up in the caller's order.
std::vector<Index> sorted_by(std::span<const Index> keys, Index range, const std::vector<Index>& entries) {
  std::vector<Index> next = starts_of(keys, range);
  std::vector<Index> sorted(entries.size());
  for (const Index entry : entries) sorted[next[keys[entry]]++] = entry;
  return sorted;
}

void append(Compressed& to, Index row, Index column, std::complex<double> value) {
  if (to.type.is_single) value = std::complex<float>(value);
  if (value == 0.0) return;
  ++to.starts[row + 1];
  to.columns.push_back(static_cast<std::int32_t>(column));
  to.parts.push_back(value.real());
  if (to.type.is_complex) to.parts.push_back(value.imag());
}

}  // namespace

Compressed compress(const Coordinates& a) {
  require_valid(a);
  require_enough_entries(a);
  require_host_memory(kBytesPerEntry * static_cast<double>(a.values.rows), "the sparse matrix");
  std::vector<Index> order(a.values.rows);
  std::iota(order.begin(), order.end(), 0);
  order = sorted_by(a.row_indices, a.rows, sorted_by(a.column_indices, a.rows, order));

  Compressed result{.rows = a.rows, .type = a.values.type, .starts = std::vector<Index>(a.rows + 1)};
  for (auto entry = order.begin(); entry != order.end();) {
    const Index row = a.row_indices[*entry];
    const Index column = a.column_indices[*entry];
    std::complex<double> sum = 0;
    for (; entry != order.end() && a.row_indices[*entry] == row && a.column_indices[*entry] == column;
         ++entry)
      sum += a.values.at(*entry, 0);
    append(result, row, column, sum);
  }
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  return result;
}

std::complex<double> Compressed::at(Index row, Index column) const {
  const auto end = columns.begin() + starts[row + 1];
  const auto found = std::lower_bound(columns.begin() + starts[row], end, column);
  return found != end && *found == column ? value(found - columns.begin()) : 0;
}

Compressed Compressed::adjoint() const {
  Compressed result{rows, type, starts_of(columns, rows), columns, parts};
  std::vector<Index> next = result.starts;
  for_each([&](Index row, Index column, Index entry) {
    const Index place = next[column]++;
    result.columns[place] = static_cast<std::int32_t>(row);
    result.parts[place * type.parts()] = value(entry).real();
    if (type.is_complex) result.parts[2 * place + 1] = -value(entry).imag();
  });
  return result;
}

AnyMatrix Compressed::dense() const {
  return type.visit([&]<class T>(T) {
    BasicMatrix<T> matrix(rows, rows);
    for_each([&](Index row, Index column, Index entry) { matrix(row, column) = narrowed<T>(value(entry)); });
    return AnyMatrix(std::move(matrix));
  });
}

}  // namespace headroom::linear
