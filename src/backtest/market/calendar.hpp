// Cuts bars into days and candles by the local clock.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/time_zone.hpp"

namespace headroom::backtest {

/// The seconds in "30s", "5m", "1h", "1d" or "1w".
std::optional<std::int64_t> parse_duration(std::string_view text);

/// Like parse_duration, but a length of more than a day must be a whole number of days.
std::optional<std::int64_t> parse_timeframe(std::string_view text);

/// The median time from one bar to the next, in nanoseconds and at most a year. 0 for a single bar.
std::int64_t usual_step(std::span<const std::int64_t> times);

class Calendar {
 public:
  struct Days {
    std::vector<int> starts;  ///< The first bar of each session that has bars.
    double per_year = 0;      ///< NaN if there are no sessions.
  };

  /// In nanoseconds: from `begin` up to, and without, `end`.
  struct Period {
    std::int64_t begin;
    std::int64_t end;
  };

  /// What the local clock shows at a moment.
  struct Reading {
    double hours;  ///< Since midnight.
    int weekday;   ///< From 0 for Monday.
    int day;
    int month;
  };

  /// A zone, if given, overrides the prices' clock. Throws InputError for an unknown one, or a session start
  /// that is no time of day.
  Calendar(const PriceClock& clock, std::string_view time_zone, std::string_view session_start);

  /// The zone's name as the output shows it.
  [[nodiscard]] const std::string& zone_name() const { return zone_name_; }
  [[nodiscard]] Days days(std::span<const std::int64_t> times) const;
  /// A year, a month or a day of sessions, or one moment: "2023", "2023-06", "2023-06-01", "2023-06-01
  /// 09:30", or the last with an offset.
  [[nodiscard]] std::optional<Period> period(std::string text) const;

  /// Returns the first bar of each candle that has bars. No later bar affects it.
  [[nodiscard]] std::vector<int> candle_starts(std::span<const std::int64_t> times,
                                               std::int64_t seconds) const;
  /// The same for candles of whole months, counted from January.
  [[nodiscard]] std::vector<int> month_starts(std::span<const std::int64_t> times, int months) const;

  [[nodiscard]] Reading read(std::int64_t time) const;
  /// The nanoseconds from a moment until the clock shows those minutes past midnight in the same session.
  /// Negative once that has passed.
  [[nodiscard]] std::int64_t time_until(int minutes, std::int64_t time) const;

 private:
  [[nodiscard]] std::int64_t local_time(std::int64_t time) const {
    return time + zone_.period_at(time).offset;
  }

  TimeZone zone_;
  std::string zone_name_;
  std::int64_t
      session_start_;  ///< In seconds from midnight; negative for one that opens the next day's session.
};

}  // namespace headroom::backtest
