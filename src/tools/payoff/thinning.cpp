#include "tools/payoff/thinning.hpp"

#include <algorithm>
#include <cmath>

#include "backtest/accounts/cpu/vector_walk.hpp"
#include "base/host_device.hpp"

namespace headroom::tools {
namespace {

/// Along a single parameter the slowest run sets the time, and runs from the middle would leave it out.
std::size_t run_length(const std::vector<Parameter>& parameters) {
  const auto varies = [](const Parameter& parameter) { return parameter.values.size() > 1; };
  return std::ranges::count_if(parameters, varies) > 1 ? backtest::cpu::kWalkSimdLanes : 1;
}

/// Each run lies in the middle of its part of the values, which keeps the mean cost of a combination.
void keep_runs(std::vector<double>& values, std::size_t count, std::size_t run) {
  const std::size_t runs = ceil_div(count, run);
  const std::size_t dropped = values.size() - count;
  for (std::size_t i = 0; i < count; ++i) values[i] = values[i + (2 * (i / run) + 1) * dropped / (2 * runs)];
  values.resize(count);
}

}  // namespace

std::vector<Parameter> thinned(std::vector<Parameter> parameters, double share) {
  const std::size_t run = run_length(parameters);
  // The last parameter varies fastest: only whole runs of it keep each vector within one run.
  const auto step_of = [&](const Parameter* parameter) {
    return parameter == &parameters.back() ? static_cast<double>(run) : 1;
  };
  const auto length_of = [](const Parameter* parameter) {
    return static_cast<double>(parameter->values.size());
  };

  // Parameters with few values to give up are thinned first, so that the others can make up for them.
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
    keep_runs(order[i]->values, static_cast<std::size_t>(kept), run);
    share *= length / kept;
    combinations /= kept;
  }
  return parameters;
}

}  // namespace headroom::tools
