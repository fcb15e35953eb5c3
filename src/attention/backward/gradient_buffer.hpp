// Host memory for all the gradients that a batch has.
#pragma once

#include <cstddef>
#include <vector>

#include "headroom/attend_backward.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::attention {

/// Nothing has gaps. A bias's gradient has the bias's own strides, so that must have none either.
class GradientBuffer {
 public:
  explicit GradientBuffer(const AttendBatch& batch);

  [[nodiscard]] const AttendGradients& gradients() const { return gradients_; }

 private:
  std::vector<HostBuffer<std::byte>> memory_;
  AttendGradients gradients_;
};

}  // namespace headroom::attention
