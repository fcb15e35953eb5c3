#include "io/prices/table/dialect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "io/text/text.hpp"

namespace headroom::io {
namespace {

using DateOrder = PriceOptions::DateOrder;

// Spreadsheets count days from 1900: these are the years 1927 to 2119.
constexpr double kFirstSerialDay = 10'000;
constexpr double kLastSerialDay = 80'000;
// In a frame, a smaller number counts bars.
constexpr double kSmallestStamp = 1e8;
constexpr std::size_t kDialectRows = 1000;
constexpr std::array kDateForms{TimeForm::kYearFirst, TimeForm::kDayFirst, TimeForm::kMonthFirst,
                                TimeForm::kShortYearFirst};

std::optional<TimeForm> proven_order(std::string_view cell) {
  const bool day_first = parse_timestamp(cell, TimeForm::kDayFirst).has_value();
  if (day_first == parse_timestamp(cell, TimeForm::kMonthFirst).has_value()) return std::nullopt;
  return day_first ? TimeForm::kDayFirst : TimeForm::kMonthFirst;
}

class TimeFormFinder {
 public:
  TimeFormFinder(PriceTable& table, std::size_t column, DateOrder asked)
      : table_(table), column_(column), asked_(asked), first_(table.rows.cell(column)) {}

  TimeForm find() {
    const std::optional<TimeForm> form = is_formatted_number(first_) ? form_of_digits() : form_of_text();
    if (!form) return unix_stamps();
    if (parse_timestamp(first_, *form).value_or(Timestamp{}).short_year) {
      table_.notes.emplace_back("took years of two digits as 1969 to 2068");
    }
    return *form;
  }

 private:
  [[nodiscard]] bool reads(TimeForm form) const { return parse_timestamp(first_, form).has_value(); }
  [[noreturn]] void refuse(const char* what, const Words& cause) const {
    table_.source.refuse_at(table_.rows.line(), {fmt::format("the {} {} ", what, excerpt(first_)), cause});
  }

  [[nodiscard]] TimeForm asked_form() const {
    if (asked_ == DateOrder::kYearFirst) return TimeForm::kShortYearFirst;
    return asked_ == DateOrder::kDayFirst ? TimeForm::kDayFirst : TimeForm::kMonthFirst;
  }

  [[noreturn]] void refuse_short_year() const {
    refuse("date", {"is ambiguous: its year has two digits; pass ", option("date_order", "day-first"), ", ",
                    option("date_order", "month-first"), " or ", option("date_order", "year-first")});
  }

  TimeForm day_or_month_first() {
    PriceRows rows = table_.rows;
    std::optional<TimeForm> order;
    for (bool more = true; more && !order; more = rows.next()) order = proven_order(rows.cell(column_));
    // No country writes the month first with points.
    if (!order && first_.substr(0, 3).find('.') != std::string::npos) order = TimeForm::kDayFirst;
    if (!order) {
      refuse("date", {"is ambiguous: no row shows whether the day or the month comes first",
                      pass_either("date_order", "day-first", "month-first")});
    }
    table_.notes.emplace_back(
        fmt::format("dates have the {} first", order == TimeForm::kDayFirst ? "day" : "month"));
    return *order;
  }

  std::optional<TimeForm> form_of_text() {
    if (asked_ == DateOrder::kYearFirst && reads(TimeForm::kShortYearFirst) && !has_long_year())
      return asked_form();
    if (reads(TimeForm::kYearFirst)) return TimeForm::kYearFirst;
    if (std::ranges::none_of(kDateForms, [&](TimeForm form) { return reads(form); })) return std::nullopt;
    if (asked_ != DateOrder::kAuto) return asked_form();
    if (!has_long_year()) refuse_short_year();
    return day_or_month_first();
  }

  [[nodiscard]] bool has_long_year() const {
    return std::ranges::any_of(kDateForms, [&](TimeForm form) {
      return !parse_timestamp(first_, form).value_or(Timestamp{.short_year = true}).short_year;
    });
  }

  /// For each of kDateForms, the share of the first rows that it reads.
  [[nodiscard]] std::array<double, kDateForms.size()> shares_read() const {
    constexpr std::int64_t kYear1800 = -5'364'662'400'000'000'000;
    std::array<double, kDateForms.size()> shares{};
    PriceRows rows = table_.rows;
    std::size_t count = 0;
    for (bool more = true; more && count < kDialectRows; more = rows.next(), ++count) {
      for (std::size_t form = 0; form < kDateForms.size(); ++form) {
        const std::optional<Timestamp> stamp = parse_timestamp(rows.cell(column_), kDateForms[form]);
        shares[form] += stamp && (first_.size() == 8 || stamp->nanoseconds >= kYear1800) ? 1 : 0;
      }
    }
    for (double& share : shares) share /= static_cast<double>(count);
    return shares;
  }

  /// Returns nothing for Unix stamps, which the column's name may announce, or which do not read as dates.
  std::optional<TimeForm> form_of_digits() {
    const std::string name =
        column_ < table_.columns.header.size() ? plain_name(table_.columns.header[column_]) : "";
    const std::size_t digits = std::min(first_.find('.'), first_.size());
    if (name.starts_with("unix") || name.starts_with("epoch")) return std::nullopt;
    if (digits == 4 && first_ >= "1700" && first_ < "2200")
      refuse("time", "is ambiguous: it may be a year; write it as a date, or name the column unix");
    if (digits < 5) return std::nullopt;
    if (digits == 13) return std::nullopt;  // Milliseconds: no compact date has 13 digits.
    // A spreadsheet's days, and the Unix seconds of 2001 to 2030, may read as dates by chance.
    const bool by_chance = digits == 5 || (digits == 10 && first_ >= "10" && first_ < "19");
    if (by_chance && asked_ == DateOrder::kAuto) return std::nullopt;
    const auto shares = shares_read();
    const double best = std::ranges::max(shares);
    if (by_chance ? best < 1 : best < (digits > 8 ? 0.9 : 0.5)) return std::nullopt;
    const auto fits = [&](TimeForm form) {
      return shares[std::ranges::find(kDateForms, form) - kDateForms.begin()] == best;
    };
    const bool long_year_first =
        fits(TimeForm::kYearFirst) && (digits >= 8 || std::ranges::count(shares, best) == 1);
    const bool asks_year_last = asked_ == DateOrder::kDayFirst || asked_ == DateOrder::kMonthFirst;
    if (asks_year_last && fits(asked_form())) return asked_form();
    if (long_year_first) return TimeForm::kYearFirst;
    if (by_chance && !fits(asked_form())) return std::nullopt;
    if (asked_ != DateOrder::kAuto) return asked_form();
    if (digits <= 6 || (!fits(TimeForm::kDayFirst) && !fits(TimeForm::kMonthFirst))) refuse_short_year();
    return day_or_month_first();
  }

  TimeForm unix_stamps() {
    const std::optional<double> point = parse_formatted(first_, DecimalMark::kPoint);
    const std::optional<double> value = point ? point : parse_formatted(first_, DecimalMark::kComma);
    if (!value) return TimeForm::kEpoch;
    if (*value >= kFirstSerialDay && *value <= kLastSerialDay) {
      refuse("time", "is ambiguous: it may be a spreadsheet's day number; format the column as dates");
    }
    if (*value != 0 && first_.find_first_of("eE") != std::string::npos) {
      refuse("time", "has an exponent and may have been rounded; write all its digits");
    }
    if (table_.source.in_memory() && std::abs(*value) < kSmallestStamp) {
      refuse("time", {"is no Unix stamp; pass datetimes or, for no times, ", option("columns", "time=")});
    }
    table_.notes.emplace_back(fmt::format("times are Unix {}", epoch_unit(first_)));
    return TimeForm::kEpoch;
  }

  PriceTable& table_;
  std::size_t column_;
  DateOrder asked_;
  std::string first_;
};

}  // namespace

DecimalMark find_decimal_mark(PriceTable& table, PriceOptions::Decimal asked) {
  if (asked == PriceOptions::Decimal::kPoint) return DecimalMark::kPoint;
  if (asked == PriceOptions::Decimal::kComma) return DecimalMark::kComma;
  std::vector<std::size_t> texts;
  const auto add = [&](Column column) {
    if (column && table.rows.typed(*column) == nullptr) texts.push_back(*column);
  };
  std::ranges::for_each(table.columns.fields, add);
  add(table.columns.adjusted);
  std::ranges::for_each(table.columns.extras, add);
  std::string_view doubtful;
  std::size_t doubtful_line = 0;
  PriceRows rows = table.rows;
  for (bool more = !texts.empty(); more; more = rows.next()) {
    for (const std::size_t column : texts) {
      const std::string_view cell = rows.cell(column);
      const std::optional<DecimalMark> mark = proven_mark(cell);
      if (mark == DecimalMark::kComma) {
        table.notes.emplace_back(
            fmt::format("numbers have decimal commas, as {} shows", table.source.place(rows.line())));
      }
      if (mark) return *mark;
      if (!doubtful.empty() || !has_doubtful_comma(cell)) continue;
      doubtful = cell;
      doubtful_line = rows.line();
    }
  }
  if (!doubtful.empty()) {
    table.source.refuse_at(doubtful_line,
                           {doubtful_comma_cause(doubtful), pass_either("decimal", "comma", "point")});
  }
  if (rows.text().separator() == ';') table.notes.emplace_back("took points as decimal marks");
  return DecimalMark::kPoint;
}

TimeForm find_time_form(PriceTable& table, DateOrder asked) {
  const Column time = table.columns.time;
  return time ? TimeFormFinder(table, *time, asked).find() : TimeForm::kEpoch;
}

std::size_t find_clock_digits(PriceTable& table) {
  const Column clock = table.columns.time_of_day;
  if (!clock || !is_bare_clock(table.rows.cell(*clock))) return 0;
  std::size_t digits = 0;
  std::int64_t latest = 0;
  PriceRows rows = table.rows;
  for (bool more = true; more && digits <= 4; more = rows.next()) {
    const std::string_view cell = without_zero_fraction(rows.cell(*clock));
    if (!is_bare_clock(cell)) continue;
    digits = std::max(digits, cell.size());
    latest = std::max(latest, parse_integer(cell).value_or(0));
  }
  if (digits > 4) return 6;
  if (digits > 2 || latest == 0 || latest > 24) return 4;
  table.notes.emplace_back("took the times of day as hours");
  return 2;
}

}  // namespace headroom::io
