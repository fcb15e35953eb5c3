#include "backtest/analysis/collector.hpp"

#include <algorithm>

#include "backtest/analysis/check.hpp"
#include "backtest/analysis/plateau.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::backtest {

Collector::Collector(const Grid& grid, const SweepOptions& options)
    : grid_(grid),
      replay_(options.check),
      only_top_(options.only_top),
      by_plateau_(is_plateau(options.rank_by)),
      keeps_all_(!only_top_ || by_plateau_ || replay_ == Replay::kFull),
      ranking_(options),
      sample_(sample_rows(grid.size())) {
  if (by_plateau_) require_few_neighbours(grid);
  if (!keeps_all_) return;
  constexpr double kWorthAsking = 1e8;  // Checking the free memory reads several files.
  const auto bytes = static_cast<double>(grid.size() * sizeof(Metrics));
  if (bytes > kWorthAsking) require_host_memory(bytes, "the table of results");
  reserve_on_huge_pages(result_.rows, grid.size());
}

std::span<Metrics> Collector::room(std::size_t count) {
  result_.rows.resize((keeps_all_ ? result_.rows.size() : 0) + count);
  return std::span(result_.rows).last(count);
}

void Collector::take(std::span<const Metrics> filled) {
  constexpr std::size_t kRowsInCache = 2048;  // Each is read twice.
  for (std::size_t first = 0; first < filled.size(); first += kRowsInCache)
    take_some(filled.subspan(first, std::min(kRowsInCache, filled.size() - first)));
}

void Collector::take_some(std::span<const Metrics> filled) {
  const std::size_t first = result_.combinations;
  result_.combinations += filled.size();
  if (!by_plateau_) {
    ranking_.offer(first, filled);
  } else if (result_.combinations == grid_.size()) {
    result_.plateau = plateau_values(grid_, result_.rows, ranking_.merit().metric);
    ranking_.offer(0, result_.rows, result_.plateau);
  }
  for (const std::size_t row : sample_) {
    if (row >= first && row < result_.combinations) sampled_.push_back({row, filled[row - first]});
  }
  for (const Metrics& row : filled) {
    result_.total_trades += row.trades;
    result_.idle_combinations += is_idle(row) ? 1 : 0;
    trials_.add(row.sharpe);
  }
}

double Collector::best_value() const {
  const Row best = ranking_.best().front();
  return ranking_.merit().ranks_last(best.metrics) ? NAN : best.value;
}

std::vector<Row> Collector::rows_to_replay() const {
  constexpr std::size_t kBestRows = 10;
  std::vector<Row> rows;
  if (replay_ == Replay::kFull) {
    for (const Metrics& metrics : result_.rows) rows.push_back({rows.size(), metrics});
  }
  if (replay_ != Replay::kSample) return rows;
  rows = ranking_.best();
  rows.resize(std::min(rows.size(), kBestRows));
  for (const Row& row : sampled_) {
    if (std::ranges::count(rows, row.row, &Row::row) == 0) rows.push_back(row);
  }
  return rows;
}

SweepResult Collector::result() && {
  result_.params = grid_.parameters();
  if (only_top_) {
    result_.rows = std::vector<Metrics>();
    result_.plateau = std::vector<double>();
  }
  for (const Row& best : ranking_.best()) {
    result_.ranking.push_back(only_top_ ? result_.rows.size() : best.row);
    if (!only_top_) continue;
    result_.rows.push_back(best.metrics);
    if (by_plateau_) result_.plateau.push_back(best.value);
    result_.places.push_back(grid_.place(best.row));
  }
  for (std::size_t row = 0; !only_top_ && grid_.is_pruned() && row < grid_.size(); ++row)
    result_.places.push_back(grid_.place(row));
  return std::move(result_);
}

}  // namespace headroom::backtest
