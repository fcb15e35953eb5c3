#pragma once

#include <algorithm>
#include <vector>

namespace headroom {

struct Quartiles {
  double low = 0;
  double median = 0;
  double high = 0;
};

/// All 0 without samples.
inline Quartiles quartiles_of(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::ranges::sort(samples);
  const std::size_t last = samples.size() - 1;
  const std::size_t quarter = samples.size() / 4;
  return {.low = samples[quarter],
          .median = (samples[last / 2] + samples[(last + 1) / 2]) / 2,
          .high = samples[last - quarter]};
}

inline double median_of(std::vector<double> samples) { return quartiles_of(std::move(samples)).median; }

}  // namespace headroom
