// The public functions: a study on this machine.
#include "headroom/payoff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attention/cost.hpp"
#include "backtest/cost.hpp"
#include "base/stopwatch.hpp"
#include "ceilings/measure.hpp"
#include "headroom/error.hpp"
#include "linear/cost.hpp"
#include "tools/payoff/study.hpp"

namespace headroom {
namespace tools {
namespace {

void require_usable(const PayoffOptions& study, bool requires_gpu) {
  if (!(study.budget > 0) || std::isinf(study.budget))
    throw InputError(fmt::format("the budget must be a positive time, not {} s", study.budget));
  if (!study.predict) return;
  if (study.predict->gpus.empty()) throw InputError("the probe to predict from has no GPU");
  if (requires_gpu) throw InputError("a GPU is either timed or predicted: leave out the device or the probe");
}

void require_on_host(Device device) {
  if (device.is_gpu())
    throw InputError("payoff times each path from host memory: move the input there first");
}

/// Reports the share of the budget that is spent, in place of the engines' own progress.
Progress by_the_clock(const Progress& progress, const Stopwatch& stopwatch, double budget_seconds) {
  if (!progress) return {};
  return [=](double /*share*/) { return progress(std::min(stopwatch.seconds() / budget_seconds, 1.0)); };
}

template <class Options>
Setting open_machine(const CostModel& model, Options options, const PayoffOptions& study) {
  const Stopwatch stopwatch;
  Setting setting{.requires_gpu = options.device.is_gpu() || options.lane,
                  .clock = [stopwatch] { return stopwatch.seconds(); }};
  require_usable(study, setting.requires_gpu);
  if (study.predict) options.device = Device::cpu();
  const Progress progress = options.progress = by_the_clock(options.progress, stopwatch, study.budget);
  const bool is_cold = !is_open(Module::kCuda);
  setting.execution = plan_execution(options, {.prefers_gpu = true, .module = model.module});
  const Device device = setting.execution.device;
  if (device.is_gpu()) setting.gpu = gpu_info(device.index);
  if (is_cold) setting.open_seconds = stopwatch.seconds();
  setting.probe_cpu = [=, threads = setting.execution.threads] {
    return ceilings::measure_cpu(threads, progress);
  };
  setting.probe_gpu = [=](ProductType type) {
    return ceilings::measure_gpu(device.index, std::array{type}, progress);
  };
  return setting;
}

}  // namespace

Payoff payoff_of_any(const AnyView& a, const AnyView& b, const SolveOptions& options,
                     const PayoffOptions& study) {
  require_on_host(a.device);
  require_on_host(b.device);
  const Setting setting = open_machine(linear::kCostModel, options, study);
  return run_study(*solve_subject(a, b, options, setting.execution), setting, study);
}

}  // namespace tools

Payoff payoff(MatrixView<const double> a, MatrixView<const double> b, const SolveOptions& options,
              const PayoffOptions& study) {
  return tools::payoff_of_any(a, b, options, study);
}

Payoff payoff(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
              const SweepOptions& options, const PayoffOptions& study) {
  const tools::Setting setting = tools::open_machine(backtest::kCostModel, options, study);
  return tools::run_study(*tools::sweep_subject(prices, strategy, params, options, setting.execution),
                          setting, study);
}

Payoff payoff(const AttendBatch& batch, const AttendOptions& options, const PayoffOptions& study) {
  tools::require_on_host(batch.device);
  const tools::Setting setting = tools::open_machine(attention::kCostModel, options, study);
  return tools::run_study(*tools::attend_subject(batch, options, setting.execution), setting, study);
}

}  // namespace headroom
