// What attention costs on each device.
#pragma once

#include "headroom/attend.hpp"
#include "runtime/cost/cost_model.hpp"

namespace headroom::attention {

extern const CostModel kCostModel;

/// The backward pass needs five products where the forward pass needs two.
inline constexpr double kBackwardOperations = 2.5;

struct AttendSize {
  double query_bytes = 0;
  double key_bytes = 0;
  double value_bytes = key_bytes;
  double output_bytes = query_bytes;
  double mask_bytes = 0;
  double operations = 0;
};

/// Cost terms: the lowest is unused, then the bytes of the tensors and the unmasked FLOPs.
Work attend_work(const AttendSize& size);
/// The offsets must be valid and on the host. A mask tensor counts as hiding nothing, since it is not read.
Work work_of(const AttendBatch& batch, const AttendOptions& options);
Work backward_work_of(const AttendBatch& batch, const AttendOptions& options);

}  // namespace headroom::attention
