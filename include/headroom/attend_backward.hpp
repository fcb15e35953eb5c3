// The gradients of attention, for training.
#pragma once

#include <cstdint>

#include "headroom/attend.hpp"

namespace headroom {

/// What `attend` wrote for the batch, and the gradients of the loss with respect to that.
struct AttendUpstream {
  HeadsView<const void> out;
  const float* lse = nullptr;
  HeadsView<const void> d_out;
  const float* d_lse = nullptr;  ///< Optional.
};

/// Room for the gradient of a bias, in the bias's type. It is summed along each axis whose stride is 0.
struct BiasGradient {
  void* data = nullptr;
  std::int64_t sequence_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t query_stride = 0;
  std::int64_t key_stride = 1;
};

/// The caller's memory, beside the batch and overlapping nothing else. All of it is written: padding gets
/// zeros.
struct AttendGradients {
  HeadsView<void> dq;  ///< Each has the shape and type of its tensor.
  HeadsView<void> dk;
  HeadsView<void> dv;
  BiasGradient d_bias;       ///< Optional.
  float* d_sinks = nullptr;  ///< Optional, [heads].
};

/// Takes the batch and the options that `attend` was given, and runs and waits as that does. The batch may
/// have no block table. The same input gives the same bits.
AttendResult attend_backward(const AttendBatch& batch, const AttendUpstream& upstream,
                             const AttendGradients& gradients, const AttendOptions& options = {});

}  // namespace headroom
