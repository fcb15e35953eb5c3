#include "backtest/planning/axes.hpp"

#include <algorithm>

namespace headroom::backtest {
namespace {

std::size_t column_bytes(const SeriesGraph& graph) {
  return graph.placed_count() * kRunBars * sizeof(double);
}

std::size_t bytes_beside_runs(const SeriesGraph& graph, int spare_runs) {
  return column_bytes(graph) * (graph.halo() + spare_runs) + graph.weight_count() * sizeof(double);
}

}  // namespace

Axes::Axes(const Feed& feed) : feed_(feed), bars_(feed.market().bars) {
  for (int frame = 0; frame + 1 < std::ssize(feed.axes()); ++frame)
    timeframes_.emplace_back(bars_, frame, feed.candle_starts(frame));
}

std::size_t Axes::fixed_bytes() const {
  std::size_t bytes = bytes_beside_runs(bars_, 0);
  for (const Timeframe& timeframe : timeframes_)
    bytes += bytes_beside_runs(timeframe.candles(), kRunAlignment);
  return bytes;
}

std::size_t Axes::run_bytes() const {
  std::size_t bytes = column_bytes(bars_);
  for (std::size_t frame = 0; frame < timeframes_.size(); ++frame)
    bytes += column_bytes(timeframes_[frame].candles()) * feed_.axes()[frame + 1].rows / feed_.market().bars;
  return bytes;
}

std::vector<SeriesPlan> Axes::schedule(int runs) const {
  const int bars = feed_.market().bars;
  std::vector<SeriesPlan> plans{bars_.schedule()};
  plans[0].shape.runs = runs;
  for (const Timeframe& timeframe : timeframes_) {
    int widest = 1;
    for (Tile tile{.runs = runs}; tile.first_bar(0) < bars; tile.first_run += runs)
      widest = std::max(widest, candles_read(feed_.axes()[plans.size()], bars, tile).runs);
    plans.push_back(timeframe.candles().schedule());
    plans.back().shape.runs = round_up(widest, kRunAlignment);
  }
  return plans;
}

Tile candles_read(const Axis& candles, int bars, const Tile& tile) {
  const auto run_at = [&](int bar) {
    return std::max(candles.candle_of_bar[std::min(bar, bars - 1)] - 1, 0) / kRunBars;
  };
  const int first = run_at(tile.first_bar(0));
  return {.first_run = first, .runs = run_at(tile.first_bar(tile.runs) - 1) - first + 1};
}

}  // namespace headroom::backtest
