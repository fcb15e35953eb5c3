#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "headroom/io.hpp"

namespace headroom::io {

enum class Symmetry : std::uint8_t { kGeneral, kSymmetric, kSkew, kHermitian };

/// Takes a file's entries as they are read, for a caller that keeps only some of them.
class EntrySink {
 public:
  virtual ~EntrySink() = default;
  virtual void start(std::int64_t rows, std::int64_t columns, bool complex) = 0;
  virtual void add(std::int64_t row, std::int64_t column, std::complex<double> value) = 0;
};

/// Makes a dense matrix of the entries that a file stores, mirroring them as its symmetry asks.
class MatrixEntries {
 public:
  MatrixEntries() = default;
  MatrixEntries(std::int64_t rows, std::int64_t columns, Symmetry symmetry, bool complex);
  /// Keeps nothing itself.
  MatrixEntries(EntrySink& sink, Symmetry symmetry) : sink_(&sink), symmetry_(symmetry) {}

  /// Each returns the cause where the file must be refused for this entry.
  [[nodiscard]] std::optional<std::string_view> set(std::int64_t row, std::int64_t column,
                                                    std::complex<double> value);
  /// Adds to what the place holds.
  [[nodiscard]] std::optional<std::string_view> add(std::int64_t row, std::int64_t column,
                                                    std::complex<double> value);

  [[nodiscard]] AnyMatrix take() && { return std::move(matrix_); }

 private:
  void put(std::int64_t row, std::int64_t column, std::complex<double> value);

  AnyMatrix matrix_;
  EntrySink* sink_ = nullptr;
  Symmetry symmetry_ = Symmetry::kGeneral;
  bool below_diagonal_ = false;
  bool above_diagonal_ = false;
};

}  // namespace headroom::io
