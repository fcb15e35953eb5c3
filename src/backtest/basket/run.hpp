// The fast paths of a basket, on the CPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "backtest/basket/basket.hpp"
#include "backtest/split/slice.hpp"
#include "runtime/execution.hpp"

namespace headroom::backtest {

/// Tiles have one length in every batch, so no digit depends on how the rows are shared out.
inline constexpr Capacity kMemberCapacity{
    .batch_bytes = 8 << 20, .least_runs = 3 * kRunAlignment, .records_days = true};

/// Gets a row and its daily returns, which end early at ruin. Several threads may call it at once.
using ReturnSink = std::function<void(std::size_t row, std::span<const double> returns)>;

/// A basket's equity, one mark after another.
class Curve {
 public:
  /// It appends each day's return to `returns`, unless that is null.
  explicit Curve(std::vector<double>* returns) : returns_(returns) {}

  /// `growth` is the mark over the one before.
  void add(double growth, bool ends_day) {
    whole_.ruined = growth <= 0;
    if (whole_.ruined) growth = 0;
    below_peak_ = std::min(1.0, below_peak_ * growth);
    whole_.worst = std::min(whole_.worst, below_peak_);
    day_ *= growth;
    if (!ends_day && !whole_.ruined) return;
    whole_.days.add(day_ - 1);
    if (returns_ != nullptr) returns_->push_back(day_ - 1);
    total_ *= std::exchange(day_, 1);
    constexpr double kFar = 1e50;
    if (total_ > kFar || total_ < 1 / kFar) whole_.log_growth += std::log(std::exchange(total_, 1));
  }

  [[nodiscard]] bool ruined() const { return whole_.ruined; }

  [[nodiscard]] Metrics metrics(const Market& market, const TradeTotals& trades, double open_profit) const {
    Stretch whole = whole_;
    whole.log_growth += std::log(total_);
    whole.trades = trades;
    whole.open_profit = open_profit;
    return metrics_of(whole, market);
  }

 private:
  std::vector<double>* returns_;
  Stretch whole_;
  double total_ = 1;
  double day_ = 1;
  double below_peak_ = 1;
};

void run_pools(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows,
               const ReturnSink& sink = {});
void run_rotations(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows,
                   const ReturnSink& sink = {});

/// For any job, of one symbol too.
void run_for_returns(const Job& job, const Execution& execution, const ReturnSink& sink);

}  // namespace headroom::backtest
