// One GPU's probe, as steps that fail one by one.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>

#include "ceilings/gpu_products.hpp"
#include "ceilings/kernels.hpp"
#include "ceilings/measure.hpp"
#include "ceilings/rate_cap.hpp"
#include "headroom/error.hpp"
#include "runtime/execution.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::ceilings {
namespace {

// The memory copy comes first, and its longer warm-up wakes an idle card.
constexpr Pace kMemoryPace{.warm_seconds = 0.1, .sample_seconds = 0.01};
constexpr Pace kQuickPace{.warm_seconds = 0.01, .sample_seconds = 0.005};
constexpr std::size_t kCopyBytes = std::size_t{1} << 30U;
constexpr std::size_t kLinkBytes = std::size_t{128} << 20U;
constexpr int kIssueRounds = 9;

double copy_rate(const GpuQueue& queue, Pace pace, void* to, const void* from, std::size_t bytes) {
  const Timing timing = time_launches(queue, pace, [&] { gpu_runtime().copy(queue, to, from, bytes); });
  return static_cast<double>(bytes) / timing.seconds.median;
}

double measure_memory(const GpuQueue& queue) {
  const std::size_t bytes =
      std::min(kCopyBytes, std::bit_floor(gpu_runtime().available_bytes(queue.device) / 4));
  const DeviceBuffer<std::byte> memory(queue, 2 * bytes);
  from_module<Meters>().fill_random(queue, Format::kFp32, memory.data(), bytes / sizeof(float), 1);
  return 2 * copy_rate(queue, kMemoryPace, memory.data() + bytes, memory.data(), bytes);
}

void measure_link(const GpuQueue& queue, GpuProbe& gpu) {
  const DeviceBuffer<std::byte> resident(queue, kLinkBytes);
  const HostBuffer<std::byte> pageable(kLinkBytes, "the probe's upload");
  std::memset(pageable.data(), 1, kLinkBytes);
  gpu.pageable_upload_bandwidth = copy_rate(queue, kQuickPace, resident.data(), pageable.data(), kLinkBytes);
  const std::shared_ptr<void> pinned = from_module<Meters>().allocate_pinned(queue.device, kLinkBytes);
  gpu.download_bandwidth = copy_rate(queue, kQuickPace, pinned.get(), resident.data(), kLinkBytes);
  gpu.upload_bandwidth = copy_rate(queue, kQuickPace, resident.data(), pinned.get(), kLinkBytes);
}

double measure_launch(const GpuQueue& queue) {
  const auto launch_and_wait = [&](int repeats) {
    for (int i = 0; i < repeats; ++i) {
      from_module<Meters>().launch_nothing(queue);
      gpu_runtime().synchronize(queue);
    }
  };
  return time_steadily(kQuickPace, launch_and_wait).seconds.median;
}

}  // namespace

std::string pci_address(int device) {
  std::string address = from_module<Meters>().pci_address(device);
  for (char& letter : address) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return address;
}

IssueRates measure_issue_rates(int device) {
  const GpuQueue queue = gpu_queue(device);
  const DeviceBuffer<float> by_sm(queue, queue.sm_count);
  // The loops take turns, so that another program's work falls on all alike.
  std::array<std::vector<double>, 4> rounds;
  for (int round = 0; round < kIssueRounds; ++round) {
    for (std::size_t i = 0; i < rounds.size(); ++i) {
      from_module<IssueLoops>().launch(queue, static_cast<Instruction>(i), by_sm.data());
      const std::vector<float> rates = by_sm.download();
      rounds.at(i).push_back(summarize({rates.begin(), rates.end()}).median);
    }
  }
  IssueRates rates;
  const auto rate_of = [&](Instruction instruction) {
    const Summary summary = summarize(rounds.at(static_cast<std::size_t>(instruction)));
    rates.spread = std::max(rates.spread, summary.spread);
    return summary.median;
  };
  rates.fp16_into_fp16 = rate_of(Instruction::kFp16IntoFp16);
  rates.fp16_into_fp32 = rate_of(Instruction::kFp16IntoFp32);
  rates.bf16_into_fp32 = rate_of(Instruction::kBf16IntoFp32);
  rates.tf32_into_fp32 = rate_of(Instruction::kTf32IntoFp32);
  return rates;
}

GpuProbe measure_gpu(int device, std::span<const ProductType> types, const Progress& progress) {
  const Execution execution{.device = Device::gpu(device), .queue = gpu_queue(device), .progress = progress};
  const GpuQueue& queue = execution.queue;
  const GpuInfo& info = gpu_info(device);
  GpuProbe gpu{.index = device,
               .name = info.name,
               .compute_capability = info.compute_capability,
               .sm_count = info.sm_count,
               .memory_bytes = static_cast<double>(info.memory_bytes),
               .fp64_ratio = info.fp64_ratio,
               .memory_bus_bits = info.memory_bus_bits};
  double finished_steps = 0;
  const auto step = [&](std::string_view name, const auto& work) {
    constexpr std::size_t kOtherSteps = 6;
    execution.report(finished_steps++ / static_cast<double>(kOtherSteps + types.size()));
    try {
      work();
    } catch (const MachineError& error) {
      gpu.failures.push_back(fmt::format("{}: {}", name, error.what()));
    }
  };
  step("PCI address", [&] { gpu.pci_address = pci_address(device); });
  const Sensors sensors(gpu.pci_address);
  step("memory", [&] { gpu.memory_bandwidth = measure_memory(queue); });
  sensors.read_settings(gpu);
  step("host link", [&] { measure_link(queue, gpu); });
  step("launch", [&] { gpu.launch_seconds = measure_launch(queue); });
  step("issue rates", [&] { gpu.issue_rates = measure_issue_rates(device); });
  gpu.rate_cap = judge_rate_cap(gpu.issue_rates);
  for (const ProductType type : types) {
    ProbeProduct& product =
        gpu.products.emplace_back(ProbeProduct{.type = type, .reason = "it could not run"});
    step(to_string(type), [&] {
      product = measure_product(queue, type, product_order(info, type, gpu_runtime().available_bytes(device)),
                                sensors);
    });
  }
  const auto plain = std::ranges::find(gpu.products, ProductType::kBf16, &ProbeProduct::type);
  if (plain != gpu.products.end() && plain->flops > 0)
    step("full rate", [&] { measure_full_rate(queue, plain->order, gpu); });
  return gpu;
}

}  // namespace headroom::ceilings
