#include "sweep/sweep_rows.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace headroom::cli {
namespace {

Json parameter_json(double value) {
  constexpr double kExactIntegers = 0x1p53;
  const bool whole = value == std::floor(value) && std::abs(value) < kExactIntegers;
  return whole ? Json(static_cast<std::int64_t>(value)) : Json(value);
}

}  // namespace

std::string cell(double value, int decimals) {
  constexpr double kWidest = 1e9;
  if (std::isnan(value)) return "-";
  return std::abs(value) < kWidest ? fmt::format("{:.{}f}", value, decimals) : fmt::format("{:.3e}", value);
}

Cells with_names(Cells cells, const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) cells.push_back(parameter.name);
  return cells;
}

Cells with_values(Cells cells, const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) cells.push_back(fmt::to_string(parameter.values[0]));
  return cells;
}

Cells with_metric_names(Cells cells) {
  cells.insert(cells.end(), Metrics::kNames.begin(), Metrics::kNames.end());
  return cells;
}

Cells with_metrics(Cells cells, const Metrics& metrics) {
  constexpr std::array<int, Metrics::kNames.size()> kDecimals = {0, 2, 4, 4, 2, 2, 3, 3, 3, 2};
  for (std::size_t i = 0; i < kDecimals.size(); ++i) cells.push_back(cell(metrics.values()[i], kDecimals[i]));
  return cells;
}

Json row_json(const std::vector<Parameter>& parameters, const Metrics& metrics) {
  Json object;
  for (const Parameter& parameter : parameters) object[parameter.name] = parameter_json(parameter.values[0]);
  for (std::size_t i = 0; i < Metrics::kNames.size(); ++i)
    object[std::string(Metrics::kNames[i])] = metrics.values()[i];
  object["trades"] = metrics.trades;
  return object;
}

}  // namespace headroom::cli
