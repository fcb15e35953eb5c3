#include "tools/payoff/study.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tools/payoff/analysis.hpp"

namespace headroom::tools {
namespace {

constexpr double kCpuCeilingSeconds = 1;
constexpr double kGpuCeilingSeconds = 2.2;
constexpr double kWorstMedianToCalibrate = 0.2;
constexpr double kLeastBudgetForCeilings = 5;
constexpr std::ptrdiff_t kLeastSizesToCalibrate = 5;

class Study {
 public:
  Study(Subject& subject, const Setting& setting, const PayoffOptions& options)
      : subject_(subject), setting_(setting), options_(options), outline_(subject.outline()) {}

  Payoff run() && {
    ladder_ = climb(subject_, ladder_options());
    payoff_ = analyse(subject_, ladder_, gpu_facts());
    payoff_.device = timed_a_gpu() ? setting_.execution.device : Device::cpu();
    payoff_.threads = setting_.execution.threads;
    if (may_calibrate()) calibrate();
    if (has_time_for_ceilings()) {
      add_roofline();
    } else {
      payoff_.notes.push_back(fmt::format("the roofline needs a budget of {} s", kLeastBudgetForCeilings));
    }
    payoff_.seconds = setting_.clock();
    return std::move(payoff_);
  }

 private:
  [[nodiscard]] bool has_time_for_ceilings() const { return options_.budget >= kLeastBudgetForCeilings; }
  [[nodiscard]] bool timed_a_gpu() const { return ladder_.reach(Path::kGpu) > 0; }

  [[nodiscard]] LadderOptions ladder_options() const {
    const bool has_gpu = setting_.execution.device.is_gpu();
    LadderOptions options{.budget_seconds = options_.budget, .clock = setting_.clock};
    if (has_gpu) options.gpu = setting_.requires_gpu ? GpuUse::kRequired : GpuUse::kIfItCan;
    if (has_time_for_ceilings())
      options.budget_seconds -= kCpuCeilingSeconds + (has_gpu ? kGpuCeilingSeconds : 0);
    return options;
  }

  [[nodiscard]] Costs defaults(const GpuRates& rates) const {
    return default_costs(*outline_.model, setting_.execution.threads, rates);
  }

  [[nodiscard]] std::optional<GpuFacts> gpu_facts() const {
    if (options_.predict) {
      const GpuProbe& gpu = options_.predict->gpus.front();
      const GpuRates rates = rates_of(gpu);
      const Costs costs = defaults(rates);
      return GpuFacts{.name = gpu.name,
                      .predicted_costs = costs.gpu,
                      .start_seconds = costs.start_seconds,
                      .fp64_rate = rates.fp64};
    }
    if (!timed_a_gpu()) return std::nullopt;
    if (setting_.open_seconds) {
      return GpuFacts{.name = setting_.gpu.name,
                      .start_seconds = *setting_.open_seconds + ladder_.warm_up_seconds,
                      .start_measured = true};
    }
    const auto earlier = cached_calibration(outline_.model->engine, setting_.execution.threads);
    return GpuFacts{.name = setting_.gpu.name,
                    .start_seconds = (earlier ? earlier->costs : defaults({})).start_seconds};
  }

  // The automatic choice is between the CPU and the whole of the first GPU.
  [[nodiscard]] bool may_calibrate() const {
    const auto both_ran = [](const PayoffPoint& point) { return point.cpu.runs > 0 && point.gpu.runs > 0; };
    return outline_.is_standard && payoff_.passed && payoff_.device == Device::gpu(0) &&
           setting_.execution.queue.sm_count == setting_.gpu.sm_count &&
           std::ranges::count_if(ladder_.points, both_ran) >= kLeastSizesToCalibrate;
  }

  void calibrate() {
    if (std::max(payoff_.cpu_fit.median_error, payoff_.gpu->fit.median_error) > kWorstMedianToCalibrate) {
      payoff_.notes.emplace_back("the calibration was not stored: the timings are too erratic");
      return;
    }
    Costs costs = calibrated_costs(subject_, ladder_, payoff_.threads, defaults(guess_rates(setting_.gpu)));
    costs.start_seconds = payoff_.gpu->start_seconds;
    store_calibration({calibration_key(outline_.model->engine, payoff_.threads), setting_.gpu.name, costs},
                      payoff_);
  }

  void add_roofline() {
    const Rung job = subject_.rung(payoff_.size);
    const PayoffPoint& times = *std::ranges::find(payoff_.points, payoff_.size, &PayoffPoint::size);
    const auto add = [&](const char* device, std::optional<RooflinePlace> place) {
      if (place) return payoff_.roofline.push_back(*std::move(place));
      payoff_.notes.push_back(
          fmt::format("the {}'s ceilings are not known, so it is not on the roofline", device));
    };
    add("CPU", place_on_roofline(job, times.cpu.seconds, setting_.probe_cpu()));
    if (!payoff_.gpu) return;
    add("GPU", place_on_roofline(
                   job, times.gpu.seconds,
                   options_.predict ? options_.predict->gpus.front() : setting_.probe_gpu(job.gpu_type)));
  }

  Subject& subject_;
  const Setting& setting_;
  const PayoffOptions& options_;
  Outline outline_;
  Ladder ladder_;
  Payoff payoff_;
};

}  // namespace

Payoff run_study(Subject& subject, const Setting& setting, const PayoffOptions& options) {
  return Study(subject, setting, options).run();
}

}  // namespace headroom::tools
