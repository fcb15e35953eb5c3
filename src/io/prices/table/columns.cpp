#include "io/prices/table/columns.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "io/text/numbers.hpp"
#include "io/text/text.hpp"
#include "io/text/timestamps.hpp"

namespace headroom::io {
namespace {

constexpr int kSampledRows = 100;

bool is_date(std::string_view cell) { return is_timestamp(cell) && !is_formatted_number(cell); }

/// A compact date, or a Unix stamp from 1980 to 2099.
bool is_likely_time(std::string_view cell) {
  constexpr std::int64_t kEarliest = 315'532'800'000'000'000;
  constexpr std::int64_t kLatest = 4'102'444'800'000'000'000;
  if (!parse_integer(cell)) return false;
  if (cell.size() >= 8 && parse_timestamp(cell, TimeForm::kYearFirst)) return true;
  const std::int64_t time = parse_timestamp(cell, TimeForm::kEpoch).value_or(Timestamp{}).nanoseconds;
  return time >= kEarliest && time < kLatest;
}

/// Times are monotonic within a symbol. That tells them from turnover, whose numbers are as large.
bool runs_like_times(PriceRows rows, std::size_t column) {
  int rises = 0;
  int falls = 0;
  std::int64_t previous = parse_integer(rows.cell(column)).value_or(0);
  for (int row = 1; row < kSampledRows && rows.next(); ++row) {
    if (!is_likely_time(rows.cell(column))) return false;
    const std::int64_t value = parse_integer(rows.cell(column)).value_or(0);
    rises += value > previous ? 1 : 0;
    falls += value < previous ? 1 : 0;
    previous = value;
  }
  return 10 * std::min(rises, falls) <= std::max(rises, falls) &&
         (rises + falls > 0 || rows.frame() == nullptr);
}

/// A column named "adjusted" may instead be a flag, or be empty.
bool holds_a_price(PriceRows rows, std::size_t column) {
  do {
    const std::string_view cell = rows.cell(column);
    const double value = parse_real(cell).value_or(-1);
    if (is_formatted_number(cell) && value != 0 && value != 1) return true;
  } while (rows.next());
  return false;
}

/// Judged by its first value.
bool holds_numbers(PriceRows rows, std::size_t column) {
  if (const FrameColumn* values = rows.typed(column)) return values->holds_numbers();
  while (means_missing(rows.cell(column))) {
    if (!rows.next()) return true;
  }
  std::string_view cell = rows.cell(column);
  if (cell.ends_with('%')) cell.remove_suffix(1);
  return is_formatted_number(cell) || parse_truth(cell) || lowercase(cell).ends_with("inf");
}

/// As pandas writes an index without a name.
bool is_unnamed(std::string_view name) {
  const std::string plain = plain_name(name);
  return name.empty() || plain == "index" || plain == "unnamed0";
}

class ColumnFinder {
 public:
  ColumnFinder(PriceTable& table, std::size_t header_line, const PriceOptions& options)
      : table_(table),
        columns_(table.columns),
        header_line_(header_line),
        named_(find_named_columns(columns_.header, options.symbol)),
        roles_(named_.roles) {
    for (std::size_t role = 0; role < kRoleNames.size(); ++role) {
      const auto choice = options.columns.find(std::string(kRoleNames[role]));
      if (choice != options.columns.end()) choose(role, choice->second);
    }
    for (std::size_t field = 0; field < kBarFields && chosen(kCloseField); ++field) {
      if (!chosen_[field] && !roles_[field])
        roles_[field] = find_beside_close(columns_.header, *roles_[kCloseField], field);
    }
  }

  void assign(const std::vector<std::string>& extras) {
    place_time();
    place_symbol();
    const std::size_t close = place_close();
    if (!columns_.time) require_no_time();
    std::copy_n(roles_.begin(), kBarFields, columns_.fields.begin());
    if (table_.source.in_memory()) leave_out_unusable_extras();
    place_adjusted(close);
    add_twins();
    for (const std::string& wanted : extras) add_extra(wanted);
    columns_.fewest_cells = std::max(columns_.fewest_cells, columns_.time.value_or(0) + 1);
    if (!chosen_[kCloseField] && plain_name(name(close)) != "close") {
      table_.notes.emplace_back(fmt::format("took column {} as the close", excerpt(name(close))));
    }
  }

 private:
  [[nodiscard]] std::size_t width() const { return columns_.most_cells; }
  [[nodiscard]] std::string_view first(std::size_t column) const { return table_.rows.cell(column); }
  [[nodiscard]] std::string_view name(std::size_t column) const {
    return column < columns_.header.size() ? std::string_view(columns_.header[column]) : "";
  }
  [[nodiscard]] std::size_t first_index_level() const {
    return table_.rows.frame() == nullptr ? width() : table_.rows.frame()->first_index_level();
  }
  [[nodiscard]] bool has_role(std::size_t column) const {
    return std::ranges::count(roles_, Column(column)) > 0 || column == columns_.time ||
           column == columns_.time_of_day;
  }
  [[nodiscard]] Column chosen(std::size_t role) const { return chosen_[role] ? roles_[role] : Column(); }

  [[noreturn]] void refuse(const Words& cause) const {
    if (table_.source.counts_bars) table_.source.refuse(cause);
    table_.source.refuse_at(header_line_, cause);
  }

  [[nodiscard]] std::string found() const {
    return columns_.header.empty() ? fmt::format("found {} columns and no header", width())
                                   : "found " + list_names(columns_.header);
  }

  /// An empty choice leaves the role out.
  void choose(std::size_t role, const std::string& choice) {
    const Column column = find_chosen_column(columns_.header, width(), choice);
    if (!column && !choice.empty()) {
      refuse({option("columns"), fmt::format(" gives {} as the {}, which is no column: {}", excerpt(choice),
                                             kRoleNames[role], found())});
    }
    for (std::size_t other = 0; other < roles_.size(); ++other) {
      if (!chosen_[other] && roles_[other] == column) roles_[other].reset();
    }
    roles_[role] = column;
    chosen_[role] = true;
  }

  [[nodiscard]] Column find_index_of_times() const {
    for (std::size_t column = first_index_level(); column < width(); ++column) {
      const FrameColumn* values = table_.rows.typed(column);
      if (values == nullptr ? is_date(first(column)) : !values->holds_numbers()) return column;
    }
    return std::nullopt;
  }

  Column find_time_by_contents() {
    for (std::size_t column = 0; column < width(); ++column) {
      if (!has_role(column) && is_date(first(column))) return column;
    }
    for (std::size_t column = 0; column < width(); ++column) {
      if (has_role(column) || !is_likely_time(first(column))) continue;
      if (is_unnamed(name(column))) return column;
      if (!runs_like_times(table_.rows, column)) continue;
      table_.notes.emplace_back(fmt::format("took column {} as the time", excerpt(name(column))));
      return column;
    }
    return std::nullopt;
  }

  void place_time() {
    if (chosen_[kTimeRole] && !roles_[kTimeRole] && !chosen(kDateRole) && !chosen(kEndRole)) return;
    Column& time = columns_.time;
    for (const std::size_t role : {kTimeRole, kDateRole, kEndRole}) time = time ? time : chosen(role);
    const Column index = time ? Column() : find_index_of_times();
    const bool is_settled = time || index;
    for (const Column next : {index, roles_[kTimeRole], roles_[kEndRole]}) time = time ? time : next;
    if (!time && roles_[kDateRole] && is_timestamp(first(*roles_[kDateRole])) &&
        !is_bare_clock(first(*roles_[kDateRole])))
      time = roles_[kDateRole];
    if (!time) time = find_time_by_contents();
    if (!time && columns_.header.empty()) time = 0;

    Column clock = chosen_[kTimeRole] ? roles_[kTimeRole] : chosen(kEndRole);
    if (!clock && !chosen_[kTimeRole]) clock = named_.clock;
    Column date = index ? index : roles_[kDateRole];
    if (!clock && roles_[kEndRole] && is_clock(first(*roles_[kEndRole]))) clock = roles_[kEndRole];
    if (!date && clock && is_clock(first(*clock)) && !is_formatted_number(first(*clock)))
      date = find_time_by_contents();
    if (clock && date && clock != date) place_clock(*date, *clock, is_settled);
    const Column finest = columns_.time_of_day ? columns_.time_of_day : time;
    columns_.times_mark_ends = finest && finest == roles_[kEndRole];
  }

  /// A "time" column beside a "date" holds either the time of day or the whole timestamp.
  void place_clock(std::size_t date, std::size_t clock, bool is_settled) {
    if (is_clock(first(clock))) {
      const std::string_view day = first(date);
      const bool has_own_clock =
          day.substr(without_clock(day).size()).find_first_of("123456789") != std::string_view::npos;
      columns_.time = date;
      columns_.time_of_day = has_own_clock ? Column() : clock;
    } else if (columns_.time == date && !is_settled) {
      columns_.time = clock;
    }
  }

  /// An index of symbols and times often leaves its levels without names.
  void place_symbol() {
    for (std::size_t column = first_index_level(); column < width(); ++column) {
      const bool is_free =
          columns_.time && !chosen_[kSymbolRole] && !roles_[kSymbolRole] && !has_role(column);
      const bool has_levels = width() - first_index_level() > 1;
      if (is_free && has_levels && table_.rows.typed(column) == nullptr) roles_[kSymbolRole] = column;
    }
    columns_.symbol = roles_[kSymbolRole];
    columns_.names_the_symbol = named_.names_the_symbol;
  }

  /// Beside the time, a single column is the close, whatever it is named after.
  [[nodiscard]] Column find_only_value() const {
    const auto is_named = [&](std::size_t role) { return roles_[role].has_value(); };
    if (std::ranges::any_of(std::array{kOpenField, kHighField, kLowField, kVolumeField}, is_named)) return {};
    std::vector<std::size_t> others;
    for (std::size_t column = 0; column < first_index_level(); ++column) {
      if (!has_role(column) && (!name(column).empty() || !first(column).empty())) others.push_back(column);
    }
    if (others.size() == 2)
      std::erase_if(others, [&](std::size_t column) { return is_unnamed(name(column)); });
    return others.size() == 1 ? Column(others.front()) : Column();
  }

  std::size_t place_close() {
    Column& close = roles_[kCloseField];
    if (!close && !named_.rival_closes.empty()) {
      refuse({fmt::format("each of the columns {} may be the close, and a sweep takes one instrument; pass ",
                          list_names(named_.rival_closes)),
              option("symbol", "NAME"), " or ", option("columns", "close=NAME")});
    }
    if (!close) close = roles_[kAdjustedRole];
    if (!close && !chosen_[kCloseField]) close = find_only_value();
    if (!close) refuse({"the prices have no close column: ", found(), pass_columns()});
    return *close;
  }

  /// Closes in memory need no times, but dates in an unknown form may be newest first.
  void require_no_time() const {
    if (!table_.source.in_memory()) refuse({"the header names no time column: ", found(), pass_columns()});
    for (std::size_t column = first_index_level(); column < width() && !chosen_[kTimeRole]; ++column) {
      if (has_role(column) || table_.rows.typed(column) != nullptr ||
          std::ranges::none_of(first(column), is_digit))
        continue;
      refuse(
          {fmt::format("the index starts with {}, which is no time; convert it, or to take the rows in their "
                       "order pass ",
                       excerpt(first(column))),
           option("columns", "time=")});
    }
  }

  /// Few rules read these columns, so in a frame an unusable one is left out and is no error.
  void leave_out_unusable_extras() {
    for (const std::size_t field : {kHighField, kLowField, kVolumeField}) {
      Column& column = columns_.fields[field];
      if (!column || chosen_[field]) continue;
      const std::string_view cell = first(*column);
      if (means_missing(cell) || is_formatted_number(cell) || parse_shortened(cell, DecimalMark::kPoint) ||
          parse_shortened(cell, DecimalMark::kComma))
        continue;
      table_.notes.emplace_back(
          fmt::format("left out the {}, since {} is not a number", kRoleNames[field], excerpt(cell)));
      column.reset();
    }
  }

  void place_adjusted(std::size_t close) {
    if (!names_an_adjusted_price(name(close))) {
      columns_.adjusted = roles_[kAdjustedRole] == close ? Column() : roles_[kAdjustedRole];
      if (columns_.adjusted && !chosen_[kAdjustedRole] && !holds_a_price(table_.rows, *columns_.adjusted)) {
        table_.notes.emplace_back(
            fmt::format("left out column {}, which holds no prices", excerpt(name(*columns_.adjusted))));
        columns_.adjusted.reset();
      }
      return;
    }
    for (std::size_t field = 0; field < kCloseField; ++field) {
      const Column column = columns_.fields[field];
      if (column && !chosen_[field] && !names_an_adjusted_price(name(*column)))
        columns_.close_alone_is_adjusted = true;
    }
  }

  /// A name in its own case wins. The bar's own columns keep their usual names, so a `t` or an `h` among them
  /// leaves that name to a parameter.
  void add_extra(const std::string& wanted) {
    const std::vector<std::string>& header = columns_.header;
    const bool is_exact = std::ranges::count(header, wanted) > 0;
    Column found;
    for (std::size_t column = 0; column < header.size(); ++column) {
      const bool matches =
          is_exact ? header[column] == wanted : lowercase(header[column]) == lowercase(wanted);
      const bool is_used = std::ranges::count(columns_.fields, Column(column)) > 0 ||
                           column == columns_.time || column == columns_.time_of_day ||
                           column == columns_.symbol;
      if (!matches || is_used || !holds_numbers(table_.rows, column)) continue;
      if (found)
        refuse(fmt::format("columns {} and {} are both named {}", *found + 1, column + 1, excerpt(wanted)));
      found = column;
    }
    if (found && std::ranges::count(columns_.extras, *found) == 0) columns_.extras.push_back(*found);
  }

  void add_twins() {
    for (std::size_t field = 0; field < kBarFields; ++field) {
      const Column column = columns_.fields[field];
      const std::string plain = column && !chosen_[field] ? plain_name(name(*column)) : "";
      for (std::size_t other = 0; column && !plain.empty() && other < columns_.header.size(); ++other) {
        if (other != *column && plain_name(name(other)) == plain) columns_.twins.emplace_back(*column, other);
      }
    }
  }

  PriceTable& table_;
  PriceColumns& columns_;
  std::size_t header_line_;
  NamedColumns named_;
  Roles roles_;
  std::array<bool, kRoleNames.size()> chosen_{};
};

}  // namespace

void assign_columns(PriceTable& table, std::size_t header_line, const PriceOptions& options) {
  ColumnFinder(table, header_line, options).assign(options.extra_columns);
}

PriceTable table_of_frame(const Frame& frame, const std::filesystem::path& path,
                          const PriceOptions& options) {
  PriceTable table{.source = {.path = path, .counts_bars = true},
                   .rows = PriceRows(frame),
                   .columns = {.most_cells = frame.names().size(), .header = frame.names()}};
  if (frame.rows() == 0) table.source.refuse("the prices have no bars");
  assign_columns(table, 1, options);
  return table;
}

}  // namespace headroom::io
