#pragma once

#include <functional>

#include "ceilings/sensors.hpp"
#include "ceilings/timing.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::ceilings {

/// Times launches that follow each other without a gap.
Timing time_launches(const GpuQueue& queue, Pace pace, const std::function<void()>& launch);

/// The matrices' order depends on the kind of card and not on its speed, so that two runs compare.
int product_order(const GpuInfo& gpu, ProductType type, std::size_t available_bytes);

/// Why a product would run in another type than its label says, or nothing.
std::string overriding_of(ProductType type);

ProbeProduct measure_product(const GpuQueue& queue, ProductType type, int order, const Sensors& sensors);

/// Throws MachineError if its error is more than twice the plain product's.
void measure_full_rate(const GpuQueue& queue, int order, GpuProbe& gpu);

}  // namespace headroom::ceilings
