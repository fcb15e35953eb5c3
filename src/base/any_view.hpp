// Matrix views whose type of entry is known only at run time.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <variant>

#include "headroom/matrix.hpp"

namespace headroom {

template <class T>
constexpr bool kIsComplex = requires(T entry) { entry.imag(); };

/// float or double: T itself, or the type of its two parts.
template <class T>
using PartOf = decltype(std::real(T{}));

struct EntryType {
  bool is_complex = false;
  bool is_single = false;  ///< FP32, not FP64.

  template <class T>
  static constexpr EntryType of() {
    return {.is_complex = kIsComplex<T>, .is_single = std::is_same_v<PartOf<T>, float>};
  }

  /// Calls `work` with a zero of this type.
  decltype(auto) visit(const auto& work) const {
    if (is_complex) return is_single ? work(std::complex<float>{}) : work(std::complex<double>{});
    return is_single ? work(float{}) : work(double{});
  }

  [[nodiscard]] constexpr std::int64_t parts() const { return is_complex ? 2 : 1; }
  [[nodiscard]] constexpr std::int64_t bytes() const { return parts() * (is_single ? 4 : 8); }
  /// NumPy's.
  [[nodiscard]] constexpr const char* name() const {
    if (is_complex) return is_single ? "complex64" : "complex128";
    return is_single ? "float32" : "float64";
  }
  bool operator==(const EntryType&) const = default;
};

template <class Byte>
struct BasicAnyView {
  template <class T>
  using Entry = std::conditional_t<std::is_const_v<Byte>, const T, T>;

  Byte* data = nullptr;
  EntryType type;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 1;  ///< In entries.
  std::int64_t column_stride = 0;
  Device device = Device::cpu();
  bool conjugated = false;  ///< The entries stand for their conjugates. The typed views leave this out.

  BasicAnyView() = default;
  template <class T>
  BasicAnyView(MatrixView<T> view)
      : data(reinterpret_cast<Byte*>(view.data)),
        type(EntryType::of<std::remove_const_t<T>>()),
        rows(view.rows),
        columns(view.columns),
        row_stride(view.row_stride),
        column_stride(view.column_stride),
        device(view.device) {}
  template <class T>
  BasicAnyView(const BasicMatrix<T>& matrix) : BasicAnyView(matrix.view()) {}

  template <std::same_as<const Byte> Const>
  operator BasicAnyView<Const>() const {
    auto view = visit([](auto typed) { return BasicAnyView<Const>(typed); });
    view.conjugated = conjugated;
    return view;
  }

  template <class T>
  [[nodiscard]] MatrixView<Entry<T>> as() const {
    return {reinterpret_cast<Entry<T>*>(data), rows, columns, row_stride, column_stride, device};
  }

  /// Calls `work` with the typed view.
  decltype(auto) visit(const auto& work) const {
    return type.visit([&](auto zero) { return work(this->template as<decltype(zero)>()); });
  }

  /// The same, for a view known to be real.
  decltype(auto) visit_real(const auto& work) const {
    return type.is_single ? work(as<float>()) : work(as<double>());
  }

  /// In host memory.
  [[nodiscard]] std::complex<double> at(std::int64_t row, std::int64_t column) const {
    const auto entry = visit([&](auto typed) { return std::complex<double>(typed(row, column)); });
    return conjugated ? std::conj(entry) : entry;
  }

  [[nodiscard]] BasicAnyView block(std::int64_t first_row, std::int64_t first_column, std::int64_t row_count,
                                   std::int64_t column_count) const {
    BasicAnyView view = *this;
    view.data += (first_row * row_stride + first_column * column_stride) * type.bytes();
    view.rows = row_count;
    view.columns = column_count;
    return view;
  }

  [[nodiscard]] BasicAnyView columns_from(std::int64_t first, std::int64_t count) const {
    return block(0, first, rows, count);
  }

  /// The conjugate transpose.
  [[nodiscard]] BasicAnyView adjoint() const {
    BasicAnyView view = *this;
    std::swap(view.rows, view.columns);
    std::swap(view.row_stride, view.column_stride);
    view.conjugated = type.is_complex && !conjugated;
    return view;
  }

  /// The real (0) or imaginary (1) parts, as they are stored.
  [[nodiscard]] BasicAnyView part(std::int64_t index) const {
    BasicAnyView view = *this;
    view.type.is_complex = view.conjugated = false;
    view.data += index * view.type.bytes();
    view.row_stride *= type.parts();
    view.column_stride *= type.parts();
    return view;
  }
};

using AnyView = BasicAnyView<const std::byte>;
using AnyOutput = BasicAnyView<std::byte>;

/// A copy of a matrix in host memory. A real T takes the real parts.
template <class T>
BasicMatrix<T> converted(const AnyView& from) {
  BasicMatrix<T> to(from.rows, from.columns);
  for (std::int64_t j = 0; j < from.columns; ++j) {
    for (std::int64_t i = 0; i < from.rows; ++i) {
      if constexpr (kIsComplex<T>) {
        to(i, j) = static_cast<T>(from.at(i, j));
      } else {
        to(i, j) = static_cast<T>(from.at(i, j).real());
      }
    }
  }
  return to;
}

template <class... Matrices>
AnyView view_of(const std::variant<Matrices...>& matrix) {
  return std::visit([](const auto& typed) { return AnyView(typed); }, matrix);
}

}  // namespace headroom
