#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "headroom/sweep.hpp"

namespace headroom::backtest {

struct Row {
  std::size_t row = 0;
  Metrics metrics;
};

inline bool is_idle(const Metrics& row) { return row.exposure == 0 && row.trades == 0; }

inline bool lower_is_better(std::string_view metric) { return metric == "max_drawdown"; }
inline std::size_t metric_index(std::string_view metric) {
  return std::ranges::find(Metrics::kNames, metric) - Metrics::kNames.begin();
}

/// Keeps the best rows by a metric. Rows that are idle or have too few trades rank last, and before them
/// those whose metric is undefined. Of equal rows the earlier is first.
class Ranking {
 public:
  /// Throws InputError for an unknown metric.
  explicit Ranking(const SweepOptions& options);

  /// Rows must be offered in ascending order.
  void offer(std::size_t first_row, std::span<const Metrics> rows);

  /// Best first.
  [[nodiscard]] std::vector<Row> best() const;

 private:
  [[nodiscard]] std::pair<bool, double> cost(const Metrics& metrics) const;
  [[nodiscard]] bool is_better(const Row& a, const Row& b) const;

  std::size_t metric_;
  double cost_sign_;
  std::size_t length_;
  std::int64_t min_trades_;
  std::vector<Row> kept_;  ///< A heap with the worst on top.
};

}  // namespace headroom::backtest
