#include "attention/backward/job.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "attention/forward/validation.hpp"
#include "headroom/error.hpp"

namespace headroom::attention {
namespace {

void validate_gradient(std::string_view name, const AttendBatch& batch, const Heads& gradient,
                       const Heads& of) {
  require_shape(name, batch.type, gradient, "the shape of its tensor", of);
  require_separate_rows(name, gradient);
}

BiasGradient validated_bias(const AttendBatch& batch, BiasGradient bias) {
  if (bias.data == nullptr) return {};
  if (!batch.mask.bias_type) throw InputError("d_bias is given, but the batch has no bias");
  if (reinterpret_cast<std::uintptr_t>(bias.data) % entry_bytes(batch.mask) != 0)
    throw InputError("d_bias is not aligned to its elements");
  std::array strides{&bias.sequence_stride, &bias.head_stride, &bias.query_stride, &bias.key_stride};
  const std::array counts{batch.q.entries, batch.q.heads, batch.q.tokens, batch.k.tokens};
  std::array<std::pair<std::int64_t, std::int64_t>, 4> axes;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    std::int64_t& stride = *strides.at(i);
    if (stride < 0) throw InputError("d_bias has a negative stride");
    if (stride > 0 && counts.at(i) == 0) return {};
    if (counts.at(i) == 1) stride = 0;
    axes.at(i) = {stride, stride == 0 ? 1 : counts.at(i)};
  }
  require_no_overlap("d_bias", axes, 1);
  return bias;
}

}  // namespace

BackwardJob make_job(const AttendBatch& batch, const BackwardTensors& tensors, const AttendOptions& options) {
  const auto& [upstream, gradients] = tensors;
  const Heads& out = upstream.out;
  // NOLINTBEGIN(cppcoreguidelines-pro-type-const-cast): this pass only reads them.
  const AttendOutput output{.out = {const_cast<void*>(out.data), out.tokens, out.heads, out.dim,
                                    out.token_stride, out.head_stride, out.entries, out.entry_stride},
                            .lse = const_cast<float*>(upstream.lse)};
  // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
  const Job forward = make_job(batch, output, options);
  if (!batch.block_table.empty())
    throw InputError("the backward pass takes no block table: gather the pages first");
  if (upstream.lse == nullptr && token_count(batch.q) > 0)
    throw InputError("the backward pass needs the lse of the forward pass");
  require_shape("d_out", batch.type, upstream.d_out, "the shape of out", out);
  validate_gradient("dq", batch, gradients.dq, batch.q);
  validate_gradient("dk", batch, gradients.dk, batch.k);
  validate_gradient("dv", batch, gradients.dv, batch.v);
  if (gradients.d_sinks != nullptr && batch.sinks.empty())
    throw InputError("d_sinks is given, but the batch has no sinks");
  return {forward,
          upstream.d_out,
          upstream.d_lse,
          gradients.dq,
          gradients.dk,
          gradients.dv,
          validated_bias(batch, gradients.d_bias),
          gradients.d_sinks};
}

std::int64_t bias_gradient_bytes(const BackwardJob& job) {
  if (job.d_bias.data == nullptr) return 0;
  const auto [sequences, heads, queries, keys] = extents_of_bias(job);
  return (bias_offset(job.d_bias, sequences - 1, heads - 1, queries - 1, keys - 1) + 1) *
         entry_bytes(job.mask);
}

}  // namespace headroom::attention
