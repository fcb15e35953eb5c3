// What attention asks of its arrays and of its answer.
#pragma once

#include <fmt/ranges.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "arrays.hpp"
#include "headroom/attend.hpp"

namespace headroom::python {

/// The package's `Options`, field for field.
using AttendArguments = std::tuple<bool, std::optional<double>, std::pair<int, int>, double, bool, bool, bool,
                                   double, std::uint64_t>;

inline AttendOptions attend_options(const AttendArguments& arguments) {
  const auto& [causal, scale, window, softcap, pads_left, portable, check, dropout, dropout_seed] = arguments;
  return {.causal = causal,
          .scale = scale,
          .window = {window.first, window.second},
          .softcap = softcap,
          .portable = portable,
          .check = check,
          .dropout = dropout,
          .dropout_seed = dropout_seed};
}

inline bool pads_left(const AttendArguments& arguments) { return std::get<4>(arguments); }

inline std::optional<ElementType> floating_type(const nb::ndarray<nb::ro>& array) {
  const auto is = [&](nb::dlpack::dtype_code code, int bits) {
    return array.dtype().code == static_cast<std::uint8_t>(code) && array.dtype().bits == bits;
  };
  if (is(nb::dlpack::dtype_code::Bfloat, 16)) return ElementType::kBFloat16;
  if (is(nb::dlpack::dtype_code::Float, 16)) return ElementType::kFloat16;
  if (is(nb::dlpack::dtype_code::Float, 32)) return ElementType::kFloat32;
  return std::nullopt;
}

inline ElementType type_of(const nb::ndarray<nb::ro>& array, std::string_view name = "q") {
  if (const auto type = floating_type(array)) return *type;
  throw InputError(fmt::format("{} must be bfloat16, float16 or float32", name));
}

inline std::span<const std::int64_t> shape_of(const nb::ndarray<nb::ro>& array) {
  return {array.shape_ptr(), array.ndim()};
}

inline void require_beside_q(std::string_view name, Device device, const nb::ndarray<nb::ro>& q) {
  if (device == device_of(q, "q")) return;
  throw InputError(
      fmt::format("{} is on {}, but q is on {}", name, to_string(device), to_string(device_of(q, "q"))));
}

/// The order of an array's axes.
enum class Axes : std::uint8_t { kPacked, kPadded, kHeadsFirst, kPaged };

template <class Void, class Array>
HeadsView<Void> heads_of(std::string_view name, const Array& array, const nb::ndarray<nb::ro>& q,
                         Axes axes = Axes::kPacked) {
  const std::size_t last = axes == Axes::kPacked ? 2 : 3;
  if (array.ndim() != last + 1) {
    const std::string_view rule = axes == Axes::kPacked ? "with offsets, {} must be [tokens, heads, dim]"
                                  : axes == Axes::kPaged
                                      ? "{} must be [pages, page size, heads, dim]"
                                      : "without offsets, {} must be [batch, length, heads, dim]";
    throw InputError(fmt::format("{}, but has {} axes", fmt::format(fmt::runtime(rule), name), array.ndim()));
  }
  if (array.dtype() != q.dtype()) throw InputError(fmt::format("{} and q differ in type", name));
  require_beside_q(name, device_of(array, name), q);
  if (array.stride(last) != 1 && array.shape(last) > 1 && array.size() > 0) {
    throw InputError(fmt::format("the last axis of {} must be contiguous: pass a copy", name));
  }
  const std::size_t tokens = last - (axes == Axes::kHeadsFirst ? 1 : 2);
  const std::size_t heads = last - (axes == Axes::kHeadsFirst ? 2 : 1);
  HeadsView<Void> view{.data = array.data(),
                       .tokens = array.shape_ptr()[tokens],
                       .heads = array.shape_ptr()[heads],
                       .dim = array.shape_ptr()[last],
                       .token_stride = array.stride(tokens),
                       .head_stride = array.stride(heads)};
  if (axes != Axes::kPacked) {
    view.entries = array.shape_ptr()[0];
    view.entry_stride = array.stride(0);
  }
  return view;
}

/// Slopes or sinks.
using HeadFactors = nb::ndarray<const float, nb::c_contig>;

/// [heads], or [sequences, heads] where there is a count of sequences. The library sees only the size.
inline std::span<const float> factors_of(std::string_view name, const HeadFactors& array,
                                         const nb::ndarray<nb::ro>& q, std::int64_t heads,
                                         std::optional<std::int64_t> sequences = std::nullopt) {
  if (!array.is_valid()) return {};
  require_beside_q(name, device_of(array, name), q);
  const std::span shape(array.shape_ptr(), array.ndim());
  if (!((shape.size() == 1 || (shape.size() == 2 && shape[0] == sequences)) && shape.back() == heads)) {
    throw InputError(fmt::format("{} is [{}], but must be [{}]{}", name, fmt::join(shape, ", "), heads,
                                 sequences ? fmt::format(" or [{}, {}]", *sequences, heads) : ""));
  }
  return {array.data(), array.size()};
}

inline void require_passed(const AttendCheck& check) {
  if (check.passed) return;
  throw NoAnswerError(fmt::format(
      "attention failed its check: the error is {:.3g} (bound {:.3g}), and that of lse {:.3g} (bound {:.3g})",
      check.error, check.bound, check.lse_error, check.lse_bound));
}

}  // namespace headroom::python
