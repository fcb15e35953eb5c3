// A basket's equity, and what may be kept of its daily returns.
#pragma once

#include <utility>

#include "backtest/accounts/kernels.hpp"

namespace headroom::backtest {

inline constexpr int kDayBlocks = 16;

/// Of one row's returns in each block of days. The first blocks take a day more where the days do not divide
/// evenly.
struct BlockSums {
  std::array<double, kDayBlocks> sums{};
  std::array<double, kDayBlocks> squares{};
};

/// For each row of the grid, in the memory of the device that runs it. Both start as zeros, or are null.
struct DayRecords {
  int days = 0;
  double* returns = nullptr;  ///< [row][day]
  BlockSums* blocks = nullptr;
};

/// One mark after another.
class Curve {
 public:
  HEADROOM_HOST_DEVICE Curve(const DayRecords& records, std::size_t row) : records_(records), row_(row) {}

  /// `growth` is the mark over the one before.
  HEADROOM_HOST_DEVICE void add(double growth, bool ends_day) {
    whole_.ruined = growth <= 0;
    if (whole_.ruined) growth = 0;
    below_peak_ = lesser(below_peak_ * growth, 1.0);
    whole_.worst = lesser(below_peak_, whole_.worst);
    day_ *= growth;
    if (!ends_day && !whole_.ruined) return;
    record(day_ - 1);
    whole_.days.add(day_ - 1);
    total_ *= std::exchange(day_, 1);
    constexpr double kFar = 1e50;
    if (total_ > kFar || total_ < 1 / kFar) whole_.log_growth += std::log(std::exchange(total_, 1));
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE bool ruined() const { return whole_.ruined; }

  [[nodiscard]] HEADROOM_HOST_DEVICE Metrics metrics(const Market& market, const TradeTotals& trades,
                                                     double open_profit) const {
    Stretch whole = whole_;
    whole.log_growth += std::log(total_);
    whole.trades = trades;
    whole.open_profit = open_profit;
    return metrics_of(whole, market);
  }

 private:
  HEADROOM_HOST_DEVICE void record(double value) {
    const int day = days_++;
    if (records_.returns != nullptr) records_.returns[row_ * records_.days + day] = value;
    if (records_.blocks == nullptr) return;
    if (day == block_end_)
      block_end_ += records_.days / kDayBlocks + (++block_ < records_.days % kDayBlocks ? 1 : 0);
    if (std::abs(value) < kLeastDeviation) return;  // The rounding of an account that stands still.
    records_.blocks[row_].sums[block_] += value;
    records_.blocks[row_].squares[block_] += value * value;
  }

  DayRecords records_;
  std::size_t row_;
  int days_ = 0;
  int block_ = -1;
  int block_end_ = 0;
  Stretch whole_;
  double total_ = 1;
  double day_ = 1;
  double below_peak_ = 1;
};

/// Turns the summed returns and totals of each row of a pool into its metrics.
struct ClosePool {
  Market market;
  Pool pool;  ///< The first of the parts, whose symbols were summed apart. The others follow it in memory.
  int parts;
  std::size_t rows;
  int days;
  const double* listed;  ///< How many symbols there are on each day.
  double bars;           ///< Of all the accounts.
  DayRecords records;
  std::size_t first_row;
  Metrics* metrics;

  HEADROOM_HOST_DEVICE void operator()(int row) const {
    Curve curve(records, first_row + row);
    for (int day = 0; day < days && !curve.ruined(); ++day) {
      double sum = 0;
      for (int part = 0; part < parts; ++part)
        sum += pool.returns[part * rows * days + row * pool.row_stride + day * pool.day_stride];
      curve.add(1 + sum / listed[day], true);
    }
    PoolTotals totals;
    for (int part = 0; part < parts; ++part) {
      const PoolTotals& own = pool.totals[part * rows + row];
      totals.trades.join(own.trades);
      totals.open_profit += own.open_profit;
      totals.exposed_bars += own.exposed_bars;
    }
    metrics[row] = curve.metrics(market, totals.trades, totals.open_profit);
    metrics[row].exposure = totals.exposed_bars / bars;
  }
};

}  // namespace headroom::backtest
