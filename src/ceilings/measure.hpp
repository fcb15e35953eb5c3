// The parts of a probe, for callers that need only some.
#pragma once

#include <span>
#include <string>

#include "headroom/probe.hpp"

namespace headroom::ceilings {

/// Takes about a second. With 0 threads it uses all cores.
CpuProbe measure_cpu(int threads = 0, const Progress& progress = {});

/// All but the attention digest, in half a second and a third more for each type. Throws MachineError when
/// the GPU cannot be used; a step that fails after that is listed in `failures`.
GpuProbe measure_gpu(int device, std::span<const ProductType> types, const Progress& progress = {});

/// Takes milliseconds, and needs no cuBLAS. `judge_rate_cap` gives the verdict.
IssueRates measure_issue_rates(int device);

/// "0000:01:00.0". It answers for a card too old for Headroom too.
std::string pci_address(int device);

}  // namespace headroom::ceilings
