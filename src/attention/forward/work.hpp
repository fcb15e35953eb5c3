#pragma once

#include "attention/forward/job.hpp"
#include "runtime/cost/cost_model.hpp"

namespace headroom::attention {

/// The batch as the cost model counts it. The offsets must be valid and on the host.
inline Work work_of(const AttendBatch& batch, const AttendOptions& options) {
  const auto bytes = [&](const Heads& view) {
    return static_cast<double>(element_count(view) * element_bytes(batch.type));
  };
  return attend_work({.query_bytes = bytes(batch.q),
                      .key_bytes = bytes(batch.k),
                      .operations = count_operations(batch, options.causal, options.window)});
}

}  // namespace headroom::attention
