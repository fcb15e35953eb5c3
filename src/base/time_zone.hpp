// The clocks of a place, from the system's time zone database.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "headroom/prices.hpp"

namespace headroom {

inline constexpr std::int64_t kNanosPerSecond = 1'000'000'000;
inline constexpr std::int64_t kNanosPerDay = 86'400 * kNanosPerSecond;

/// Minutes east of UTC, as "+05:30".
std::string format_utc_offset(std::int64_t minutes);

/// The minutes since midnight of "9:30" or "09:30".
std::optional<int> parse_clock_minutes(std::string_view text);

class TimeZone {
 public:
  /// An offset from UTC, and the time from which another may hold. Both are in nanoseconds.
  struct Period {
    std::int64_t offset = 0;
    std::int64_t end = 0;
  };

  /// The moments that a clock's time may stand for. They differ where a change skips or repeats that time.
  struct Reading {
    std::int64_t by_old_offset = 0;
    std::int64_t by_new_offset = 0;
    std::int64_t change = 0;  ///< When the clocks change, where the two differ.
  };

  /// A name such as America/New_York, or an offset such as +05:30. Throws InputError for any other.
  explicit TimeZone(std::string_view name);
  /// UTC for a naive one.
  explicit TimeZone(const PriceClock& clock);

  [[nodiscard]] Period period_at(std::int64_t time) const;
  /// `clock` counts from 1970-01-01 00:00 on the zone's clocks.
  [[nodiscard]] Reading read_clock(std::int64_t clock) const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;
};

}  // namespace headroom
