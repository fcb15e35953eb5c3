// The driver is real. It holds a complex vector as its parts in turn, (re, im, re, im, ...), on which a
// complex entry p + iq acts as the block [p -q; q p]. That real form of a matrix is never stored: passes read
// it through these views. Its transpose is the real form of the conjugate transpose.
#pragma once

#include <cmath>

#include "base/any_view.hpp"
#include "base/host_device.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

HEADROOM_HOST_DEVICE inline double modulus(double real, double imaginary) {
  const double square = real * real + imaginary * imaginary;
  const bool in_range = (square > 0x1p-900 && square < 0x1p900) || (real == 0 && imaginary == 0);
  return in_range ? std::sqrt(square) : std::hypot(real, imaginary);
}

template <class Part>
struct RealForm {
  const Part* data;
  Index rows;
  Index columns;
  Index row_stride;  ///< In complex entries.
  Index column_stride;
  bool conjugated;

  [[nodiscard]] HEADROOM_HOST_DEVICE const Part* parts_at(Index i, Index j) const {
    return data + 2 * ((i >> 1) * row_stride + (j >> 1) * column_stride);
  }
  HEADROOM_HOST_DEVICE Part operator()(Index i, Index j) const {
    const Index imaginary = (i ^ j) & 1;
    const Part part = parts_at(i, j)[imaginary];
    return imaginary == 1 && ((j & 1) == 1) != conjugated ? -part : part;
  }
};

/// Has the block [m 0; 0 m] for an entry of modulus m, so that its rows sum as the complex matrix's do.
template <class Part>
struct Moduli : RealForm<Part> {
  HEADROOM_HOST_DEVICE double operator()(Index i, Index j) const {
    const Part* parts = this->parts_at(i, j);
    return ((i ^ j) & 1) == 1 ? 0 : modulus(parts[0], parts[1]);
  }
};

template <class Part>
RealForm<Part> real_form(const AnyView& a) {
  return {reinterpret_cast<const Part*>(a.data),
          2 * a.rows,
          2 * a.columns,
          a.row_stride,
          a.column_stride,
          a.conjugated};
}

/// Calls `work` with the typed view of a real matrix, or the real form of a complex one.
void visit_real_form(const AnyView& a, const auto& work) {
  if (!a.type.is_complex) return a.visit_real(work);
  a.type.is_single ? work(real_form<float>(a)) : work(real_form<double>(a));
}

inline Index real_rows(const AnyView& a) { return a.rows * a.type.parts(); }

/// A block of the driver's vectors, as the caller's kind of numbers.
inline AnyOutput as_numbers(Block block, bool complex) {
  if (!complex) return block;
  return column_major(reinterpret_cast<std::complex<double>*>(block.data), block.rows / 2, block.columns,
                      block.device);
}

template <class Byte>
bool is_column_major(const BasicAnyView<Byte>& a) {
  return is_column_major(a.template as<std::byte>());
}

template <class Byte>
bool is_packed(const BasicAnyView<Byte>& a) {
  return is_packed(a.template as<std::byte>());
}

}  // namespace headroom::linear
