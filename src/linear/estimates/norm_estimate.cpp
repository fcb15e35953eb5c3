#include "linear/estimates/norm_estimate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace headroom::linear {
namespace {

constexpr int kMostRows = 4;

double sum_of_magnitudes(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += std::abs(value);
  return std::isnan(sum) ? std::numeric_limits<double>::infinity() : sum;
}

// Higham's extra test vector, for matrices whose rows cancel against the vectors of the search.
std::vector<double> alternating_ramp(Index n) {
  std::vector<double> ramp(n);
  for (Index i = 0; i < n; ++i)
    ramp[i] = (i % 2 == 0 ? 1 : -1) * (1 + static_cast<double>(i) / static_cast<double>(n));
  return ramp;
}

}  // namespace

double estimate_norm(Index n, const Operator& times) {
  std::vector<double> row = times(Side::kTransposed, std::vector(n, 1 / static_cast<double>(n)));
  double estimate = sum_of_magnitudes(row);
  // Each round moves to the row that responds most to the signs of the last one.
  for (Index round = 0, current = -1; round < kMostRows && std::isfinite(estimate); ++round) {
    std::ranges::transform(row, row.begin(), [](double entry) { return std::copysign(1.0, entry); });
    const auto response = times(Side::kPlain, std::move(row));
    const Index best = std::ranges::max_element(response, {}, [](double entry) { return std::abs(entry); }) -
                       response.begin();
    if (current >= 0 && std::abs(response[best]) <= std::abs(response[current])) break;
    current = best;
    row.assign(n, 0);
    row[current] = 1;
    row = times(Side::kTransposed, std::move(row));
    estimate = std::max(estimate, sum_of_magnitudes(row));
  }
  const auto ramp = alternating_ramp(n);
  return std::max(estimate, sum_of_magnitudes(times(Side::kTransposed, ramp)) / sum_of_magnitudes(ramp));
}

}  // namespace headroom::linear
