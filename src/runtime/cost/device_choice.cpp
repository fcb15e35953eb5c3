#include "runtime/cost/device_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/units.hpp"
#include "headroom/error.hpp"

namespace headroom {
namespace {

// A smaller gain is within the model's error, and not worth waking a GPU for.
constexpr double kLeastGainSeconds = 2e-4;
// No GPU starts in this time, even where the defaults flatter the CPU several times over.
constexpr double kTooShortForAStart = 0.02;

std::array<std::atomic<bool>, 2> started_modules;

std::atomic<bool>& started(Module module) { return started_modules.at(static_cast<std::size_t>(module)); }

class ThisMachine final : public Machine {
 public:
  [[nodiscard]] bool has_started(Module module) const override { return started(module); }

  [[nodiscard]] const GpuInfo& open_gpu(Module module) const override {
    const GpuInfo& gpu = gpu_info(0);
    open_module(module);
    return gpu;
  }

  [[nodiscard]] std::size_t available_bytes() const override { return gpu_runtime().available_bytes(0); }

  [[nodiscard]] std::optional<Calibration> calibration(std::string_view engine, int threads) const override {
    return cached_calibration(engine, threads);
  }
};

double start_to_pay(Module module, const Costs& costs, const Machine& machine) {
  if (machine.has_started(module)) return 0;
  // The context is about half of a solve's start, and cuBLAS the rest.
  return machine.has_started(Module::kCuda) ? costs.start_seconds / 2 : costs.start_seconds;
}

bool gpu_pays(const Forecast& times) {
  return times.gpu_seconds + times.start_seconds + kLeastGainSeconds < times.cpu_seconds;
}

std::string in_words(const Forecast& times) {
  return fmt::format("expected {} on the CPU, and {} on a GPU{} ({})", format_seconds(times.cpu_seconds),
                     format_seconds(times.gpu_seconds),
                     times.start_seconds > 0
                         ? fmt::format(" after {} to start it", format_seconds(times.start_seconds))
                         : "",
                     times.is_calibrated ? "calibrated" : "not calibrated");
}

Choice choose_beside(const GpuInfo& gpu, const Work& work, int threads, const Machine& machine) {
  const auto too_large = [&](double bytes, std::string_view which) {
    return Choice{.reason = fmt::format("the job needs {}, and the GPU has {}{}",
                                        format_bytes(work.gpu_bytes), format_bytes(bytes), which)};
  };
  const auto total = static_cast<double>(gpu.memory_bytes);
  if (work.gpu_bytes > total) return too_large(total, "");
  const Forecast times = forecast(work, threads, machine, &gpu);
  if (!gpu_pays(times)) return {.reason = in_words(times)};
  // Asked last, since it starts a context.
  if (work.gpu_bytes > 0) {
    const auto available = static_cast<double>(machine.available_bytes());
    if (work.gpu_bytes > available) return too_large(available, " free");
  }
  return {.device = Device::gpu(), .reason = in_words(times)};
}

}  // namespace

const Machine& this_machine() {
  static const auto* const machine = new ThisMachine();
  return supposed_machine() == nullptr ? *machine : *supposed_machine();
}

const Machine*& supposed_machine() {
  thread_local const Machine* machine = nullptr;
  return machine;
}

GpuQueue Machine::start(Module module, int device, Stream stream) const {
  const GpuQueue queue = gpu_queue(device, stream);
  for (const Module part : {Module::kCuda, module}) {
    if (!started(part)) started(part) = true;
  }
  return queue;
}

Forecast forecast(const Work& work, int threads, const Machine& machine, const GpuInfo* gpu) {
  const std::optional<Calibration> calibration = machine.calibration(work.model->engine, threads);
  const bool is_calibrated = calibration && (gpu == nullptr || gpu->name == calibration->gpu);
  const GpuRates rates = gpu == nullptr ? GpuRates{} : guess_rates(*gpu);
  const Costs costs = is_calibrated ? calibration->costs : default_costs(*work.model, threads, rates);
  return {.cpu_seconds = seconds_of(costs.cpu, cpu_terms(work, threads)),
          .gpu_seconds = gpu_seconds(work, costs.gpu, rates.fp64),
          .start_seconds = start_to_pay(work.model->module, costs, machine),
          .is_calibrated = is_calibrated};
}

Choice choose_device(const Work& work, int threads, const Machine& machine) {
  const double rough_seconds =
      work.model == nullptr ? 0
                            : seconds_of(default_costs(*work.model, threads).cpu, cpu_terms(work, threads));
  if (rough_seconds < kLeastGainSeconds) return {.reason = "the job is too small for a GPU"};
  const Module module = work.model->module;
  if (!machine.has_started(module)) {
    if (rough_seconds < kTooShortForAStart) return {.reason = "the job is over before a GPU could start"};
    const Forecast unopened = forecast(work, threads, machine, nullptr);
    if (!gpu_pays(unopened)) return {.reason = in_words(unopened)};
  }
  try {
    return choose_beside(machine.open_gpu(module), work, threads, machine);
  } catch (const MachineError& error) {
    return {.reason = error.what()};
  }
}

}  // namespace headroom
