#include "headroom/attend.hpp"

#include <vector>

#include "attend_batch.hpp"
#include "headroom/attend_backward.hpp"
#include "request.hpp"
#include "runtime/gpu_runtime.hpp"
#include "short_sequences.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using Output = nb::ndarray<>;
using Floats = nb::ndarray<float, nb::c_contig>;
using RowFloats = nb::ndarray<const float, nb::c_contig>;

void attend_arrays(Request& request, const AttendArguments& arguments, bool heads_first,
                   const nb::object& even_offsets, const nb::tuple& arrays, const Output& out,
                   const Floats& lse) {
  BatchOfArrays given(arrays, arguments, heads_first);
  AttendOutput output{.out = given.view_of<void>("out", out), .lse = lse.is_valid() ? lse.data() : nullptr};
  const ShortSequences packed(given.batch, output, even_offsets);
  const auto options = request.applied_to(attend_options(arguments));
  const AttendResult result = request.run([&] { return attend(given.batch, output, options); });
  if (result.check) require_passed(*result.check);
}

/// The library sees only a pointer.
const float* one_a_row(std::string_view name, const RowFloats& array, const AttendBatch& batch) {
  if (!array.is_valid()) return nullptr;
  const std::vector shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const auto wanted = batch.cu_seqlens_q.empty() ? std::vector{batch.q.heads, batch.q.entries, batch.q.tokens}
                                                 : std::vector{batch.q.heads, batch.q.tokens};
  if (shape != wanted || device_of(array, name) != batch.device)
    throw InputError(
        fmt::format("{} must have the shape and the device of the lse that attend returned: {} numbers, one "
                    "for each query and head",
                    name, batch.q.heads * batch.q.entries * batch.q.tokens));
  return array.data();
}

void differentiate_arrays(Request& request, const AttendArguments& arguments, bool heads_first,
                          const nb::object& even_offsets, const nb::tuple& arrays, const Input& out,
                          const RowFloats& lse, const Input& d_out, const RowFloats& d_lse, const Output& dq,
                          const Output& dk, const Output& dv, const Output& d_mask, const Floats& d_sinks) {
  BatchOfArrays given(arrays, arguments, heads_first);
  AttendBatch& batch = given.batch;
  if (!batch.block_table.empty())
    throw InputError("attention over a block table has no gradients: gather the pages first");
  AttendUpstream upstream{given.view_of<const void>("out", out), one_a_row("lse", lse, batch),
                          given.view_of<const void>("d_out", d_out), one_a_row("d_lse", d_lse, batch)};
  AttendGradients gradients{.dq = given.view_of<void>("dq", dq),
                            .dk = given.view_of<void>("dk", dk),
                            .dv = given.view_of<void>("dv", dv),
                            .d_sinks = d_sinks.is_valid() ? d_sinks.data() : nullptr};
  if (d_mask.is_valid() && d_mask.size() > 0) {
    const auto strides = given.strides_over_scores("the mask's gradient", Input(d_mask));
    gradients.d_bias = {d_mask.data(), strides[0], strides[1], strides[2], strides[3]};
  }
  const ShortSequences packed(batch, upstream, gradients, even_offsets);
  const auto options = request.applied_to(attend_options(arguments));
  const AttendResult result =
      request.run([&] { return attend_backward(batch, upstream, gradients, options); });
  if (!result.check || result.check->passed) return;
  throw NoAnswerError(
      fmt::format("attention's gradients failed their check: the error is {:.3g} (bound {:.3g})",
                  result.check->error, result.check->bound));
}

void wait_for_default_stream(const Input& array) {
  const Device device = device_of(array, "the array");
  const nb::gil_scoped_release released;
  if (device.is_gpu()) gpu_runtime().synchronize(gpu_queue(device.index));
}

}  // namespace

void bind_attend(nb::module_& module) {
  module.def("attend", &attend_arrays, "request"_a, "options"_a, "heads_first"_a, "even_offsets"_a.none(),
             "batch"_a, "out"_a.noconvert(), "lse"_a.noconvert().none());
  module.def("attend_backward", &differentiate_arrays, "request"_a, "options"_a, "heads_first"_a,
             "even_offsets"_a.none(), "batch"_a, "out"_a, "lse"_a, "d_out"_a, "d_lse"_a.none(),
             "dq"_a.noconvert(), "dk"_a.noconvert(), "dv"_a.noconvert(), "d_mask"_a.noconvert().none(),
             "d_sinks"_a.noconvert().none());
  module.def("wait_for_default_stream", &wait_for_default_stream, "array"_a);
}

}  // namespace headroom::python
