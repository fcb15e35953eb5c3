#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace headroom {

/// How the source of some bars told the time. Days and candles follow it, and traces are given in it.
struct PriceClock {
  /// From a moment on, the clock is this many seconds ahead of UTC.
  struct Offset {
    std::int64_t since = 0;
    std::int64_t seconds = 0;

    friend bool operator==(const Offset&, const Offset&) = default;
  };

  /// As "America/New_York", "+05:30" or "UTC". Without one, and without offsets, the times are naive: they
  /// are what some clock showed, counted as if it were UTC.
  std::string zone;
  /// In place of a zone, for rows whose own offsets change. Ascending; the first holds before its moment too.
  std::vector<Offset> offsets;
  /// The bars have dates without a time of day, and keep them in any zone and session.
  bool dates_only = false;

  [[nodiscard]] bool is_naive() const { return zone.empty() && offsets.empty(); }
  friend bool operator==(const PriceClock&, const PriceClock&) = default;
};

/// A column of the user's own, which rules read by its name. NaN is undefined.
struct NamedColumnView {
  std::string name;
  std::span<const double> values;
};

struct NamedColumn {
  std::string name;
  std::vector<double> values;
};

/// Someone else's bars, oldest first, in host memory. A column that is absent is empty.
struct PricesView {
  std::span<const std::int64_t> time;  ///< Each bar's open, in nanoseconds since 1970 UTC.
  std::span<const double> open;
  std::span<const double> high;
  std::span<const double> low;
  std::span<const double> close;
  std::span<const double> volume;
  PriceClock clock;
  std::vector<NamedColumnView> columns;
  /// A basket's symbols, and the bars of each. `basket_of` makes one.
  std::vector<std::string> symbols;
  std::vector<PricesView> members;
};

/// Bars that own their columns.
struct Prices {
  std::vector<std::int64_t> time;
  std::vector<double> open;
  std::vector<double> high;
  std::vector<double> low;
  std::vector<double> close;
  std::vector<double> volume;
  std::vector<std::string> notes;  ///< What the reader assumed about the files.
  PriceClock clock;
  std::vector<NamedColumn> columns;
  std::vector<std::string> symbols;
  std::vector<Prices> members;

  operator PricesView() const {
    PricesView view{time,   open,  high, low,     close,
                    volume, clock, {},   symbols, {members.begin(), members.end()}};
    for (const auto& [name, values] : columns) view.columns.push_back({name, values});
    return view;
  }
};

}  // namespace headroom
