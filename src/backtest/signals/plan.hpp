// How to compute the rules of a batch: the series, then their comparisons, then the logic that joins those.
// It is plain data, which is copied to a device as it is.
#pragma once

#include <array>
#include <vector>

#include "backtest/signals/primitives.hpp"
#include "backtest/tile.hpp"

namespace headroom::backtest {

struct Term {
  int series = 0;
  double weight = 0;
};

/// One distinct series of values.
struct Series {
  enum class Kind : std::uint8_t {
    kColumn,         ///< Column `from` of the axis.
    kCandleOffsets,  ///< For each bar, the offset of the last closed candle of timeframe `from`.
    kConstant,
    kBlend,    ///< The weighted sum of the terms, `length` bars ago.
    kCombine,  ///< `operation` on two terms.
    kWindow,  ///< `window` over the first term; a variance's second is its mean. A weighted mean blends them.
    kFilter,  ///< An FIR filter with `length` of the plan's weights, from `from` on.
    kSmooth,  ///< Exponential smoothing by the factor `constant`, of a term that starts at `from`.
    kGather,  ///< The first term, plus the third, which is on timeframe `from`, at the second's offsets.
    kSplice,  ///< The first term before bar `from`, and the second after.
    kEdge,    ///< An edge of the tie band: first + constant * max(abs first, abs second) + third.
  };

  /// A smoothing counts the bars since `from`, or the defined values, which a kCount series counts for it.
  enum class Smoothing : std::uint8_t { kEveryBar, kDefinedValues, kCount };

  Kind kind = Kind::kColumn;
  Smoothing smoothing = Smoothing::kEveryBar;
  Operation operation = Operation::kProduct;
  Window window = Window::kMean;
  bool fp32 = false;     ///< Whether an edge is rounded to FP32.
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

/// A weighted sum of two series that is never stored, since only one comparison reads it. So the widths of a
/// Bollinger band share their mean and their deviation.
using Band = std::array<Term, 2>;

/// Compares every left series with every right one, into the planes from `index * kBlockPlanes` on.
struct Block {
  enum class Kind : std::uint8_t {
    kPlain,  ///< The tie band lies around `left`.
    kEdges,  ///< `left` and `upper` are its two edges.
    kBands,  ///< As kPlain, but only the first row is written, and `right` counts in the plan's bands.
  };

  int index = 0;
  Kind kind = Kind::kPlain;
  std::array<int, kBlockSide> left{};
  std::array<int, kBlockSide> upper{};
  std::array<int, kBlockSide> right{};
};

/// Blocks are listed so that this many in a row share most of their series.
inline constexpr int kNeighbourBlocks = 16;

/// One step of a stack machine that works out where the rules are true, a word of bars at a time. Negations
/// are pushed down to the reads, which are false where a value is undefined. That gives Kleene's logic.
struct Gate {
  enum class Code : std::uint8_t { kRead, kReadEarlier, kAnd, kOr, kEnd };

  Code code = Code::kRead;
  bool below = false;
  bool negated = false;
  int index = 0;  ///< Which compared pair of values is read.
};

inline constexpr int kDeepestStack = 20;

/// The program for rules that are more than one comparison. Every combination runs the same gates.
struct Logic {
  std::vector<Gate> gates;  ///< One rule after another. An absent rule is a lone kEnd.
  /// For each combination and pair: its plane, and its first defined bar.
  std::vector<int> wiring;
  int pairs = 0;
  int rules = 0;      ///< How many planes each combination writes.
  int first_bar = 0;  ///< No rule is true before it.
  bool reads_earlier = false;
};

struct SignalPlan {
  std::vector<SeriesPlan> axes;  ///< The bars, then each timeframe.
  std::vector<Block> blocks;     ///< In the order of their kinds.
  std::vector<Band> bands;
  Logic logic;
  int combinations = 0;
  bool fp32 = false;  ///< Whether the blocks read FP32.

  [[nodiscard]] const TileShape& shape() const { return axes.front().shape; }
  [[nodiscard]] int compared_planes() const { return static_cast<int>(blocks.size()) * kBlockPlanes; }
  [[nodiscard]] std::size_t word_count() const {
    const int planes = compared_planes() + logic.rules * combinations;
    return static_cast<std::size_t>(ceil_div(planes, kRowPlanes) * shape().row_size());
  }
};

}  // namespace headroom::backtest
