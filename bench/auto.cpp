// The automatic choice against both devices, from host memory. Cases: solve, sweep, line (a sweep along one
// parameter), single (one short sequence) and attend.
// Without a GPU it shows the CPU's times beside the model's.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attention/common/generate.hpp"
#include "backtest/market/generate.hpp"
#include "base/quartiles.hpp"
#include "base/units.hpp"
#include "benchmark.hpp"
#include "runtime/cost/device_choice.hpp"
#include "tools/payoff/analysis.hpp"

namespace headroom::bench {
namespace {

using tools::Path;

// A case ends at the first size that takes the CPU longer.
constexpr double kLongestCpuSeconds = 0.2;

/// This machine, with CUDA started or not as one likes.
class Supposed final : public Machine {
 public:
  explicit Supposed(bool is_warm) : is_warm_(is_warm) {}

  [[nodiscard]] bool has_started(Module /*module*/) const override { return is_warm_; }
  [[nodiscard]] const GpuInfo& open_gpu(Module module) const override {
    return this_machine().open_gpu(module);
  }
  [[nodiscard]] std::size_t available_bytes() const override { return this_machine().available_bytes(); }
  [[nodiscard]] std::optional<Calibration> calibration(std::string_view engine, int threads) const override {
    return this_machine().calibration(engine, threads);
  }

 private:
  bool is_warm_;
};

class Trial {
 public:
  Trial(const Settings& settings, const Record& record)
      : settings_(settings),
        record_(record),
        execution_(plan_execution(Request{.device = settings.device}, {})) {}

  [[nodiscard]] const Execution& execution() const { return execution_; }

  void run(const std::string& name, tools::Subject& subject) const {
    for (const double size : subject.outline().sizes) {
      subject.prepare(size);
      const Row row = compare(subject, subject.rung(size).work,
                              fmt::format("auto {} {}", name, tools::format_size(size)));
      record_(row);
      if (row.figures.at("measured").front() > kLongestCpuSeconds) return;
    }
  }

 private:
  [[nodiscard]] double median_on(Path path, tools::Subject& subject, bool& passed) const {
    subject.time(path);
    std::vector<double> seconds(settings_.runs);
    for (double& run : seconds) run = subject.time(path);
    passed = subject.check(path) && passed;
    return median_of(seconds);
  }

  [[nodiscard]] Row compare(tools::Subject& subject, const Work& work, std::string problem) const {
    const int threads = execution_.threads;
    const bool has_gpu = execution_.device.is_gpu();
    bool passed = true;
    const double cpu = median_on(Path::kCpu, subject, passed);
    const double gpu = has_gpu ? median_on(Path::kGpu, subject, passed) : HUGE_VAL;
    const Forecast model =
        forecast(work, threads, Supposed(true), has_gpu ? &gpu_info(execution_.device.index) : nullptr);
    const bool takes_gpu = has_gpu && choose_device(work, threads, Supposed(true)).device.is_gpu();
    const double seconds = takes_gpu ? gpu : cpu;
    const double best = std::min(cpu, gpu);
    const bool is_close = seconds <= std::max(1.15 * best, best + 1e-3);
    return {
        .problem = std::move(problem),
        .method = takes_gpu ? "headroom: gpu" : "headroom: cpu",
        .seconds = seconds,
        .passed = passed && is_close,
        .detail = fmt::format("cpu {} (model {}), gpu {} (model {}){}{}; from cold: {}", format_seconds(cpu),
                              format_seconds(model.cpu_seconds), has_gpu ? format_seconds(gpu) : "none",
                              format_seconds(model.gpu_seconds), model.is_calibrated ? ", calibrated" : "",
                              is_close ? "" : ", THE SLOWER DEVICE",
                              to_string(choose_device(work, threads, Supposed(false)).device)),
        .figures = {{"measured", {cpu, gpu}},
                    {"model", {model.cpu_seconds, model.gpu_seconds}},
                    {"terms", {work.terms.begin(), work.terms.end()}},
                    {"tasks", {work.tasks}}}};
  }

  const Settings& settings_;
  const Record& record_;
  Execution execution_;
};

void run(const Settings& settings, const Record& record) {
  const Trial trial(settings, record);
  const Execution& execution = trial.execution();
  if (settings.wants("solve")) trial.run("solve", *tools::solve_subject({}, {}, {}, execution));
  if (settings.wants("sweep")) trial.run("sweep", *tools::sweep_subject({}, {}, {}, {}, execution));
  if (settings.wants("line")) {
    const Prices prices = backtest::random_walk(20'000, 42);
    trial.run("line", *tools::sweep_subject(prices, Strategy::named("hma-hma3"), {Parameter::parse("n=6:68")},
                                            {}, execution));
  }
  if (settings.wants("single")) {
    const attention::RandomBatch sequence({.seqlens_q = {512}, .heads = 8});
    trial.run("single", *tools::attend_subject(sequence.batch(), {.causal = true}, execution));
  }
  if (settings.wants("attend")) trial.run("attend", *tools::attend_subject({}, {.causal = true}, execution));
}

const Benchmark kOnCpu("auto", Device::Kind::kCpu, run);
const Benchmark kOnGpu("auto", Device::Kind::kGpu, run);

}  // namespace
}  // namespace headroom::bench
