// The columns that rules read, on the bars and on the candles of each higher timeframe.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

namespace headroom::backtest {

/// Two values this close, relative to their size, are equal.
inline constexpr double kTieBand = 1e-12;

inline constexpr int kMostBars = 1'000'000'000;
inline constexpr int kNever = std::numeric_limits<int>::max() / 2;
static_assert(kMostBars < kNever);

inline constexpr int kMostTimeframes = 4;

/// Values past the named ones stand for a job's own columns.
enum class Column : int { kOpen, kHigh, kLow, kClose, kVolume };
inline constexpr int kColumns = 5;
inline constexpr std::array<std::string_view, kColumns> kColumnNames = {"open", "high", "low", "close",
                                                                        "volume"};

inline constexpr int kPriceSlots = (1 + kMostTimeframes) * kColumns;

constexpr int column_slot(Column column) { return static_cast<int>(column); }
constexpr Column own_column(int index) { return static_cast<Column>(kPriceSlots + index); }
constexpr bool is_own(Column column) { return column_slot(column) >= kPriceSlots; }

/// The slot that holds, at each bar, a column of a timeframe's unfinished candle. Its close is the bar's.
constexpr int live_column_slot(int frame, Column column) {
  return column_slot(column) + (column == Column::kClose || is_own(column) ? 0 : (frame + 1) * kColumns);
}

/// The bars, or the candles of a timeframe. A column that no rule reads is null.
struct Axis {
  int rows = 0;
  std::array<const double*, kPriceSlots> columns{};
  const double* const* own_columns = nullptr;  ///< The slots after those.
  int own_count = 0;
  const int* candle_of_bar = nullptr;
};

}  // namespace headroom::backtest
