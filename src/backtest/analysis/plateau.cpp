#include "backtest/analysis/plateau.hpp"

#include <fmt/format.h>

#include <numeric>

#include "base/quartiles.hpp"
#include "headroom/error.hpp"

namespace headroom::backtest {
namespace {

/// For each value of a parameter, how far the places of the next smaller and larger one lie.
std::vector<std::vector<std::ptrdiff_t>> steps_of(const Parameter& parameter, std::ptrdiff_t stride) {
  std::vector<std::ptrdiff_t> order(parameter.values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::ptrdiff_t i) { return parameter.values[i]; });
  std::vector<std::vector<std::ptrdiff_t>> steps(order.size());
  for (std::size_t rank = 1; rank < order.size(); ++rank) {
    const std::ptrdiff_t step = (order[rank] - order[rank - 1]) * stride;
    steps[order[rank - 1]].push_back(step);
    steps[order[rank]].push_back(-step);
  }
  return steps;
}

}  // namespace

void require_few_neighbours(const Grid& grid) {
  constexpr std::ptrdiff_t kMostVarying = 6;
  const auto varying =
      std::ranges::count_if(grid.parameters(), [](const Parameter& own) { return own.values.size() > 1; });
  if (varying > kMostVarying)
    throw InputError(
        fmt::format("{} parameters vary, and the limit for a plateau is {}", varying, kMostVarying));
  if (grid.find("plateau"))
    throw InputError("'plateau' cannot name a parameter here: it already names a column");
}

std::vector<double> plateau_values(const Grid& grid, std::span<const Metrics> rows, std::size_t metric) {
  const std::vector<Parameter>& parameters = grid.parameters();
  std::vector<std::vector<std::vector<std::ptrdiff_t>>> steps(parameters.size());
  std::ptrdiff_t places = 1;
  for (std::size_t i = parameters.size(); i-- > 0; places *= std::ssize(parameters[i].values))
    steps[i] = steps_of(parameters[i], places);
  std::vector<double> by_place(places, NAN);
  for (std::size_t row = 0; row < rows.size(); ++row) by_place[grid.place(row)] = rows[row].values()[metric];

  std::vector<double> medians(rows.size(), NAN);
  std::vector<std::size_t> near;
  std::vector<double> values;
  Choice choice = grid.choice(0);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (row > 0) grid.advance(choice, row);
    if (std::isnan(by_place[grid.place(row)])) continue;
    near.assign(1, grid.place(row));
    for (std::size_t i = 0; i < choice.size(); ++i) {
      const std::size_t known = near.size();
      for (const std::ptrdiff_t step : steps[i][choice[i]]) {
        for (std::size_t other = 0; other < known; ++other) near.push_back(near[other] + step);
      }
    }
    values.clear();
    for (const std::size_t place : near) {
      if (!std::isnan(by_place[place])) values.push_back(by_place[place]);
    }
    medians[row] = median_of(values);
  }
  return medians;
}

}  // namespace headroom::backtest
