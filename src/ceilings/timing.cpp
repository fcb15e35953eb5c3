#include "ceilings/timing.hpp"

#include <algorithm>
#include <cmath>

#include "base/quartiles.hpp"
#include "base/stopwatch.hpp"

namespace headroom::ceilings {
namespace {

constexpr int kSamples = 5;
constexpr double kMostRepeats = 10'000;

}  // namespace

Summary summarize(std::vector<double> samples) {
  const auto [low, median, high] = quartiles_of(std::move(samples));
  return {median, median > 0 ? (high - low) / median : 0};
}

Timing time_steadily(Pace pace, const std::function<void(int repeats)>& run) {
  int repeats = 1;
  const auto sample = [&] {
    const Stopwatch stopwatch;
    run(repeats);
    return stopwatch.seconds() / repeats;
  };
  run(1);  // Loads kernels and touches pages.
  const Stopwatch warming;
  do {
    repeats = static_cast<int>(std::clamp(std::round(pace.sample_seconds / sample()), 1.0, kMostRepeats));
  } while (warming.seconds() < pace.warm_seconds);
  std::vector<double> samples(kSamples);
  std::ranges::generate(samples, sample);
  return {summarize(samples), repeats};
}

}  // namespace headroom::ceilings
