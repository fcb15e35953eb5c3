#include "tools/lanes/latency.hpp"

#include <algorithm>

#include "base/host_device.hpp"

namespace headroom::tools {

Latency summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto at = [&](std::size_t permille) {
    return samples.at(std::max<std::size_t>(ceil_div(samples.size() * permille, 1000), 1) - 1);
  };
  Latency latency{.median = at(500), .p99 = at(990), .worst = at(1000)};
  std::ranges::transform(kPermilles, latency.percentiles.begin(), at);
  return latency;
}

std::optional<int> smallest_enough(const std::vector<int>& sizes, const std::function<bool(int)>& is_enough) {
  for (std::size_t first = 0; first < sizes.size();) {
    const std::size_t last = std::min(2 * first, sizes.size() - 1);
    if (is_enough(sizes[last]))
      return *std::partition_point(&sizes[first], &sizes[last], std::not_fn(is_enough));
    first = last + 1;
  }
  return std::nullopt;
}

}  // namespace headroom::tools
