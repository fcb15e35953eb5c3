// Compares the gradients of a finished job on the host with the reference. Each tensor is judged by itself.
#pragma once

#include "attention/backward/job.hpp"

namespace headroom::attention {

/// Up to 64 rows of each gradient, fewer when they are long. A large job's keys are checked against the `out`
/// and `lse` that it was given.
AttendCheck check_sample(const BackwardJob& job, int threads);

AttendCheck check_every_row(const BackwardJob& job, int threads);

}  // namespace headroom::attention
