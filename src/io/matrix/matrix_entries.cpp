#include "io/matrix/matrix_entries.hpp"

#include <cmath>

#include "io/matrix/matrix_file.hpp"

namespace headroom::io {

namespace {

using Complex = std::complex<double>;

// A computed Hermitian matrix may keep rounding errors in the imaginary parts of its diagonal.
constexpr double kImaginaryNoise = 1e-12;

}  // namespace

MatrixEntries::MatrixEntries(std::int64_t rows, std::int64_t columns, Symmetry symmetry, bool complex)
    : matrix_(complex ? AnyMatrix(BasicMatrix<Complex>(rows, columns)) : AnyMatrix(Matrix(rows, columns))),
      symmetry_(symmetry) {}

void MatrixEntries::put(std::int64_t row, std::int64_t column, Complex value) {
  if (sink_ != nullptr) return sink_->add(row, column, value);
  if (auto* real = std::get_if<Matrix>(&matrix_)) {
    (*real)(row, column) = value.real();
  } else {
    std::get<BasicMatrix<Complex>>(matrix_)(row, column) = value;
  }
}

std::optional<std::string_view> MatrixEntries::set(std::int64_t row, std::int64_t column, Complex value) {
  put(row, column, value);
  if (symmetry_ == Symmetry::kGeneral) return std::nullopt;
  const bool skew = symmetry_ == Symmetry::kSkew;
  const bool hermitian = symmetry_ == Symmetry::kHermitian;
  if (row != column) {
    put(column, row, hermitian ? std::conj(value) : value * (skew ? -1.0 : 1.0));
  } else if (skew && value != 0.0) {
    return "a skew-symmetric matrix has only zeros on its diagonal";
  } else if (hermitian && std::abs(value.imag()) > kImaginaryNoise * std::abs(value.real())) {
    return "a Hermitian matrix has a real diagonal; if it equals its plain transpose, declare it symmetric";
  }
  return std::nullopt;
}

std::optional<std::string_view> MatrixEntries::add(std::int64_t row, std::int64_t column, Complex value) {
  // Either triangle will do, but mirroring both would double the matrix unnoticed.
  below_diagonal_ = below_diagonal_ || row > column;
  above_diagonal_ = above_diagonal_ || row < column;
  if (symmetry_ != Symmetry::kGeneral && below_diagonal_ && above_diagonal_) {
    return "a symmetric file stores one triangle, but this one has entries in both; if it is complete, "
           "declare it general";
  }
  if (sink_ == nullptr) value += view_of(matrix_).at(row, column);
  if (!std::isfinite(value.real()) || !std::isfinite(value.imag()))
    return "repeated entries add up to more than FP64 holds";
  return set(row, column, value);
}

}  // namespace headroom::io
