// NVML's header is not in every toolkit, so its few names and numbers are given here.
#include "ceilings/sensors.hpp"

#include <dlfcn.h>

#include <array>
#include <utility>

namespace headroom::ceilings {
namespace {

constexpr int kSmClock = 1;
constexpr int kMemoryClock = 2;

constexpr unsigned long long kPowerCap = 0x4;
constexpr unsigned long long kHardwareSlowdown = 0x8;
constexpr unsigned long long kSoftwareHeat = 0x20;
constexpr unsigned long long kHardwareHeat = 0x40;
constexpr unsigned long long kPowerBrake = 0x80;

}  // namespace

void* find_in_nvml(const char* name) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  return library == nullptr ? nullptr : dlsym(library, name);
}

template <class... Arguments>
bool Sensors::call(const char* name, Arguments... arguments) const {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(find_(name));
  return function != nullptr && function(arguments...) == 0;
}

Sensors::Sensors(const std::string& pci_address, Find find)
    : find_(std::move(find)), started_(call("nvmlInit_v2")) {
  if (!started_ || !call("nvmlDeviceGetHandleByPciBusId_v2", pci_address.c_str(), &device_))
    device_ = nullptr;
}

Sensors::~Sensors() {
  if (started_) call("nvmlShutdown");
}

void Sensors::read_settings(GpuProbe& gpu) const {
  if (device_ == nullptr) return;
  unsigned value = 0;
  if (call("nvmlDeviceGetClockInfo", device_, kMemoryClock, &value)) gpu.memory_clock_mhz = value;
  if (call("nvmlDeviceGetMaxClockInfo", device_, kSmClock, &value)) gpu.max_sm_clock_mhz = value;
  if (call("nvmlDeviceGetEnforcedPowerLimit", device_, &value)) gpu.power_limit_watts = value / 1e3;
  constexpr unsigned kLongestVersion = 80;
  std::array<char, kLongestVersion + 1> driver{};
  if (call("nvmlSystemGetDriverVersion", driver.data(), kLongestVersion)) gpu.driver = driver.data();
}

void Sensors::read_load(ProbeProduct& product) const {
  if (device_ == nullptr) return;
  unsigned clock = 0;
  if (call("nvmlDeviceGetClockInfo", device_, kSmClock, &clock)) product.sm_clock_mhz = clock;
  unsigned long long reasons = 0;
  if (!call("nvmlDeviceGetCurrentClocksEventReasons", device_, &reasons) &&
      !call("nvmlDeviceGetCurrentClocksThrottleReasons", device_, &reasons)) {
    return;
  }
  if ((reasons & (kPowerCap | kPowerBrake)) != 0) product.throttling.emplace_back("power");
  if ((reasons & (kSoftwareHeat | kHardwareHeat)) != 0) product.throttling.emplace_back("heat");
  if ((reasons & kHardwareSlowdown) != 0) product.throttling.emplace_back("hardware");
}

}  // namespace headroom::ceilings
