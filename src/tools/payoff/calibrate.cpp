#include <fmt/format.h>

#include <algorithm>

#include "base/quartiles.hpp"
#include "headroom/error.hpp"
#include "io/bytes/output_file.hpp"
#include "runtime/cost/cost_model.hpp"
#include "tools/payoff/analysis.hpp"
#include "tools/payoff/fit.hpp"

namespace headroom::tools {
namespace {

// Leaving the defaults' proportions by a factor of two weighs as an error of this size at one point.
constexpr double kPull = 0.05;
constexpr double kLeastScale = 0.1;

/// The samples' amounts are seconds at the default costs, so the fit finds a scale for each cost.
CostTerms scaled_to(CostTerms costs, std::vector<Sample> samples) {
  std::vector<double> ratios;
  for (Sample& sample : samples) {
    ratios.push_back(sample.seconds / weighted_sum(costs, sample.amounts));
    for (std::size_t term = 0; term < costs.size(); ++term) sample.amounts[term] *= costs[term];
  }
  const double common = median_of(ratios);
  for (std::size_t term = 0; term < costs.size(); ++term) {
    Sample& pull = samples.emplace_back(
        Sample{.amounts = std::vector<double>(costs.size()), .seconds = common, .weight = kPull});
    pull.amounts[term] = 1;
  }
  const std::vector<double> scales = fit_non_negative(samples);
  for (std::size_t term = 0; term < costs.size(); ++term)
    costs[term] *= std::max(scales[term], kLeastScale * common);
  return costs;
}

}  // namespace

Costs calibrated_costs(const Subject& subject, const Ladder& ladder, int threads, const Costs& defaults) {
  std::vector<Sample> cpu;
  std::vector<Sample> gpu;
  for (const PayoffPoint& point : ladder.points) {
    const Work work = subject.rung(point.size).work;
    const CostTerms shared = cpu_terms(work, threads);
    const CostTerms raised = work.model->gpu_terms(work);
    if (point.cpu.runs > 0) cpu.push_back({{shared.begin(), shared.end()}, point.cpu.seconds});
    if (point.gpu.runs > 0) gpu.push_back({{raised.begin(), raised.end()}, point.gpu.seconds});
  }
  return {scaled_to(defaults.cpu, std::move(cpu)), scaled_to(defaults.gpu, std::move(gpu)),
          defaults.start_seconds};
}

void store_calibration(const Calibration& calibration, Payoff& payoff) {
  const std::filesystem::path path = calibration_path(calibration.key);
  try {
    if (path.empty()) throw InputError("neither HEADROOM_CACHE_DIR nor HOME is set");
    std::error_code reported_below;
    std::filesystem::create_directories(path.parent_path(), reported_below);
    io::OutputFile file(path);
    file.write(calibration_text(calibration));
    file.commit();
    forget_calibrations();
    payoff.calibration = path;
  } catch (const std::exception& error) {
    payoff.notes.push_back(fmt::format("the calibration was not stored: {}", error.what()));
  }
}

}  // namespace headroom::tools
