#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/device.hpp"
#include "headroom/lane.hpp"
#include "headroom/prices.hpp"

namespace headroom {

/// What to trade. Any field may be empty, but one of the first two, or a score, must be given.
struct Strategy {
  // Rules, such as "hma3(n) > hma(m) and rsi(14) < 70".
  std::string long_rule;
  std::string short_rule;
  std::string exit_long;
  std::string exit_short;

  // Fractions of the price, where 0 is none: "2%", the name of a parameter, or values such as "1%:5%:1%",
  // which add a parameter named as the field. A stop may also be a distance in price, as "2 * atr(20)".
  std::string stop_loss;
  std::string take_profit;
  std::string trailing_stop;
  std::string slippage;
  /// An exit signal at this many closes after the entry's. A whole number, and otherwise as those above.
  std::string max_bars;

  // These take numbers, parameters and several values likewise.
  std::string fee;       ///< Replaces the fee of the options, so that it can be swept.
  std::string size;      ///< The share of equity put in at an entry. It may read series too.
  std::string risk;      ///< In place of a size: the share of equity that the stop-loss loses.
  std::string leverage;  ///< The largest size, by default 1, and the size itself where no other is given.

  std::string funding;   ///< A column with the rate that longs pay, and shorts receive, at a bar's open.
  std::string flat_at;   ///< A local time, as "15:55", by which each session's position is closed.
  bool reenter = false;  ///< After a stop, enter again without waiting for the entry to be false.

  // A rotation in a basket holds the symbols with the highest scores.
  std::string score;
  std::string hold;       ///< How many. It can be swept.
  std::string rebalance;  ///< How often: "1mo", which is the default, "2w", "1d", or a number of bars.

  /// The names that may be columns of the user's own: in the prices, or in the series added as `series`.
  [[nodiscard]] std::vector<std::string> columns(std::string_view series = {}) const;

  /// A built-in strategy: "hma-hma3", or "hma-hma3-mtf" with a higher timeframe, by default 1h.
  static Strategy named(std::string_view name, std::string_view timeframe = {});
};

/// A name in the rules, and the values to try for it.
struct Parameter {
  std::string name;
  std::vector<double> values;

  /// Reads "n=6,8,11" or "n=start:stop[:step]", stop included. A number may end in %.
  static Parameter parse(std::string_view text);
};

/// The price of a trade. `kAuto` is the next open where the prices have opens, else the close.
enum class Fill : std::uint8_t { kAuto, kNextOpen, kClose };

/// How a length such as n/2 becomes whole. `kNearest` takes halves to even.
enum class Rounding : std::uint8_t { kFloor, kNearest };

/// Of the comparisons, which are most of a wide sweep's floating-point work.
enum class Precision : std::uint8_t { kFp64, kFp32 };

/// What one combination of parameters earned. A metric that is undefined is NaN.
struct Metrics {
  std::int64_t trades = 0;
  double pnl_sum_pct = 0;
  double total_return = 0;
  double max_drawdown = 0;
  double sharpe = 0;
  double sortino = 0;
  double win_rate = 0;
  double profit_factor = 0;
  double exposure = 0;
  double open_pnl_pct = 0;  ///< The profit of a trade that is still open at the last close.
  double cagr = 0;          ///< The compound annual growth rate.
  double calmar = 0;

  static constexpr std::array<std::string_view, 12> kNames = {
      "trades",   "pnl_sum_pct",   "total_return", "max_drawdown", "sharpe", "sortino",
      "win_rate", "profit_factor", "exposure",     "open_pnl_pct", "cagr",   "calmar"};

  /// In the order of `kNames`.
  [[nodiscard]] constexpr std::array<double, kNames.size()> values() const {
    return {static_cast<double>(trades),
            pnl_sum_pct,
            total_return,
            max_drawdown,
            sharpe,
            sortino,
            win_rate,
            profit_factor,
            exposure,
            open_pnl_pct,
            cagr,
            calmar};
  }
};

/// Which rows are replayed on the reference: the best and a sample of the rest, all, or none.
enum class Replay : std::uint8_t { kSample, kFull, kOff };

/// How far FP32 lies from FP64 over the replayed rows.
struct Drift {
  double moved_fills = 0;  ///< The share of fills on another bar.
  double trade_count = 0;  ///< The relative change in the number of trades.
  double pnl_bps = 0;      ///< The change in profit a trade, in basis points, in the worst row.
};

struct SweepOptions {
  double fee = 0;  ///< Per side, as a fraction of the traded value. A rebate is negative.
  Fill fill = Fill::kAuto;
  Rounding rounding = Rounding::kFloor;
  std::string where;                    ///< Keeps the combinations for which it holds, as "fast < slow".
  std::string tz;                       ///< Of days and candles; by default the prices' own clock.
  std::string session_start = "00:00";  ///< The local time from which days and candles are counted.
  /// A metric, or "plateau(sharpe)" for its median over a row and its neighbours. Larger is better, except
  /// for max_drawdown.
  std::string rank_by = "total_return";
  std::size_t top = 10;   ///< The length of the ranking.
  bool only_top = false;  ///< Keeps no row outside the ranking.
  Precision precision = Precision::kFp64;
  Drift gate{.moved_fills = 0.001, .trade_count = 0.001, .pnl_bps = 1};  ///< More fails the check.
  Replay check = Replay::kSample;
  bool guards = true;  ///< They cost one replay of the winner.
  Device device;
  int threads = 0;  ///< 0 for all cores.
  Stream stream = nullptr;
  Lane lane;  ///< Decides the device and, unless one of its streams is given, the stream.
  Progress progress;
  /// The first and the last bar of the account, as a local time such as "2023", "2023-06-01" or
  /// "2023-06-01 09:30", or as "bar:200". Indicators still see the bars before. A start of "warm" is the
  /// first bar on which the rules of every row are defined.
  std::string start;
  std::string end;
  double periods_per_year = 0;    ///< For the Sharpe and Sortino ratios. 0 counts them in the prices.
  std::int64_t min_trades = 0;    ///< Rows with fewer closed trades rank last.
  std::int64_t permutations = 0;  ///< How many shuffled histories are swept for the p-value.
  std::uint64_t seed = 0;         ///< Of the shuffles.
  bool pbo = false;               ///< Asks for the probability of backtest overfitting.
};

/// How a sweep read its prices and rules, where its options left that open.
struct SweepSetting {
  std::size_t first_bar = 0;  ///< The account's.
  std::size_t end_bar = 0;    ///< One past its last.
  std::string tz;
  double periods_per_year = 0;  ///< NaN for bars without times.
  std::string exits;            ///< What ends a position, in words.
};

struct SweepCheck {
  bool passed = true;
  std::size_t rows = 0;             ///< How many were replayed.
  std::size_t borderline_rows = 0;  ///< Of those, how many turned on rounding at the edge of the tie band.
  double error = 0;                 ///< The largest difference in a metric, over max(1, |reference|).
  double bound = 0;
  std::optional<Drift> drift;  ///< In FP32.
  std::string mismatch;        ///< The first failure, in words.
};

/// What the winner should be held against.
struct Guards {
  /// The probability that its Sharpe ratio, net of the market's part, beats the best that luck gives in this
  /// many trials.
  double deflated_sharpe = 0;
  Metrics buy_and_hold;
  std::size_t held_from = 0;  ///< The first bar of that: the first on which the winner could enter.
};

/// Whether the winner is more than the best of many tries.
struct Luck {
  double best = NAN;                   ///< The winner's value of `rank_by`.
  std::vector<double> shuffled_bests;  ///< The same for each shuffled history.
  std::size_t as_good = 0;             ///< How many of those are at least as good.
  std::optional<double> p_value;
  std::optional<double> pbo;
};

struct SweepResult {
  std::vector<Parameter> params;
  /// One a combination, the last parameter varying fastest; or only the ranking's, best first.
  std::vector<Metrics> rows;
  std::vector<std::size_t> places;   ///< Each row's place in the whole grid. Empty where `rows` is that grid.
  std::vector<std::size_t> ranking;  ///< The best rows, best first.
  std::size_t combinations = 0;      ///< How many were tried.
  std::size_t idle_combinations = 0;  ///< How many never took a position.
  std::int64_t total_trades = 0;
  std::optional<Guards> guards;
  Fill fill = Fill::kClose;  ///< Never automatic.
  Device device;             ///< Never automatic.
  double seconds = 0;        ///< Without the check and the guards.
  SweepCheck check;
  std::string device_reason;  ///< Why `auto` chose the device. Empty when there was no choice to make.
  SweepSetting setting;
  std::vector<std::string>
      notes;  ///< What the caller should know, such as that stored rows were swept again.
  Luck luck;
  std::vector<double> plateau;  ///< For each row, if the ranking is by a plateau.

  /// The parameters' values in a row.
  [[nodiscard]] std::vector<double> combination(std::size_t row) const;
  /// The same with their names, as `trace` takes them.
  [[nodiscard]] std::vector<Parameter> pick(std::size_t row) const;
};

/// Backtests every combination of the parameters. Only `close` is required; without `time` there are no
/// days, and so no Sharpe or Sortino ratio. A failed check is reported in the result, not thrown.
SweepResult sweep(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
                  const SweepOptions& options = {});

/// The indices of the `options.top` best rows, best first, as a sweep ranks them by `rank_by` and
/// `min_trades`. Rows alone have no neighbours, and so no plateau.
std::vector<std::size_t> rank(std::span<const Metrics> rows, const SweepOptions& options = {});

}  // namespace headroom
