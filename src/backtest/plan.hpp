// What the kernels are asked to do, as plain data that is copied to a device as it is.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "backtest/bits.hpp"
#include "backtest/signals/primitives.hpp"
#include "backtest/tile.hpp"
#include "base/host_device.hpp"

namespace headroom::backtest {

/// A deviation of daily returns this small is rounding noise, and leaves a ratio undefined.
inline constexpr double kLeastDeviation = 1e-12;

inline constexpr int kMostBars = 1'000'000'000;
inline constexpr int kNever = std::numeric_limits<int>::max() / 2;
static_assert(kMostBars < kNever);

/// The prices and the terms of trading.
struct Market {
  const double* close = nullptr;
  const double* fill_price = nullptr;
  // For stops, and null where the prices lack them.
  const double* open = nullptr;
  const double* high = nullptr;
  const double* low = nullptr;
  const Word* day_ends = nullptr;  ///< The last bar of each day, and of the series.
  int bars = 0;
  int first_bar = 0;  ///< Of the account. Earlier bars only feed the indicators.
  bool fills_next_bar = false;
  double fee = 0;
  double periods_per_year = 0;
};

/// Fractions of the price, and a number of bars. 0 is none.
struct Terms {
  double slippage = 0;
  double stop_loss = 0;
  double take_profit = 0;
  double trailing_stop = 0;
  double max_bars = 0;
};

constexpr int column_slot(Column column) { return static_cast<int>(column); }

/// Where the bars have the unfinished candle of a timeframe, whose close is their own.
constexpr int live_column_slot(int frame, Column column) {
  return column_slot(column) + (column == Column::kClose ? 0 : (frame + 1) * kColumns);
}

/// The bars, or the candles of a timeframe. A column that no rule reads is null.
struct Axis {
  int rows = 0;
  std::array<const double*, (1 + kMostTimeframes) * kColumns> columns{};
  const int* candle_of_bar = nullptr;
};

struct Term {
  int series = 0;
  double weight = 0;
};

/// One distinct series of values.
struct Series {
  enum class Kind : std::uint8_t {
    kColumn,         ///< Column `from` of the axis.
    kCandleOffsets,  ///< Integers: where each bar finds the last closed candle of timeframe `from`.
    kConstant,
    kBlend,    ///< The weighted sum of the terms, `length` bars ago.
    kCombine,  ///< `operation` on two terms.
    kWindow,  ///< `window` over the first term; a variance's second is its mean. A weighted mean blends them.
    kFilter,  ///< With `length` of the plan's weights, from `from` on.
    kSmooth,  ///< At the pace `constant`, of a term that starts at `from`.
    kGather,  ///< The first term, plus the third, which is on timeframe `from`, at the second's offsets.
    kSplice,  ///< The first term before bar `from`, and the second after.
    kEdge,    ///< The first term, moved by `constant` times its size or the second's, plus the third.
  };

  /// A smoothing goes by the bars since `from`, or by its second term: a count of the first's defined values.
  enum class Smoothing : std::uint8_t { kEveryBar, kDefinedValues, kCount };

  Kind kind = Kind::kColumn;
  Smoothing smoothing = Smoothing::kEveryBar;
  Operation operation = Operation::kProduct;
  Window window = Window::kMean;
  bool narrow = false;   ///< An edge that is rounded to FP32.
  int index = 0;         ///< Its place in the tile.
  int history_runs = 0;  ///< How far into the previous tile its readers reach.
  int length = 0;
  int from = 0;
  int term_count = 0;
  double constant = 0;
  std::array<Term, kMostTerms> terms{};
};

/// The series of one axis.
struct SeriesPlan {
  std::vector<Series> series;   ///< Stage after stage; each reads only earlier stages.
  std::vector<int> stage_ends;  ///< Where each stage ends in `series`.
  std::vector<double> weights;
  TileShape shape;

  [[nodiscard]] std::size_t value_count() const {
    return series.size() * static_cast<std::size_t>(shape.series_size());
  }
};

/// Compares every left series with every right one, into the planes from `index * kBlockPlanes` on.
struct Block {
  int index = 0;
  /// Whether `left` and `upper` are the two edges of the tie band. Otherwise it lies around `left`.
  bool has_edges = false;
  std::array<int, kBlockSide> left{};
  std::array<int, kBlockSide> upper{};
  std::array<int, kBlockSide> right{};
};

/// Blocks are listed so that this many in a row share most of their series.
inline constexpr int kNeighbourBlocks = 16;

/// The bars on which a rule holds. The default is an absent rule.
struct Condition {
  int plane = 0;
  int first_defined = kNever;
  bool negated = false;
};

/// The planes of the exit rules, if any, lie two after these.
struct Combination {
  Condition go_long;
  Condition go_short;
};

enum class Style : std::uint8_t {
  kOneSided,  ///< Flat wherever the one rule fails.
  kLatched,   ///< Held until the opposite rule, a stop or the time is up.
  kWithExits,
};

/// One step of a stack machine that works out where the rules are true, a word of bars at a time. Negations
/// are pushed down to the reads, which are false where a value is undefined. That gives Kleene's logic.
struct Gate {
  enum class Code : std::uint8_t { kRead, kReadEarlier, kAnd, kOr, kEnd };

  Code code = Code::kRead;
  bool below = false;
  bool negated = false;
  int index = 0;  ///< Of the pair of values that is read.
};

inline constexpr int kDeepestStack = 20;

/// For rules that are more than one comparison. The gates are the same for every combination.
struct Logic {
  std::vector<Gate> gates;  ///< Rule after rule. An absent one has only its end.
  /// For each combination and pair: its plane, and its first defined bar.
  std::vector<int> wiring;
  int pairs = 0;
  int rules = 0;      ///< The planes that each combination gets.
  int first_bar = 0;  ///< No rule is true before it.
  bool reads_earlier = false;
};

/// The work for consecutive combinations of the grid.
struct Plan {
  std::vector<SeriesPlan> axes;  ///< The bars, then each timeframe.
  std::vector<Block> blocks;
  std::size_t plain_blocks = 0;  ///< Those without edges, which come first.
  Logic logic;
  std::vector<Combination> combinations;
  std::vector<Terms> terms;  ///< One for all, or one each.
  Style style = Style::kOneSided;
  bool has_stops = false;  ///< Or a time exit, which takes the same walk.
  bool narrow = false;     ///< Whether the blocks read FP32.

  [[nodiscard]] const TileShape& shape() const { return axes.front().shape; }
  [[nodiscard]] int compared_planes() const { return static_cast<int>(blocks.size()) * kBlockPlanes; }
  [[nodiscard]] std::size_t word_count() const {
    const int planes = compared_planes() + logic.rules * static_cast<int>(combinations.size());
    return static_cast<std::size_t>(ceil_div(planes, kRowPlanes) * shape().row_size());
  }
  [[nodiscard]] std::size_t piece_count() const {
    return shape().pieces > 1 ? combinations.size() * static_cast<std::size_t>(shape().pieces) : 0;
  }
};

}  // namespace headroom::backtest
