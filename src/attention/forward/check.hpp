// Compares a finished job on the host with the reference.
#pragma once

#include "attention/forward/job.hpp"
#include "headroom/attend.hpp"

namespace headroom::attention {

/// Up to 256 rows, fewer when they are long: the ends of the batch and of its longest sequence, and others
/// at random among the real tokens. Always the same rows for the same shapes.
AttendCheck check_sample(const Job& job, int threads);

AttendCheck check_every_row(const Job& job, int threads);

}  // namespace headroom::attention
