#include "attention/backward/gradient_buffer.hpp"

#include "attention/forward/job.hpp"

namespace headroom::attention {

GradientBuffer::GradientBuffer(const AttendBatch& batch) {
  const auto allocate = [this](std::size_t bytes) -> void* {
    return memory_.emplace_back(bytes, "the gradients").data();
  };
  const auto like = [&](const Heads& view) {
    return packed_like(view, allocate(packed_bytes(batch.type, view)));
  };
  gradients_ = {.dq = like(batch.q), .dk = like(batch.k), .dv = like(batch.v)};
  if (const MaskView& mask = batch.mask; mask.bias_type)
    gradients_.d_bias = {allocate(mask_bytes(batch)), mask.sequence_stride, mask.head_stride,
                         mask.query_stride, mask.key_stride};
  if (!batch.sinks.empty()) gradients_.d_sinks = static_cast<float*>(allocate(batch.sinks.size_bytes()));
}

}  // namespace headroom::attention
