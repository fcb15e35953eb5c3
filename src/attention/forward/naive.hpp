// The baseline of the demo and the benchmark.
#pragma once

#include "headroom/attend.hpp"

namespace headroom::attention {

/// Attention as the textbook writes it, in FP32 on the CPU's threads: a row at a time, with plain loops.
/// It skips masked keys, and ignores the options that choose a device or ask for a check.
void naive_attend(const AttendBatch& batch, const AttendOutput& output, const AttendOptions& options);

}  // namespace headroom::attention
