#include "studies/payoff/thinning.hpp"

#include <algorithm>
#include <cmath>

#include "core/host_device.hpp"
#include "sweep/cpu/vector_kernels.hpp"

namespace headroom::studies {
namespace {

constexpr std::size_t kRun = backtest::cpu::kWalkLanes;

/// Each run lies in the middle of its part of the values, which keeps the mean cost of a combination.
void keep_runs(std::vector<double>& values, std::size_t count) {
  const std::size_t runs = ceil_div(count, kRun);
  const std::size_t dropped = values.size() - count;
  for (std::size_t i = 0; i < count; ++i) values[i] = values[i + (2 * (i / kRun) + 1) * dropped / (2 * runs)];
  values.resize(count);
}

}  // namespace

std::vector<Parameter> thinned(std::vector<Parameter> parameters, double share) {
  // The last parameter varies fastest: only whole runs of it keep each vector within one run.
  const auto step_of = [&](const Parameter* parameter) -> double {
    return parameter == &parameters.back() ? kRun : 1;
  };
  const auto length_of = [](const Parameter* parameter) {
    return static_cast<double>(parameter->values.size());
  };

  // Those with few steps to give up go first, so that the others can make up for them.
  std::vector<Parameter*> order;
  order.reserve(parameters.size());
  for (Parameter& parameter : parameters) order.push_back(&parameter);
  std::ranges::stable_sort(order, {}, [&](const Parameter* one) { return length_of(one) / step_of(one); });
  double combinations = share;  // Still wanted, of the parameters to come.
  for (const Parameter* parameter : order) combinations *= length_of(parameter);
  for (std::size_t i = 0; i < order.size(); ++i) {
    const double length = length_of(order[i]);
    const double own_share = std::pow(share, 1.0 / static_cast<double>(order.size() - i));
    const double wanted = std::min(length * own_share, combinations);
    const double step = wanted > step_of(order[i]) / 2 ? step_of(order[i]) : 1;
    const double kept = std::clamp(step * std::round(wanted / step), 1.0, length);
    keep_runs(order[i]->values, static_cast<std::size_t>(kept));
    share *= length / kept;
    combinations /= kept;
  }
  return parameters;
}

}  // namespace headroom::studies
