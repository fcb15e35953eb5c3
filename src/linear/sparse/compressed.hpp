#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

#include "base/coordinates.hpp"
#include "headroom/io.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

/// A real T takes the real part.
template <class T, class Part = double>
T narrowed(std::complex<Part> value) {
  if constexpr (kIsComplex<T>) {
    return static_cast<T>(value);
  } else {
    return static_cast<T>(value.real());
  }
}

/// A square matrix in CSR form, with sorted columns, no zeros and no repeats.
struct Compressed {
  Index rows = 0;
  EntryType type;             ///< The caller's. The parts are held in FP64 either way.
  std::vector<Index> starts;  ///< Each row's first entry, and then the number of entries.
  std::vector<std::int32_t> columns;
  std::vector<double> parts;

  [[nodiscard]] Index entries() const { return std::ssize(columns); }
  [[nodiscard]] std::complex<double> value(Index entry) const {
    return type.is_complex ? std::complex(parts[2 * entry], parts[2 * entry + 1]) : parts[entry];
  }
  [[nodiscard]] std::span<const std::int32_t> columns_of(Index row) const {
    return std::span(columns).subspan(starts[row], starts[row + 1] - starts[row]);
  }
  [[nodiscard]] std::complex<double> at(Index row, Index column) const;
  /// The conjugate transpose.
  [[nodiscard]] Compressed adjoint() const;
  [[nodiscard]] AnyMatrix dense() const;

  /// Calls work(row, column, entry) on each, in order.
  void for_each(const auto& work) const {
    for (Index row = 0; row < rows; ++row) {
      for (Index entry = starts[row]; entry < starts[row + 1]; ++entry)
        work(row, Index{columns[entry]}, entry);
    }
  }
};

/// Throws InputError unless the matrix is square and holds its indices, and SingularError if it has fewer
/// entries than rows, before taking memory for so many.
Compressed compress(const Coordinates& a);

}  // namespace headroom::linear
