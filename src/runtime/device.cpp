#include "headroom/device.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>

#include "headroom/error.hpp"
#include "runtime/gpu_runtime.hpp"
#include "runtime/lanes/lane_driver.hpp"

namespace headroom {
namespace {

constexpr int kOldestComputeCapability = 80;

const std::vector<GpuInfo>& visible_gpus() {
  try {
    return gpu_runtime().devices();
  } catch (const MachineError& error) {
    throw MachineError(fmt::format("no GPU is available: {}", error.what()));
  }
}

}  // namespace

Device Device::parse(std::string_view text) {
  if (text == "auto") return {};
  if (text == "cpu") return cpu();
  if (text == "gpu") return gpu();
  if (constexpr std::string_view kPrefix = "gpu:"; text.starts_with(kPrefix)) {
    int number = -1;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + kPrefix.size(), last, number);
    if (error == std::errc{} && end == last && number >= 0) return gpu(number);
  }
  throw InputError(fmt::format("unknown device '{}': use auto, cpu, gpu or gpu:N", text));
}

std::string to_string(Device device) {
  if (device.is_gpu()) return fmt::format("gpu:{}", device.index);
  return device == Device::cpu() ? "cpu" : "auto";
}

const GpuInfo& gpu_info(int device) {
  const auto& gpus = visible_gpus();
  if (device < 0 || device >= std::ssize(gpus)) {
    throw MachineError(
        fmt::format("there is no gpu:{}: this machine has {}, numbered from 0", device, gpus.size()));
  }
  const GpuInfo& gpu = gpus[device];
  if (gpu.compute_capability < kOldestComputeCapability) {
    throw MachineError(
        fmt::format("gpu:{} ({}) has compute capability {:.1f}, and Headroom needs 8.0 or newer", device,
                    gpu.name, gpu.compute_capability / 10.0));
  }
  return gpu;
}

bool allows_hopper_kernels(int device) {
  const char* portable = std::getenv("HEADROOM_PORTABLE_KERNELS");
  return gpu_info(device).compute_capability == 90 &&
         (portable == nullptr || std::string_view(portable) != "1");
}

GpuQueue gpu_queue(int device, Stream stream) {
  return {
      .device = device, .stream = stream, .sm_count = sms_behind(stream).value_or(gpu_info(device).sm_count)};
}

int gpu_count() {
  try {
    return static_cast<int>(gpu_runtime().devices().size());
  } catch (const MachineError&) {
    return 0;
  }
}

void release_gpu_memory() {
  if (is_open(Module::kCuda) && gpu_count() > 0) gpu_runtime().release_unused();
}

}  // namespace headroom
