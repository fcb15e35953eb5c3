#include "io/prices/table/header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "io/text/numbers.hpp"
#include "io/text/text.hpp"
#include "io/text/timestamps.hpp"

namespace headroom::io {
namespace {

using Cells = std::span<const std::string_view>;

constexpr std::string_view kSeparators = ",;\t|";
constexpr int kMostTitleRows = 100;
constexpr std::size_t kMostHeaderBytes = 1 << 20;

bool is_value(std::string_view cell) { return is_formatted_number(cell) || is_timestamp(cell); }
bool holds_values(Cells cells) { return std::ranges::any_of(cells, is_value); }

std::size_t filled_width(Cells cells) {
  return static_cast<std::size_t>(
      cells.rend() - std::find_if_not(cells.rbegin(), cells.rend(), std::mem_fn(&std::string_view::empty)));
}

/// A bar starts with its time, unless the options give that a number.
bool is_bar(Cells cells, const PriceOptions& options) {
  if (cells.size() < 2) return false;
  std::size_t time = 0;
  for (const char* role : {"close_time", "time", "date"}) {
    const auto chosen = options.columns.find(role);
    if (chosen != options.columns.end())
      time = find_chosen_column({}, cells.size(), chosen->second).value_or(time);
  }
  return is_timestamp(cells[time]) &&
         (holds_values(cells.first(time)) || holds_values(cells.subspan(time + 1)));
}

/// How many columns of a price table the row names; 0 without a close or a name from the options.
std::size_t header_score(Cells cells, const PriceOptions& options) {
  if (cells.size() < 2) return 0;  // A wrong separator leaves every row one cell.
  const std::vector<std::string> header(cells.begin(), cells.end());
  const NamedColumns named = find_named_columns(header, options.symbol);
  const auto chosen =
      static_cast<std::size_t>(std::ranges::count_if(options.columns, [&](const auto& choice) {
        return !parse_integer(choice.second) && find_chosen_column(header, 0, choice.second);
      }));
  if (!named.roles[kCloseField] && named.rival_closes.empty() && chosen == 0) return 0;
  return chosen + named.rival_closes.size() +
         static_cast<std::size_t>(std::ranges::count_if(named.roles, &Column::has_value));
}

struct TableStart {
  char separator = ',';
  std::size_t line = 0;
  bool is_header = false;
  std::size_t header_score = 0;
  std::size_t cells = 0;
};

/// The row above the first bar that names most columns. Failing that, a row of words just above the first
/// bar and as wide, or else that bar.
TableStart find_start(std::string_view text, char separator, const PriceOptions& options) {
  TableStart start{.separator = separator};
  TableStart above = start;
  CsvReader rows(text.substr(0, kMostHeaderBytes), separator);
  for (int row = 0; row <= kMostTitleRows && rows.next(); ++row) {
    TableStart here{.separator = separator, .line = rows.line(), .cells = rows.cells().size()};
    if (is_bar(rows.cells(), options)) {
      // One name in a row of another width is a word of a title.
      if (start.header_score > (start.cells == here.cells ? 0 : 1)) return start;
      if (above.is_header && above.cells == here.cells) return above;
      return start.header_score > 0 ? start : here;
    }
    here.is_header = true;
    here.header_score = header_score(rows.cells(), options);
    if (here.header_score > start.header_score) start = here;
    above = here;
  }
  // A separator that finds one name and no bar must lose to one that finds bars.
  if (start.header_score == 1) start.header_score = 0;
  return start;
}

TableStart find_start(std::string_view text, const PriceOptions& options) {
  TableStart best;
  for (const char separator : kSeparators) {
    const TableStart start = find_start(text, separator, options);
    if (std::pair(start.header_score, start.cells) > std::pair(best.header_score, best.cells)) best = start;
  }
  return best;
}

/// Moves from the header to the first bar, past rows of tickers or units.
void skip_label_rows(PriceTable& table) {
  const std::size_t header_line = table.rows.line();
  for (int row = 0; table.rows.next(); ++row) {
    if (row == kMostTitleRows || holds_values(table.rows.text().cells())) return;
    table.notes.emplace_back(fmt::format("skipped line {}, which holds labels", table.rows.line()));
  }
  table.source.refuse_at(header_line, "no bars follow the header");
}

/// yfinance names each column's symbol in a row of its own, next to the header. This gives which are the
/// symbol's, or nothing where no such row has it.
std::vector<bool> columns_of_symbol(CsvReader rows, std::string_view symbol) {
  constexpr int kRowsOfAHeader = 2;
  for (int row = 0; row < kRowsOfAHeader && !symbol.empty() && rows.next(); ++row) {
    if (plain_name(rows.cells().front()) != "ticker") continue;
    std::vector<bool> own;
    for (const std::string_view cell : rows.cells()) own.push_back(lowercase(cell) == lowercase(symbol));
    if (std::ranges::count(own, true) > 1) return own;
  }
  return {};
}

void read_header(PriceTable& table, const PriceOptions& options, const std::vector<bool>& own_columns) {
  PriceColumns& columns = table.columns;
  const Cells header = table.rows.text().cells();
  columns.header.assign(header.begin(), header.end());
  columns.most_cells = header.size();
  columns.fewest_cells = filled_width(header);
  const std::size_t header_line = table.rows.line();
  for (std::size_t column = 0; column < std::min(own_columns.size(), columns.header.size()); ++column) {
    if (!own_columns[column]) columns.header[column].clear();
  }
  skip_label_rows(table);
  assign_columns(table, header_line, options);
  if (!own_columns.empty()) columns.names_the_symbol = true;
}

/// Without a header, only the exchanges' usual order is assumed, and only if the bars fit it.
std::optional<PriceColumns> columns_by_position(Cells bar, bool has_clock) {
  PriceColumns columns{.time = 0};
  const std::size_t width = filled_width(bar);
  const std::size_t first = has_clock ? 2 : 1;
  columns.time_of_day = has_clock ? Column(1) : Column();
  columns.fewest_cells = columns.most_cells = width;
  if (width == first + 1) {
    columns.fields[kCloseField] = first;
    return columns;
  }
  columns.order_is_assumed = true;
  std::array<double, kBarFields> values{};
  for (std::size_t field = 0; field < kBarFields && first + field < width; ++field) {
    columns.fields[field] = first + field;
    std::string cell(bar[first + field]);
    std::ranges::replace(cell, ',', '.');
    values[field] = parse_real(cell).value_or(0);
  }
  const auto [open, high, low, close, volume] = values;
  const bool ordered = low > 0 && low <= std::min(open, close) && std::max(open, close) <= high;
  return ordered ? std::optional(columns) : std::nullopt;
}

std::optional<PriceColumns> columns_by_position(Cells bar) {
  if (bar[1].find(':') != std::string_view::npos) return columns_by_position(bar, true);
  if (auto columns = columns_by_position(bar, false)) return columns;
  // A clock without colons looks like a price, so a whole bar must follow it.
  const bool bare_clock = filled_width(bar) > kBarFields && is_bare_clock(bar[1]) && bar[0].size() <= 10 &&
                          (bar[0].size() <= 8 || !parse_integer(bar[0]));
  return bare_clock ? columns_by_position(bar, true) : std::nullopt;
}

void assume_columns(PriceTable& table) {
  const auto columns = columns_by_position(table.rows.text().cells());
  if (!columns) {
    table.source.refuse_at(table.rows.line(),
                           {"expected a header that names the columns, since the first bar does not read as "
                            "time, open, high, low, close",
                            pass_columns("time=1,open=N,high=N,low=N,close=N")});
  }
  table.columns = *columns;
  table.notes.emplace_back(fmt::format("no header: took the columns as time, {}{}",
                                       columns->fields[0] ? "open, high, low, close" : "close",
                                       columns->fields[kVolumeField] ? ", volume" : ""));
}

[[noreturn]] void refuse_without_close(std::string_view text, const PriceSource& source) {
  LineReader lines(text);
  const std::string_view first = lines.next().value_or("");
  source.refuse_at(lines.line(), {"expected a header that names a time and a close column, found ",
                                  excerpt(first), pass_columns()});
}

}  // namespace

PriceTable table_of_text(std::string_view text, const PriceSource& source, const PriceOptions& options) {
  const TableStart start = find_start(text, options);
  CsvReader rows(text, start.separator);
  std::size_t titles = 0;
  while (rows.next() && rows.line() < start.line) ++titles;
  // A row above the bars may be a header in unknown words, and positions could contradict it.
  const bool assumes = !start.is_header && options.columns.empty();
  if (start.line == 0 || (assumes && titles > 0)) refuse_without_close(text, source);
  PriceTable table{.source = source, .rows = PriceRows(rows)};
  if (titles > 0) {
    table.notes.emplace_back(fmt::format("skipped the text above the {} on line {}",
                                         start.is_header ? "header" : "first bar", start.line));
  }
  if (start.is_header) {
    read_header(table, options, columns_of_symbol(CsvReader(text, start.separator), options.symbol));
  } else if (assumes) {
    assume_columns(table);
  } else {
    table.columns.most_cells = rows.cells().size();
    table.columns.fewest_cells = filled_width(rows.cells());
    assign_columns(table, rows.line(), options);
  }
  return table;
}

}  // namespace headroom::io
