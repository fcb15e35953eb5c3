// One backtest in full, and the walk-forward test.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/sweep.hpp"

namespace headroom {

struct Trade {
  enum class Exit : std::uint8_t {
    kOpen,
    kRule,
    kStopLoss,
    kTrailingStop,
    kTakeProfit,
    kMaxBars,
    kFlatAt,
    kDelisted
  };
  static constexpr std::array<std::string_view, 8> kExitNames = {
      "open", "rule", "stop-loss", "trailing-stop", "take-profit", "max-bars", "flat-at", "delisted"};

  int side = 0;  ///< 1 for long, -1 for short.
  std::size_t entry_bar = 0;
  double entry_price = 0;  ///< With slippage, as is the exit's.
  Exit exit = Exit::kOpen;
  // These three are the last close's, without an exit's costs, while the trade is open.
  std::size_t exit_bar = 0;
  double exit_price = 0;
  double profit = 0;       ///< side * (exit / entry - 1), less the fees and the funding.
  double size = 1;         ///< The share of equity put in.
  std::size_t symbol = 0;  ///< Its index in a basket. The bars above are then the basket's.
};

struct Trace {
  std::size_t first_bar = 0;
  std::vector<double> equity;         ///< At each close from `first_bar` on.
  std::vector<std::int8_t> position;  ///< Likewise: 1, 0 or -1. For a basket, 1 while it holds anything.
  std::vector<Trade> trades;
  Metrics metrics;
  bool is_sized = false;  ///< Whether the strategy sets sizes, so that tables show them.
};

/// Walks one combination on the reference, in FP64. Each parameter has one value.
Trace trace(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
            const SweepOptions& options = {});

struct Returns {
  std::vector<std::size_t> bars;             ///< The last of each day.
  std::vector<std::vector<double>> columns;  ///< A return for each day, and 0 after ruin.
};

/// The daily returns of some combinations, each given as for `trace`.
Returns returns(const PricesView& prices, const Strategy& strategy,
                const std::vector<std::vector<Parameter>>& combinations, const SweepOptions& options = {});

struct Windows {
  int count = 5;  ///< Of test windows, each a third of the first training window. Unused beside lengths.
  /// Lengths in bars, as "5000", or in time, as "60d".
  std::string train;
  std::string test;
  bool expanding = false;  ///< Whether every training window starts at the first bar.

  /// Reads "COUNT" or "TRAIN:TEST".
  static Windows parse(std::string_view text);
};

struct Fold {
  std::size_t train_begin = 0;
  std::size_t test_begin = 0;
  std::size_t test_end = 0;
  std::vector<Parameter> winner;  ///< One value each.
  Metrics in_sample;
  double test_return = 0;
};

struct WalkForward {
  std::vector<Fold> folds;
  Trace out_of_sample;   ///< One account through all the test windows.
  Metrics buy_and_hold;  ///< Over the same bars.
  std::size_t combinations = 0;
  Fill fill = Fill::kClose;
  Device device;
  double seconds = 0;
  SweepCheck check;  ///< Of all the sweeps together.
  SweepSetting setting;
};

/// Sweeps each training window, and trades its winner in the test window that follows.
WalkForward walk_forward(const PricesView& prices, const Strategy& strategy,
                         const std::vector<Parameter>& params, const Windows& windows = {},
                         const SweepOptions& options = {});

}  // namespace headroom
