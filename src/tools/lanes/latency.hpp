#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

namespace headroom::tools {

/// Where a distribution is sampled, in thousandths: evenly, and then ever closer to its end.
inline constexpr std::array kPermilles{0,   100, 200, 300, 400, 500, 600, 700, 800, 850, 900,
                                       930, 950, 970, 980, 990, 993, 995, 997, 998, 999};

/// In seconds.
struct Latency {
  double median = 0;
  double p99 = 0;
  double worst = 0;
  std::array<double, kPermilles.size()> percentiles{};
};

/// Percentiles go by nearest rank, so each figure is one of the samples.
Latency summarize(std::vector<double> samples);

/// The first of the ascending sizes that is enough, if any, given that larger ones then are too. The search
/// starts small, where the answer usually is.
std::optional<int> smallest_enough(const std::vector<int>& sizes, const std::function<bool(int)>& is_enough);

}  // namespace headroom::tools
