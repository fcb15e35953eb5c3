#include "backtest/analysis/ranking.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "headroom/error.hpp"

namespace headroom::backtest {

Ranking::Ranking(const SweepOptions& options)
    : merit_{metric_index(options.rank_by), lower_is_better(options.rank_by) ? 1.0 : -1.0,
             options.min_trades},
      length_(options.top) {
  if (merit_.metric == Metrics::kNames.size()) {
    throw InputError(fmt::format("cannot rank by '{}'; the metrics are {}", options.rank_by,
                                 fmt::join(Metrics::kNames, ", ")));
  }
  if (length_ == 0) throw InputError("the ranking needs at least one row");
  if (options.min_trades < 0)
    throw InputError(fmt::format("the least number of trades is 0 or more, not {}", options.min_trades));
}

void Ranking::offer(std::size_t first_row, std::span<const Metrics> rows, std::span<const double> values) {
  const auto better = std::bind_front(&Ranking::is_better, this);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const double value = values.empty() ? rows[i].values()[merit_.metric] : values[i];
    if (kept_.size() == length_) {
      if (cost(rows[i], value) >= cost(kept_.front().metrics, kept_.front().value)) continue;
      std::ranges::pop_heap(kept_, better);
      kept_.pop_back();
    }
    kept_.push_back({first_row + i, rows[i], value});
    std::ranges::push_heap(kept_, better);
  }
}

std::vector<Row> Ranking::best() const {
  std::vector<Row> rows = kept_;
  std::ranges::sort_heap(rows, std::bind_front(&Ranking::is_better, this));
  return rows;
}

std::pair<bool, double> Ranking::cost(const Metrics& metrics, double value) const {
  return {merit_.ranks_last(metrics),
          std::isnan(value) ? std::numeric_limits<double>::infinity() : merit_.cost_sign * value};
}

bool Ranking::is_better(const Row& a, const Row& b) const {
  return std::pair(cost(a.metrics, a.value), a.row) < std::pair(cost(b.metrics, b.value), b.row);
}

}  // namespace headroom::backtest

std::vector<std::size_t> headroom::rank(std::span<const Metrics> rows, const SweepOptions& options) {
  if (backtest::is_plateau(options.rank_by))
    throw InputError("a plateau needs the grid, so only a sweep can rank by one");
  backtest::Ranking ranking(options);
  ranking.offer(0, rows);
  std::vector<std::size_t> indices;
  for (const backtest::Row& best : ranking.best()) indices.push_back(best.row);
  return indices;
}
