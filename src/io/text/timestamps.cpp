#include "io/text/timestamps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/time_zone.hpp"
#include "io/text/numbers.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

constexpr std::int64_t seconds_since_1970(std::chrono::year_month_day date) {
  return std::chrono::sys_seconds(std::chrono::sys_days(date)).time_since_epoch().count();
}

constexpr std::int64_t kEarliestSecond = seconds_since_1970(std::chrono::year(kFirstYear) / 1 / 1);
constexpr std::int64_t kLatestSecond = seconds_since_1970(std::chrono::year(kLastYear + 1) / 1 / 1) - 1;

constexpr std::array<std::string_view, 12> kMonths{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};

/// Takes the fields of a date from the front of a text. After a missing field, done() stays false.
class FieldScanner {
 public:
  explicit FieldScanner(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool done() const { return valid_ && rest_.empty(); }
  [[nodiscard]] bool at_letter() const { return !rest_.empty() && is_letter(rest_.front()); }
  [[nodiscard]] std::size_t digits_ahead() const {
    return static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_digit) - rest_.begin());
  }

  void require(bool condition) { valid_ = valid_ && condition; }

  bool skip(std::string_view token) {
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  bool skip_run_of(std::string_view characters) {
    std::size_t length = 0;
    while (length < rest_.size() && std::ranges::count(characters, rest_[length]) > 0) ++length;
    rest_.remove_prefix(length);
    return length > 0;
  }

  int number(std::size_t fewest_digits, std::size_t most_digits) {
    int value = 0;
    std::size_t length = 0;
    for (; length < std::min(most_digits, rest_.size()) && is_digit(rest_[length]); ++length) {
      value = (value * 10) + (rest_[length] - '0');
    }
    require(length >= fewest_digits);
    rest_.remove_prefix(length);
    return value;
  }

  int month_name() {
    const std::string word = lowercase({rest_.begin(), std::ranges::find_if_not(rest_, is_letter)});
    rest_.remove_prefix(word.size());
    const auto* month = std::ranges::find_if(kMonths, [&](auto name) { return name.starts_with(word); });
    require(word.size() >= 3 && month != kMonths.end());
    return static_cast<int>(month - kMonths.begin()) + 1;
  }

  /// Takes a name such as America/Port-au-Prince or Etc/GMT+5.
  std::string_view zone_name() {
    const auto is_part = [](char c) {
      return is_letter(c) || is_digit(c) || std::ranges::count(std::string_view("/_+-"), c) > 0;
    };
    const std::string_view name(rest_.begin(), std::ranges::find_if_not(rest_, is_part));
    rest_.remove_prefix(name.size());
    return name;
  }

  /// The digits after a decimal mark, in billionths.
  std::int64_t billionths() {
    const std::size_t digits = digits_ahead();
    std::int64_t value = number(1, 9);
    for (std::size_t place = digits; place < 9; ++place) value *= 10;
    skip_run_of("0123456789");
    return value;
  }

 private:
  std::string_view rest_;
  bool valid_ = true;
};

struct Date {
  int year = 0;
  int month = 0;
  int day = 0;
  bool short_year = false;
};

void skip_date_separator(FieldScanner& in) { in.require(in.skip("-") || in.skip_run_of("/., ")); }

/// The centuries of POSIX's %y.
int scan_short_year(FieldScanner& in, std::size_t digits = 2) {
  return 1969 + ((in.number(digits, digits) + 31) % 100);
}

Date scan_year_first(FieldScanner& in) {
  const std::size_t digits = in.digits_ahead();
  if (digits >= 8) return {.year = in.number(4, 4), .month = in.number(2, 2), .day = in.number(2, 2)};
  const int year = in.number(4, 4);
  const bool may_be_a_month = digits == 6 || in.skip("-");
  if (!may_be_a_month) skip_date_separator(in);
  const int month = in.at_letter() ? in.month_name() : in.number(1, 2);
  if (may_be_a_month && in.done()) return {.year = year, .month = month, .day = 1};
  in.require(digits == 4);
  skip_date_separator(in);
  return {.year = year, .month = month, .day = in.number(1, 2)};
}

Date scan_short_year_first(FieldScanner& in) {
  const std::size_t digits = in.digits_ahead();
  const bool compact = digits == 5 || digits == 6 || digits == 10 || digits == 12;
  const int year = scan_short_year(in, digits == 5 ? 1 : 2);
  if (!compact) skip_date_separator(in);
  const int month = in.at_letter() ? in.month_name() : in.number(1, 2);
  if (!compact) skip_date_separator(in);
  return {.year = year, .month = month, .day = in.number(1, 2), .short_year = true};
}

/// A date such as 02012024 loses its leading zero where it was saved as a number.
Date scan_compact_year_last(FieldScanner& in, TimeForm form) {
  const std::size_t digits = in.digits_ahead();
  in.require(digits <= 8 || digits % 2 == 0);
  const int first = in.number(1, digits % 2 == 0 ? 2 : 1);
  const int second = in.number(2, 2);
  const bool month_first = form == TimeForm::kMonthFirst;
  return {.year = digits <= 6 ? scan_short_year(in) : in.number(4, 4),
          .month = month_first ? first : second,
          .day = month_first ? second : first,
          .short_year = digits <= 6};
}

Date scan_year_last(FieldScanner& in, TimeForm form) {
  const bool first_is_name = in.at_letter();
  const int first = first_is_name ? in.month_name() : in.number(1, 2);
  skip_date_separator(in);
  const bool second_is_name = !first_is_name && in.at_letter();
  const int second = second_is_name ? in.month_name() : in.number(1, 2);
  skip_date_separator(in);
  in.require((first_is_name || second_is_name) == (form == TimeForm::kYearFirst));
  const bool month_first = first_is_name || form == TimeForm::kMonthFirst;
  const bool short_year = in.digits_ahead() == 2;
  const int year = short_year ? scan_short_year(in) : in.number(4, 4);
  return {.year = year,
          .month = month_first ? first : second,
          .day = month_first ? second : first,
          .short_year = short_year};
}

Date scan_fields(FieldScanner& in, TimeForm form) {
  const std::size_t digits = in.digits_ahead();
  if (form == TimeForm::kYearFirst && digits >= 4) return scan_year_first(in);
  if (form == TimeForm::kShortYearFirst) return scan_short_year_first(in);
  return digits >= 5 ? scan_compact_year_last(in, form) : scan_year_last(in, form);
}

/// The start of the date.
Timestamp scan_date(FieldScanner& in, TimeForm form) {
  const auto [year, month, day, short_year] = scan_fields(in, form);
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  const bool valid = year >= kFirstYear && year <= kLastYear && date.ok();
  in.require(valid);
  return {.nanoseconds = valid ? seconds_since_1970(date) * kNanosPerSecond : 0,
          .kind = TimeKind::kDate,
          .short_year = short_year};
}

int scan_half_day(FieldScanner& in, int hour) {
  in.skip_run_of(" ");
  const bool afternoon = in.skip("PM") || in.skip("pm");
  if (!afternoon && !in.skip("AM") && !in.skip("am")) return hour;
  in.require(hour >= 1 && hour <= 12);
  return (hour % 12) + (afternoon ? 12 : 0);
}

/// Nanoseconds since midnight. Only where it touches the date may it be an hour alone, or have milliseconds
/// without a mark.
std::int64_t scan_time_of_day(FieldScanner& in, bool touches_date) {
  const std::size_t digits = in.digits_ahead();
  const bool bare_fraction = touches_date && digits == 9;
  in.require(digits != 3);  // Without its leading zeros, 500 is either 05:00 or 00:05:00.
  const std::size_t hour_digits = digits % 2 == 1 && !bare_fraction ? 1 : 2;
  const int dial_hour = in.number(hour_digits, hour_digits);
  const bool colons = in.skip(":");
  const int minute = touches_date && digits == 2 && !colons ? 0 : in.number(2, 2);
  const bool has_seconds = colons ? in.skip(":") : in.digits_ahead() > 0;
  const int second = has_seconds ? in.number(2, 2) : 0;
  const std::int64_t fraction = bare_fraction || (has_seconds && in.skip_run_of(".,")) ? in.billionths() : 0;
  const int hour = scan_half_day(in, dial_hour);
  in.require(hour < 24 && minute < 60 && second < 60);
  return (((hour * 3600) + (minute * 60) + second) * kNanosPerSecond) + fraction;
}

/// Nanoseconds east of UTC, where the text gives them.
std::optional<std::int64_t> scan_offset(FieldScanner& in) {
  in.skip_run_of(" ");
  const bool named = in.skip_run_of("Zz") || in.skip("UTC") || in.skip("GMT");
  const bool west = in.skip("-");
  if (!west && !in.skip("+")) return named ? std::optional<std::int64_t>(0) : std::nullopt;
  const int hours = in.number(1, 2);
  const int minutes = in.skip(":") || in.digits_ahead() > 0 ? in.number(2, 2) : 0;
  in.require(hours < 24 && minutes < 60);
  return ((hours * 3600) + (minutes * 60)) * (west ? -kNanosPerSecond : kNanosPerSecond);
}

void set_offset(Timestamp& stamp, std::int64_t nanoseconds) {
  stamp.nanoseconds -= nanoseconds;
  stamp.offset = static_cast<std::int32_t>(nanoseconds / kNanosPerSecond);
  stamp.kind = TimeKind::kMoment;
}

/// Abbreviations with one meaning in markets, and their hours east of UTC. CST, IST and BST have several.
constexpr std::array<std::pair<std::string_view, int>, 20> kAbbreviations{
    {{"EST", -5}, {"EDT", -4}, {"CDT", -5},  {"MST", -7},  {"MDT", -6},  {"PST", -8}, {"PDT", -7},
     {"CET", 1},  {"CEST", 2}, {"EET", 2},   {"EEST", 3},  {"MSK", 3},   {"HKT", 8},  {"SGT", 8},
     {"JST", 9},  {"KST", 9},  {"AEST", 10}, {"AEDT", 11}, {"NZST", 12}, {"NZDT", 13}}};

/// Takes copies, so that the common path keeps them in registers.
[[gnu::noinline]] std::optional<Timestamp> with_zone(FieldScanner in, Timestamp stamp) {
  in.skip_run_of(" ");
  const bool brackets = in.skip("[");
  in.require(in.at_letter());
  const std::string_view name = in.zone_name();
  in.require(!brackets || in.skip("]"));
  const bool is_place = name.find('/') != std::string_view::npos;
  in.require(is_place || (stamp.kind != TimeKind::kDate && name.size() >= 2 && name.size() <= 8 &&
                          std::ranges::all_of(name, is_letter)));
  if (!in.done()) return std::nullopt;
  if (!is_place && stamp.kind == TimeKind::kMoment) return stamp;
  const auto* known = std::ranges::find(kAbbreviations, name, &std::pair<std::string_view, int>::first);
  if (known == kAbbreviations.end()) {
    stamp.zone = name;
  } else {
    set_offset(stamp, known->second * (3600 * kNanosPerSecond));
  }
  return stamp;
}

[[gnu::flatten]] std::optional<Timestamp> parse_calendar(std::string_view text, TimeForm form) {
  FieldScanner in(without_zero_fraction(text));
  Timestamp stamp = scan_date(in, form);
  const bool touches_date = !in.skip_run_of(" Tt_,");
  if (in.digits_ahead() > 0) {
    stamp.nanoseconds += scan_time_of_day(in, touches_date);
    stamp.kind = TimeKind::kClock;
  }
  if (const std::optional<std::int64_t> offset = scan_offset(in)) set_offset(stamp, *offset);
  return in.done() ? std::optional(stamp) : with_zone(in, stamp);
}

struct EpochUnit {
  std::string_view name;
  std::int64_t nanoseconds;
};

// Any time from May 1970 on falls in the range of one unit only.
EpochUnit unit_of(std::int64_t stamp) {
  const auto below = [stamp](std::int64_t bound) { return stamp > -bound && stamp < bound; };
  if (below(10'000'000'000)) return {.name = "seconds", .nanoseconds = kNanosPerSecond};
  if (below(10'000'000'000'000)) return {.name = "milliseconds", .nanoseconds = 1'000'000};
  if (below(10'000'000'000'000'000)) return {.name = "microseconds", .nanoseconds = 1'000};
  return {.name = "nanoseconds", .nanoseconds = 1};
}

std::string_view whole_part(std::string_view text) {
  return {text.begin(), std::ranges::find_if(text, [](char c) { return c == '.' || c == ','; })};
}

bool is_in_range(std::int64_t ticks, std::int64_t tick) {
  std::int64_t time = 0;
  return !__builtin_mul_overflow(ticks, tick, &time) && time >= kEarliestSecond * kNanosPerSecond &&
         time < (kLatestSecond + 1) * kNanosPerSecond;
}

std::optional<Timestamp> parse_epoch(std::string_view text) {
  if (const std::optional<std::int64_t> stamp = parse_integer(text)) {
    const std::int64_t unit = unit_of(*stamp).nanoseconds;
    return is_in_range(*stamp, unit) ? std::optional(Timestamp{.nanoseconds = *stamp * unit}) : std::nullopt;
  }
  const std::string_view whole = whole_part(text);
  const std::optional<std::int64_t> stamp = parse_integer(whole);
  FieldScanner tail(text.substr(whole.size()));
  const std::int64_t billionths = tail.skip(".") || tail.skip(",") ? tail.billionths() : 0;
  if (!stamp || !tail.done()) return std::nullopt;
  const std::int64_t unit = unit_of(*stamp).nanoseconds;
  if (!is_in_range(*stamp, unit)) return std::nullopt;
  const std::int64_t fraction = billionths * unit / kNanosPerSecond;
  return Timestamp{.nanoseconds = (*stamp * unit) + (text.starts_with('-') ? -fraction : fraction)};
}

}  // namespace

std::optional<Timestamp> parse_timestamp(std::string_view text, TimeForm form) {
  return form == TimeForm::kEpoch ? parse_epoch(text) : parse_calendar(text, form);
}

std::optional<Timestamp> time_of_stamp(std::int64_t stamp) {
  return time_of_ticks(stamp, unit_of(stamp).nanoseconds);
}

std::optional<Timestamp> time_of_ticks(std::int64_t ticks, std::int64_t tick) {
  return is_in_range(ticks, tick) ? std::optional(Timestamp{.nanoseconds = ticks * tick}) : std::nullopt;
}

std::string_view without_zero_fraction(std::string_view text) {
  if (!text.ends_with(".0")) return text;
  const std::string_view whole = text.substr(0, text.size() - 2);
  return !whole.empty() && std::ranges::all_of(whole, is_digit) ? whole : text;
}

bool is_bare_clock(std::string_view text) {
  text = without_zero_fraction(text);
  return !text.empty() && text.size() <= 6 && std::ranges::all_of(text, is_digit);
}

bool is_clock(std::string_view text) {
  // No number up to 23:59:59.999 without its marks is a likely Unix stamp.
  const std::optional<std::int64_t> number = parse_integer(whole_part(text));
  return (number && *number >= 0 && *number < 240'000'000 && !parse_calendar(text, TimeForm::kYearFirst)) ||
         is_bare_clock(text) || !is_timestamp(text);
}

std::string_view without_clock(std::string_view text) {
  const std::size_t colon = text.find(':');
  return colon == std::string_view::npos ? text : text.substr(0, text.find_last_of(" T", colon));
}

std::string iso_time(std::int64_t nanoseconds) {
  const std::chrono::sys_time<std::chrono::nanoseconds> time{std::chrono::nanoseconds(nanoseconds)};
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(time - day);
  std::string fraction = fmt::format(".{:09}", clock.subseconds().count());
  fraction.erase(fraction.find_last_not_of(".0") + 1);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count(), fraction);
}

bool is_timestamp(std::string_view text) {
  constexpr std::array kForms{TimeForm::kEpoch, TimeForm::kYearFirst, TimeForm::kDayFirst,
                              TimeForm::kMonthFirst, TimeForm::kShortYearFirst};
  return std::ranges::any_of(kForms, [&](TimeForm form) { return parse_timestamp(text, form).has_value(); });
}

std::string_view epoch_unit(std::string_view text) {
  return unit_of(parse_integer(whole_part(text)).value_or(0)).name;
}

}  // namespace headroom::io
