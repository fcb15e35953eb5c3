// Arrays of shape [..., rows, columns] as the library's stacks.
#pragma once

#include "arrays.hpp"
#include "linear/stack/any_stack.hpp"

namespace headroom::python {

using Input = nb::ndarray<nb::ro>;
using Output = nb::ndarray<>;

inline EntryType entry_type_of(nb::dlpack::dtype dtype, std::string_view name) {
  const bool complex = dtype.code == static_cast<std::uint8_t>(nb::dlpack::dtype_code::Complex);
  const EntryType type{.is_complex = complex, .is_single = dtype.bits == (complex ? 64 : 32)};
  const bool floating = complex || dtype.code == static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float);
  if (!floating || dtype.bits != 8 * type.bytes() || dtype.lanes != 1)
    throw InputError(fmt::format("{} must be float32, float64, complex64 or complex128", name));
  return type;
}

template <class Array>
auto stack_of(const Array& array, std::string_view name) {
  if (array.ndim() < 2) throw InputError(fmt::format("{} needs two axes or more", name));
  const std::size_t axes = array.ndim() - 2;
  std::conditional_t<std::is_same_v<Array, Output>, linear::AnyOutputStack, linear::AnyStack> stack;
  stack.first = MatrixView<double>{.rows = array.shape_ptr()[axes],
                                   .columns = array.shape_ptr()[axes + 1],
                                   .row_stride = array.stride(axes),
                                   .column_stride = array.stride(axes + 1),
                                   .device = device_of(array, name)};
  stack.first.type = entry_type_of(array.dtype(), name);
  stack.first.data = static_cast<decltype(stack.first.data)>(array.data());
  for (std::size_t i = 0; i < axes; ++i) stack.axes.push_back({array.shape_ptr()[i], array.stride(i)});
  return stack;
}

auto matrix_of(const auto& array, std::string_view name) {
  if (array.ndim() > 2) throw InputError(fmt::format("{} must be one matrix here, not a stack", name));
  return stack_of(array, name).first;
}

}  // namespace headroom::python
