// Arrays of shape [..., rows, columns], whose leading axes broadcast as in NumPy.
#pragma once

#include <fmt/ranges.h>

#include <cstdint>
#include <span>
#include <string>

#include "arrays.hpp"
#include "base/any_view.hpp"

namespace headroom::python {

/// The lengths of the leading axes.
using StackShape = std::span<const std::int64_t>;

inline EntryType entry_type_of(nb::dlpack::dtype dtype, std::string_view name) {
  const bool complex = dtype.code == static_cast<std::uint8_t>(nb::dlpack::dtype_code::Complex);
  const EntryType type{.is_complex = complex, .is_single = dtype.bits == (complex ? 64 : 32)};
  const bool floating = complex || dtype.code == static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float);
  if (!floating || dtype.bits != 8 * type.bytes() || dtype.lanes != 1)
    throw InputError(fmt::format("{} must be float32, float64, complex64 or complex128", name));
  return type;
}

template <class Array, class Byte>
class Stack {
 public:
  Stack(Array array, std::string_view name)
      : array_(std::move(array)),
        device_(device_of(array_, name)),
        type_(entry_type_of(array_.dtype(), name)) {
    if (array_.ndim() < 2) throw InputError(fmt::format("{} needs two axes or more", name));
  }

  [[nodiscard]] StackShape shape() const { return {array_.shape_ptr(), array_.ndim() - 2}; }

  [[nodiscard]] std::int64_t size() const {
    std::int64_t count = 1;
    for (const std::int64_t length : shape()) count *= length;
    return count;
  }

  /// Which of these matrices serves place `index` of a stack to which this one broadcasts. Both count in C
  /// order.
  [[nodiscard]] std::int64_t place_for(std::int64_t index, StackShape whole) const {
    std::int64_t place = 0;
    std::int64_t step = 1;
    for (std::size_t back = 1; back <= shape().size() && back <= whole.size(); ++back) {
      const std::int64_t length = shape()[shape().size() - back];
      const std::int64_t whole_length = whole[whole.size() - back];
      place += step * (index % whole_length % length);
      step *= length;
      index /= whole_length;
    }
    return place;
  }

  BasicAnyView<Byte> operator[](std::int64_t place) const {
    const std::size_t rows = shape().size();
    BasicAnyView<Byte> view = MatrixView<double>{.rows = array_.shape_ptr()[rows],
                                                 .columns = array_.shape_ptr()[rows + 1],
                                                 .row_stride = array_.stride(rows),
                                                 .column_stride = array_.stride(rows + 1),
                                                 .device = device_};
    view.type = type_;
    view.data = static_cast<Byte*>(array_.data());
    for (std::size_t axis = rows; axis-- > 0; place /= shape()[axis]) {
      view.data += type_.bytes() * array_.stride(axis) * (place % shape()[axis]);
    }
    return view;
  }

  /// Such as "[2, 0]".
  [[nodiscard]] std::string name_of(std::int64_t place) const {
    std::vector<std::int64_t> index(shape().size());
    for (std::size_t axis = index.size(); axis-- > 0; place /= shape()[axis]) {
      index[axis] = place % shape()[axis];
    }
    return fmt::format("[{}]", fmt::join(index, ", "));
  }

 private:
  Array array_;
  Device device_;
  EntryType type_;
};

using Input = nb::ndarray<nb::ro>;
using Output = nb::ndarray<>;
using InputStack = Stack<Input, const std::byte>;
using OutputStack = Stack<Output, std::byte>;

}  // namespace headroom::python
