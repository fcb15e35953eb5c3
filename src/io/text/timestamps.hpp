#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace headroom::io {

/// Times are nanoseconds since 1970 UTC, and lie in these years.
inline constexpr int kFirstYear = 1700;
inline constexpr int kLastYear = 2199;

/// How a column writes its times. All rows share it, which is what settles 01/02/2024.
enum class TimeForm : std::uint8_t {
  kEpoch,           ///< 1704067200: seconds, ms, µs or ns, told apart by size
  kYearFirst,       ///< 2024-01-31, 20240131, 2024-01, and any date that names its month
  kDayFirst,        ///< 31/01/2024, 31012024
  kMonthFirst,      ///< 01/31/2024, 01312024
  kShortYearFirst,  ///< 24-01-31, 240131
};

enum class TimeKind : std::uint8_t {
  kMoment,  ///< A Unix stamp, or a time with its offset
  kClock,   ///< A time without an offset, counted as if it were UTC
  kDate,    ///< Likewise, without a time of day
};

struct Timestamp {
  std::int64_t nanoseconds = 0;
  TimeKind kind = TimeKind::kMoment;
  /// The year had two digits, which stand for 1969 to 2068.
  bool short_year = false;
  /// Seconds east of UTC, where the text gives them.
  std::int32_t offset = 0;
  /// A zone's name after the time, or an abbreviation of several meanings. It is not yet applied.
  std::string_view zone;
};

/// A date with an optional time of day and offset, or an epoch stamp.
std::optional<Timestamp> parse_timestamp(std::string_view text, TimeForm form);

/// A Unix stamp, whose size gives its unit.
std::optional<Timestamp> time_of_stamp(std::int64_t stamp);

/// The time `ticks` after 1970. A tick has `tick` nanoseconds, and must divide a second.
std::optional<Timestamp> time_of_ticks(std::int64_t ticks, std::int64_t tick);

/// A column of whole numbers with one empty cell is saved as reals: 20240131.0.
std::string_view without_zero_fraction(std::string_view text);

/// Whether it is a time of day in up to six digits, such as 930 or 093000.
bool is_bare_clock(std::string_view text);

/// Whether a cell beside a date can only be its time of day.
bool is_clock(std::string_view text);

/// The text before the time of day, if that has a colon.
std::string_view without_clock(std::string_view text);

/// As 2024-01-31T14:00:00Z, with a fraction of a second only where there is one.
std::string iso_time(std::int64_t nanoseconds);

/// Whether any form reads the text.
bool is_timestamp(std::string_view text);

/// The unit in which parse_timestamp() reads this epoch stamp: "seconds", "milliseconds", ...
std::string_view epoch_unit(std::string_view text);

}  // namespace headroom::io
