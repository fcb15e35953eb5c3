// Compares a finished call with the FP64 reference.
#pragma once

#include "attention/decoding/job.hpp"
#include "headroom/attend.hpp"
#include "runtime/execution.hpp"

namespace headroom::attention::decoding {

/// Rows of the first, the middle, the last and the longest sequence. The job's lengths and pages are valid
/// and on the host; its tensors are on the execution's device.
AttendCheck check_sequences(const Job& job, const AttendOptions& options, const Execution& execution);

}  // namespace headroom::attention::decoding
