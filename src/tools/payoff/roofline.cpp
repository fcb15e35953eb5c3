#include <algorithm>

#include "ceilings/types.hpp"
#include "tools/payoff/analysis.hpp"

namespace headroom::tools {
namespace {

double flops_of(const std::vector<ProbeProduct>& products, ProductType type) {
  const ProbeProduct* product = ceilings::find_product(products, type);
  return product == nullptr ? 0 : product->flops;
}

GpuInfo card_of(const GpuProbe& gpu) {
  GpuInfo card{.compute_capability = gpu.compute_capability,
               .sm_count = std::max(gpu.sm_count, 1),
               .fp64_ratio = gpu.fp64_ratio,
               .memory_bus_bits = gpu.memory_bus_bits};
  // A file without the card's attributes has only its compute capability to go by.
  const int capability = gpu.compute_capability;
  if (card.fp64_ratio == 0 && (capability == 80 || capability == 90 || capability == 100))
    card.fp64_ratio = 2;
  if (card.memory_bus_bits == 0 && capability == 103) card.memory_bus_bits = 8192;
  return card;
}

/// A `link` of 0 is none.
std::optional<RooflinePlace> place(const Rung& job, double seconds, RooflinePlace roof, double link) {
  if (roof.peak_flops <= 0 || roof.memory_bandwidth <= 0) return std::nullopt;
  roof.intensity = job.operations / job.bytes;
  roof.flops = job.operations / seconds;
  const bool by_link = link > 0 && link < roof.memory_bandwidth;
  const double fed = roof.intensity * (by_link ? link : roof.memory_bandwidth);
  roof.bound = by_link ? "link" : "memory";
  if (roof.peak_flops <= fed) roof.bound = "compute";
  return roof;
}

}  // namespace

GpuRates rates_of(const GpuProbe& gpu) {
  const GpuRates guessed = guess_rates(card_of(gpu));
  const auto either = [](double measured, double guess) { return measured > 0 ? measured : guess; };
  return {.fp16 = either(flops_of(gpu.products, ProductType::kFp16), guessed.fp16),
          .fp32 = either(flops_of(gpu.products, ProductType::kFp32), guessed.fp32),
          .fp64 = either(flops_of(gpu.products, ProductType::kFp64), guessed.fp64),
          .memory = either(gpu.memory_bandwidth, guessed.memory),
          .link = either(gpu.pageable_upload_bandwidth, guessed.link)};
}

std::optional<RooflinePlace> place_on_roofline(const Rung& job, double seconds, const CpuProbe& cpu) {
  return place(job, seconds,
               {.device = Device::cpu(),
                .type = job.cpu_type,
                .peak_flops = flops_of(cpu.products, job.cpu_type),
                .memory_bandwidth = cpu.memory_bandwidth},
               0);
}

std::optional<RooflinePlace> place_on_roofline(const Rung& job, double seconds, const GpuProbe& gpu) {
  return place(job, seconds,
               {.device = Device::gpu(gpu.index),
                .type = job.gpu_type,
                .peak_flops = flops_of(gpu.products, job.gpu_type),
                .memory_bandwidth = gpu.memory_bandwidth},
               gpu.upload_bandwidth);
}

}  // namespace headroom::tools
