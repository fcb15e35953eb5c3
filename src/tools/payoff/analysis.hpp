// Turns the timings at a ladder of sizes into fits, speed-ups and a verdict.
#pragma once

#include <optional>
#include <string>

#include "runtime/cost/calibration.hpp"
#include "tools/payoff/ladder.hpp"

namespace headroom::tools {

/// The GPU of a study: one that was timed, or one whose times follow from its costs.
struct GpuFacts {
  std::string name;
  std::optional<CostTerms> predicted_costs;
  double start_seconds = 0;
  bool start_measured = false;
  double fp64_rate = 0;  ///< Set only with `predicted_costs`.
};

/// The fits, the factors, the sizes and the verdict.
Payoff analyse(const Subject& subject, const Ladder& ladder, const std::optional<GpuFacts>& gpu);

std::string verdict_of(const Payoff& payoff);

/// "12.3x", and "1.23e+12" or "4096".
std::string format_factor(double factor);
std::string format_size(double size);

/// Scales each default cost to fit the timings. Costs that the ladder cannot tell apart keep their ratio.
Costs calibrated_costs(const Subject& subject, const Ladder& ladder, int threads, const Costs& defaults);

/// Stores it for this process and later ones. A failure only adds a note to `payoff`.
void store_calibration(const Calibration& calibration, Payoff& payoff);

GpuRates rates_of(const GpuProbe& gpu);

/// Nothing where the probe lacks a ceiling.
std::optional<RooflinePlace> place_on_roofline(const Rung& job, double seconds, const CpuProbe& cpu);
std::optional<RooflinePlace> place_on_roofline(const Rung& job, double seconds, const GpuProbe& gpu);

}  // namespace headroom::tools
