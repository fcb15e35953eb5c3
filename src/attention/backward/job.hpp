// A validated call of the backward pass as plain data, which a GPU kernel takes by value.
//
// With P the weights, the pass computes dP = dO V', dS = P (dP - delta), dQ = dS K, dK = dS' Q and dV = P'
// dO. A query's delta is dO . O, less the gradient of its lse.
#pragma once

#include <cstdint>

#include "attention/forward/job.hpp"
#include "headroom/attend_backward.hpp"

namespace headroom::attention {

struct BackwardTensors {
  AttendUpstream upstream;
  AttendGradients gradients;
};

/// Its `out` and `lse` are only read.
struct BackwardJob : Job {
  Heads d_out;
  const float* d_lse = nullptr;
  HeadsView<void> dq;
  HeadsView<void> dk;
  HeadsView<void> dv;
  BiasGradient d_bias;  ///< The stride of an axis of length 1 is 0.
  float* d_sinks = nullptr;
};

/// Throws InputError as the forward pass's does.
BackwardJob make_job(const AttendBatch& batch, const BackwardTensors& tensors, const AttendOptions& options);

/// Past this size an FP32 `lse` may have lost the logarithm of its sum, as under a bias of the type's lowest
/// number. The weights of such a row are divided by their own sum.
inline constexpr float kLargestExactLse = 256;

HEADROOM_HOST_DEVICE inline bool has_rounded_lse(float lse) {
  return fabsf(lse) > kLargestExactLse && lse != -INFINITY;
}

/// How many entries a bias's gradient has along each axis.
struct BiasExtents {
  int sequences;
  int heads;
  int queries;
  int keys;
};

HEADROOM_HOST_DEVICE inline BiasExtents extents_of_bias(const BackwardJob& job) {
  const auto extent = [](std::int64_t stride, std::int64_t whole) {
    return stride == 0 ? 1 : static_cast<int>(whole);
  };
  const BiasGradient& bias = job.d_bias;
  return {extent(bias.sequence_stride, job.q.entries), extent(bias.head_stride, job.q.heads),
          extent(bias.query_stride, job.q.tokens), extent(bias.key_stride, job.k.tokens)};
}

HEADROOM_HOST_DEVICE inline std::int64_t bias_offset(const BiasGradient& bias, int sequence, int head,
                                                     int query, int key) {
  return sequence * bias.sequence_stride + head * bias.head_stride + query * bias.query_stride +
         key * bias.key_stride;
}

/// What an entry of the gradient sums along an axis: its own index, or all.
HEADROOM_HOST_DEVICE inline Span summed_over(std::int64_t stride, Span own, std::int64_t whole) {
  return intersection(stride == 0 ? Span{0, static_cast<int>(whole)} : own, {0, static_cast<int>(whole)});
}

/// From the gradient's first entry to its last, gaps included.
std::int64_t bias_gradient_bytes(const BackwardJob& job);

}  // namespace headroom::attention
