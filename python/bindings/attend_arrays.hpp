// What attention asks of its arrays and of its answer.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <string_view>

#include "arrays.hpp"
#include "headroom/attend.hpp"

namespace headroom::python {

/// The package's `Options`, field for field.
using AttendArguments =
    std::tuple<bool, std::optional<double>, std::pair<int, int>, double, bool, bool, bool>;

inline AttendOptions attend_options(const AttendArguments& arguments) {
  const auto& [causal, scale, window, softcap, pads_left, portable, check] = arguments;
  return {.causal = causal,
          .scale = scale,
          .window = {window.first, window.second},
          .softcap = softcap,
          .portable = portable,
          .check = check};
}

inline bool pads_left(const AttendArguments& arguments) { return std::get<4>(arguments); }

inline ElementType type_of(const nb::ndarray<nb::ro>& q) {
  const auto is = [&](nb::dlpack::dtype_code code, int bits) {
    return q.dtype().code == static_cast<std::uint8_t>(code) && q.dtype().bits == bits;
  };
  if (is(nb::dlpack::dtype_code::Bfloat, 16)) return ElementType::kBFloat16;
  if (is(nb::dlpack::dtype_code::Float, 16)) return ElementType::kFloat16;
  if (is(nb::dlpack::dtype_code::Float, 32)) return ElementType::kFloat32;
  throw InputError("q must be bfloat16, float16 or float32");
}

inline void require_beside_q(std::string_view name, Device device, const nb::ndarray<nb::ro>& q) {
  if (device == device_of(q, "q")) return;
  throw InputError(
      fmt::format("{} is on {}, but q is on {}", name, to_string(device), to_string(device_of(q, "q"))));
}

template <class Void, class Array>
HeadsView<Void> heads_of(std::string_view name, const Array& array, const nb::ndarray<nb::ro>& q) {
  if (array.ndim() != 3) {
    throw InputError(fmt::format("{} must be [tokens, heads, dim], but has {} axes", name, array.ndim()));
  }
  if (array.dtype() != q.dtype()) throw InputError(fmt::format("{} and q differ in type", name));
  require_beside_q(name, device_of(array, name), q);
  if (array.stride(2) != 1 && array.shape(2) > 1 && array.size() > 0) {
    throw InputError(fmt::format("the last axis of {} must be contiguous: pass a copy", name));
  }
  return {.data = array.data(),
          .tokens = array.shape_ptr()[0],
          .heads = array.shape_ptr()[1],
          .dim = array.shape_ptr()[2],
          .token_stride = array.stride(0),
          .head_stride = array.stride(1)};
}

inline void require_passed(const AttendCheck& check) {
  if (check.passed) return;
  throw NoAnswerError(fmt::format(
      "attention failed its check: the error is {:.3g} (bound {:.3g}), and that of lse {:.3g} (bound {:.3g})",
      check.error, check.bound, check.lse_error, check.lse_bound));
}

}  // namespace headroom::python
