#pragma once

#include <functional>

#include "ceilings/sensors.hpp"
#include "ceilings/timing.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::ceilings {

/// Times launches that follow each other without a gap.
Timing time_launches(const GpuQueue& queue, Pace pace, const std::function<void()>& launch);

/// From the kind of card, never from its speed, so that two runs make the same product.
int product_order(const GpuInfo& gpu, ProductType type, std::size_t available_bytes);

/// Why a product would run in another type than its label says, or nothing.
std::string overriding_of(ProductType type);

ProbeProduct measure_product(const GpuQueue& queue, ProductType type, int order, const Sensors& sensors);

}  // namespace headroom::ceilings
