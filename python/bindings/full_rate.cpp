#include "headroom/full_rate.hpp"

#include <bit>

#include "attend_arrays.hpp"

namespace headroom::python {
namespace {

using Matrix = nb::ndarray<nb::ro, nb::ndim<2>>;

/// The package has checked the shapes, and made each row contiguous.
void multiply(const nb::ndarray<nb::ro>& x, const Matrix& weight, const nb::ndarray<nb::ro>& bias,
              const nb::ndarray<>& out, const nb::ndarray<>& workspace, std::uintptr_t stream) {
  const nb::gil_scoped_release released;
  full_rate_linear(
      {.type = type_of(x, "x"),
       .rows = x.shape_ptr()[0],
       .inputs = x.shape_ptr()[1],
       .outputs = weight.shape_ptr()[0],
       .x = x.data(),
       .weight = weight.data(),
       .bias = bias.is_valid() ? bias.data() : nullptr,
       .out = out.data(),
       .x_stride = x.stride(0),
       .weight_stride = weight.stride(0),
       .device = device_of(x, "x")},
      {std::bit_cast<Stream>(stream), {static_cast<std::byte*>(workspace.data()), workspace.nbytes()}});
}

}  // namespace

void bind_full_rate(nb::module_& module) {
  module.def("full_rate_workspace_bytes", &full_rate_workspace_bytes);
  module.def("full_rate_linear", &multiply, nb::arg("x"), nb::arg("weight"), nb::arg("bias").none(),
             nb::arg("out"), nb::arg("workspace"), nb::arg("stream"));
}

}  // namespace headroom::python
