#include "backtest/analysis/drift.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "headroom/error.hpp"

namespace headroom::backtest {
namespace {

struct Executions {
  std::vector<std::pair<std::size_t, int>> fills;  ///< Each one's bar and direction, ascending.
  double trades = 0;
  double profit = 0;
};

Executions executions_of(const Ledger& ledger) {
  Executions executions;
  for (const Trade& trade : ledger.trades) {
    executions.fills.emplace_back(trade.entry_bar, trade.side);
    if (trade.exit == Trade::Exit::kOpen) continue;
    executions.fills.emplace_back(trade.exit_bar, -trade.side);
    executions.trades += 1;
    executions.profit += trade.profit;
  }
  std::ranges::sort(executions.fills);
  return executions;
}

}  // namespace

void RowDrift::join(const RowDrift& other) {
  fills += other.fills;
  moved_fills += other.moved_fills;
  trades += other.trades;
  changed_trades += other.changed_trades;
  pnl_bps = std::max(pnl_bps, other.pnl_bps);
}

Drift RowDrift::shares() const {
  return {.moved_fills = moved_fills / std::max(fills, 1.0),
          .trade_count = changed_trades / std::max(trades, 1.0),
          .pnl_bps = pnl_bps};
}

RowDrift drift_between(const Ledger& exact, const Ledger& rounded) {
  const Executions a = executions_of(exact);
  const Executions b = executions_of(rounded);
  decltype(a.fills) common;
  std::ranges::set_intersection(a.fills, b.fills, std::back_inserter(common));
  return {.fills = static_cast<double>(a.fills.size()),
          .moved_fills = static_cast<double>(std::max(a.fills.size(), b.fills.size()) - common.size()),
          .trades = a.trades,
          .changed_trades = std::abs(a.trades - b.trades),
          .pnl_bps = 1e4 * std::abs(a.profit - b.profit) / std::max(a.trades, 1.0)};
}

void require_usable(const Drift& gate) {
  for (const double tolerance : {gate.moved_fills, gate.trade_count, gate.pnl_bps}) {
    if (!(tolerance >= 0))
      throw InputError(fmt::format("a tolerance of the gate is at least 0, not {}", tolerance));
  }
}

std::string describe_excess(const Drift& drift, const Drift& gate) {
  const auto say = [](std::string_view what, double found, double allowed, std::string_view unit) {
    return fmt::format("FP32 {0} by {1:.3g}{3} against FP64, and the gate allows {2:g}{3}", what, found,
                       allowed, unit);
  };
  if (drift.moved_fills > gate.moved_fills) {
    return fmt::format("FP32 moved {:.3g}% of the fills against FP64, and the gate allows {:g}%",
                       100 * drift.moved_fills, 100 * gate.moved_fills);
  }
  if (drift.trade_count > gate.trade_count)
    return say("changed the trade count", 100 * drift.trade_count, 100 * gate.trade_count, "%");
  return drift.pnl_bps > gate.pnl_bps ? say("changed the profit a trade", drift.pnl_bps, gate.pnl_bps, " bp")
                                      : "";
}

}  // namespace headroom::backtest
