// The whole probe: the ceilings, and the bits of attention's answer.
#include "headroom/probe.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attention/common/generate.hpp"
#include "base/stopwatch.hpp"
#include "ceilings/check.hpp"
#include "ceilings/measure.hpp"
#include "ceilings/types.hpp"
#include "headroom/error.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom {
namespace {

// A GPU takes about three times as long as the CPU.
constexpr double kGpuWeight = 3;

// A GPU that was asked for by name is refused; the others only get a note.
std::vector<int> choose_gpus(Device asked, std::vector<std::string>& notes) {
  if (asked == Device::cpu()) return {};
  if (asked.is_gpu()) return {gpu_queue(asked.index).device};
  std::vector<int> usable;
  for (int device = 0; device < std::max(gpu_count(), 1); ++device) {
    try {
      gpu_info(device);
      usable.push_back(device);
    } catch (const MachineError& error) {
      notes.emplace_back(error.what());
    }
  }
  return usable;
}

std::vector<ProductType> choose_types(const std::vector<ProductType>& asked) {
  std::vector<ProductType> types(ceilings::kProductTypes.begin(), ceilings::kProductTypes.end());
  std::erase_if(types,
                [&](ProductType type) { return !asked.empty() && std::ranges::count(asked, type) == 0; });
  return types;
}

Progress part_of(const Progress& whole, double start, double share) {
  if (!whole) return {};
  return [=](double finished) { return whole(start + share * finished); };
}

// Returns false for a wrong answer. A change to this batch changes every saved digest's meaning.
bool add_attention_digest(GpuProbe& gpu) {
  try {
    const attention::RandomBatch random({.seqlens_q = {1000, 37, 512, 259}, .heads = 8});
    const attention::OutputBuffer answer(random.batch());
    const AttendResult result = attend(random.batch(), answer.output(),
                                       {.causal = true, .check = true, .device = Device::gpu(gpu.index)});
    gpu.attention_digest = ceilings::format_digest(ceilings::digest_of(answer.out()) +
                                                   ceilings::digest_of(std::as_bytes(answer.lse())));
    if (result.check.value().passed) return true;
    gpu.failures.push_back(fmt::format("attention: {}", ceilings::kWrongAnswer));
    return false;
  } catch (const MachineError& error) {
    gpu.failures.push_back(fmt::format("attention: {}", error.what()));
    return true;
  }
}

bool all_passed(const std::vector<ProbeProduct>& products) {
  return std::ranges::all_of(products, &ProbeProduct::passed);
}

}  // namespace

Probe probe(const ProbeOptions& options) {
  const Stopwatch stopwatch;
  Probe result{.version = std::string(version())};
  const std::vector<int> devices = choose_gpus(options.device, result.notes);
  const double cpu_share = 1 / (1 + kGpuWeight * static_cast<double>(devices.size()));
  result.cpu = ceilings::measure_cpu(options.threads, part_of(options.progress, 0, cpu_share));
  result.cpu.blas = linear::describe_blas();
  result.passed = all_passed(result.cpu.products);
  for (const int device : devices) {
    const double start = cpu_share * (1 + kGpuWeight * static_cast<double>(result.gpus.size()));
    GpuProbe& gpu = result.gpus.emplace_back(ceilings::measure_gpu(
        device, choose_types(options.types), part_of(options.progress, start, kGpuWeight * cpu_share)));
    const bool attended = add_attention_digest(gpu);
    result.passed = result.passed && attended && all_passed(gpu.products);
  }
  result.seconds = stopwatch.seconds();
  return result;
}

}  // namespace headroom
