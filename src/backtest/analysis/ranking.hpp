#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "backtest/accounts/merit.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

struct Row {
  std::size_t row = 0;
  Metrics metrics;
  double value = 0;  ///< What it is ranked by.
};

inline constexpr std::string_view kPlateau = "plateau(";

inline bool is_plateau(std::string_view rank_by) {
  return rank_by.starts_with(kPlateau) && rank_by.ends_with(')');
}

/// The metric itself, or that of a plateau.
inline std::string_view metric_of(std::string_view rank_by) {
  return is_plateau(rank_by) ? rank_by.substr(kPlateau.size(), rank_by.size() - kPlateau.size() - 1)
                             : rank_by;
}

inline bool lower_is_better(std::string_view rank_by) { return metric_of(rank_by) == "max_drawdown"; }
inline std::size_t metric_index(std::string_view rank_by) {
  return std::ranges::find(Metrics::kNames, metric_of(rank_by)) - Metrics::kNames.begin();
}

/// Keeps the best rows by a metric. Rows that are idle or have too few trades rank last, and before them
/// those whose metric is undefined. Of equal rows the earlier is first.
class Ranking {
 public:
  /// Throws InputError for an unknown metric.
  explicit Ranking(const SweepOptions& options);

  /// Rows must be offered in ascending order. `values`, if given, stand in for their metric.
  void offer(std::size_t first_row, std::span<const Metrics> rows, std::span<const double> values = {});

  [[nodiscard]] const Merit& merit() const { return merit_; }

  /// Best first.
  [[nodiscard]] std::vector<Row> best() const;

 private:
  [[nodiscard]] std::pair<bool, double> cost(const Metrics& metrics, double value) const;
  [[nodiscard]] bool is_better(const Row& a, const Row& b) const;

  Merit merit_;
  std::size_t length_;
  std::vector<Row> kept_;  ///< A heap with the worst on top.
};

}  // namespace headroom::backtest
