// The results of sweeps, walk-forward tests and traces as JSON, for the command, Python and the report.
#pragma once

#include <span>

#include "headroom/trace.hpp"
#include "results/json.hpp"

namespace headroom::results {

/// What was swept.
struct SweepSubject {
  PricesView prices;
  const Strategy& strategy;
  const SweepOptions& options;
  std::span<const std::string> notes;  ///< What the reader assumed about the prices.
  std::string instrument;              ///< Its name, if the caller knows one.

  /// A bar's time in UTC, or its number where the prices have no times.
  [[nodiscard]] Json time_at(std::size_t bar) const;
  /// The instrument, or a basket's symbols.
  [[nodiscard]] std::string title() const;
};

/// All but the device, which each front end spells in its own way, and the ranking, which may be long.
Json sweep_json(const SweepSubject& subject, const SweepResult& result);
Json sweep_json(const SweepSubject& subject, const WalkForward& result);
Json ranking_json(const SweepResult& result);
/// The parameters, with one value each, and then the metrics.
Json row_json(const std::vector<Parameter>& parameters, const Metrics& metrics);
/// Joins the objects of one or more symbols.
Json symbols_json(const std::vector<Json>& symbols);

/// What a page shows beyond those fields, under "series". For a sweep it replays the winner.
Json series_json(const SweepSubject& subject, const SweepResult& result);
Json series_json(const SweepSubject& subject, const WalkForward& result);
/// The part of that for one account: the rules, the equity curve and the trades.
Json series_json(const SweepSubject& subject, const Trace& trace, std::size_t held_from = 0);

std::vector<std::string> warnings_of(const SweepResult& result);
std::vector<std::string> warnings_of(const WalkForward& result);

}  // namespace headroom::results
