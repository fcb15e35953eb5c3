#include "io/prices/series.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>

#include "headroom/error.hpp"
#include "headroom/io.hpp"
#include "io/prices/ends.hpp"
#include "io/prices/gaps.hpp"
#include "io/prices/zone.hpp"
#include "io/text/text.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::io {
namespace {

using Duplicates = PriceOptions::Duplicates;

constexpr std::array<std::vector<double> Prices::*, kBarFields> kColumns{
    &Prices::open, &Prices::high, &Prices::low, &Prices::close, &Prices::volume};

bool rises(std::span<const std::int64_t> times) {
  return std::ranges::adjacent_find(times, std::greater_equal()) == times.end();
}

void put_oldest_first(PriceFile& file) {
  if (std::ranges::is_sorted(file.nanoseconds)) return;
  if (!std::ranges::is_sorted(file.nanoseconds, std::greater())) {
    file.notes.emplace_back("sorted the rows, which were not in order of time");
    return;
  }
  file.notes.emplace_back("reversed the rows, which were newest first");
  std::ranges::reverse(file.nanoseconds);
  std::ranges::reverse(file.lines);
  for (std::vector<double>& field : file.fields) std::ranges::reverse(field);
  for (NamedColumn& extra : file.extras) std::ranges::reverse(extra.values);
}

void keep_common_fields(std::span<PriceFile> files) {
  for (std::size_t field = 0; field < kBarFields; ++field) {
    const auto lacks = [field](const PriceFile& file) { return file.fields[field].empty(); };
    const auto lacking = std::ranges::find_if(files, lacks);
    if (lacking == files.end() || std::ranges::all_of(files, lacks)) continue;
    lacking->notes.emplace_back(fmt::format("has no {} column, so the series has none", kRoleNames[field]));
    for (PriceFile& file : files) file.fields[field] = std::vector<double>();
  }
}

/// Gives every file the same further columns. One that lacks a column has it empty, and so undefined.
void match_extras(std::span<PriceFile> files, Prices& prices) {
  const auto key = [](const NamedColumn& column) { return lowercase(column.name); };
  for (const PriceFile& file : files) {
    for (const NamedColumn& extra : file.extras) {
      const bool is_known = std::ranges::count(prices.columns, key(extra), key) > 0;
      if (!is_known || &file == files.data()) prices.columns.push_back({extra.name});
    }
  }
  for (PriceFile& file : files.subspan(files.size() == 1 ? 1 : 0)) {
    std::vector<NamedColumn> own = std::exchange(file.extras, {});
    for (const NamedColumn& column : prices.columns) {
      const auto found = std::ranges::find(own, key(column), key);
      if (found != own.end()) {
        file.extras.push_back(std::move(*found));
        own.erase(found);
        continue;
      }
      file.extras.push_back({column.name, std::vector<double>(file.nanoseconds.size(), NAN)});
      file.notes.emplace_back(
          fmt::format("has no column {}, which is undefined there", excerpt(column.name)));
    }
  }
}

/// A note that holds for every file is given once, without a file's name.
Notes gather_notes(std::span<const PriceFile> files) {
  std::map<std::string, std::size_t> files_with;
  for (const PriceFile& file : files) {
    for (const Words& note : file.notes) ++files_with[note.text()];
  }
  Notes notes;
  for (const PriceFile& file : files) {
    for (const Words& note : file.notes) {
      if (files_with[note.text()] < files.size()) {
        notes.push_back({file.source.path.string() + ": ", note});
      } else if (&file == files.data()) {
        notes.push_back(note);
      }
    }
  }
  return notes;
}

std::size_t count_bars(std::span<const PriceFile> files) {
  std::size_t bars = 0;
  for (const PriceFile& file : files) bars += file.nanoseconds.size();
  return bars;
}

bool follow_each_other(std::span<const PriceFile> files) {
  const auto overlap = [](const PriceFile& first, const PriceFile& second) {
    return first.nanoseconds.back() >= second.nanoseconds.front();
  };
  return std::ranges::all_of(files, rises, &PriceFile::nanoseconds) &&
         std::ranges::adjacent_find(files, overlap) == files.end();
}

/// Frees each part once it is copied, so that the series is never held twice.
template <class T>
void append(std::vector<T>& column, std::vector<T> part, std::size_t bars) {
  if (column.empty()) {
    column = std::move(part);
    return;
  }
  column.reserve(bars);
  column.insert(column.end(), part.begin(), part.end());
}

void concatenate(std::span<PriceFile> files, Prices& prices) {
  const std::size_t bars = count_bars(files);
  for (PriceFile& file : files) {
    append(prices.time, std::move(file.nanoseconds), bars);
    for (std::size_t field = 0; field < kBarFields; ++field) {
      append(prices.*kColumns[field], std::move(file.fields[field]), bars);
    }
    for (std::size_t i = 0; i < file.extras.size(); ++i)
      append(prices.columns[i].values, std::move(file.extras[i].values), bars);
  }
}

struct Bar {
  std::int64_t time;
  const PriceFile* file;
  std::size_t row;

  /// The further columns follow the bar's own fields.
  [[nodiscard]] const std::vector<double>& column(std::size_t field) const {
    return field < kBarFields ? file->fields[field] : file->extras[field - kBarFields].values;
  }
  [[nodiscard]] std::string title(std::size_t field) const {
    return field < kBarFields ? std::string(kRoleNames[field])
                              : excerpt(file->extras[field - kBarFields].name);
  }
  [[nodiscard]] double value(std::size_t field) const { return column(field)[row]; }
  [[nodiscard]] std::string place() const { return file->source.path_and_place(file->lines[row]); }
};

std::vector<Bar> bars_by_time(std::span<const PriceFile> files) {
  const std::size_t count = count_bars(files);
  require_host_memory(static_cast<double>(count * (sizeof(Bar) + ((kBarFields + 1) * sizeof(double)))),
                      "sorting the bars");
  std::vector<Bar> bars;
  bars.reserve(count);
  for (const PriceFile& file : files) {
    for (std::size_t row = 0; row < file.nanoseconds.size(); ++row) {
      bars.push_back({.time = file.nanoseconds[row], .file = &file, .row = row});
    }
  }
  std::ranges::sort(bars, [](const Bar& a, const Bar& b) {
    if (a.time != b.time) return a.time < b.time;
    return std::tie(a.file->rank, a.file->lines[a.row]) < std::tie(b.file->rank, b.file->lines[b.row]);
  });
  return bars;
}

/// The first field in which two bars differ.
std::optional<std::size_t> difference(const Bar& first, const Bar& second) {
  for (std::size_t field = 0; field < kBarFields + first.file->extras.size(); ++field) {
    if (first.column(field).empty() || first.value(field) == second.value(field)) continue;
    if (!std::isnan(first.value(field)) || !std::isnan(second.value(field))) return field;
  }
  return std::nullopt;
}

[[noreturn]] void refuse_conflict(const Bar& first, const Bar& second, std::size_t field) {
  throw OptionError(Words{
      fmt::format("{}: duplicate time: {} has the same time, but its {} is {} and this one is {}",
                  second.place(), first.place(), first.title(field), first.value(field), second.value(field)),
      pass_either("duplicates", "first", "last"),
      first.file == second.file ? "" : Words{", or for different instruments ", option("each")}});
}

/// Leaves one bar for each time.
void drop_duplicates(std::vector<Bar>& bars, Duplicates keep, Notes& notes) {
  std::size_t kept = 1;
  std::size_t conflicts = 0;
  for (const Bar& bar : std::span(bars).subspan(1)) {
    Bar& earlier = bars[kept - 1];
    if (bar.time != earlier.time) {
      bars[kept++] = bar;
    } else if (const std::optional<std::size_t> field = difference(earlier, bar)) {
      if (keep == Duplicates::kRefuse) refuse_conflict(earlier, bar, *field);
      if (keep == Duplicates::kLast) earlier = bar;
      ++conflicts;
    }
  }
  const auto note = [&](std::size_t rows, std::string_view reason) {
    if (rows > 0) notes.emplace_back(fmt::format("dropped {} of {} rows {}", rows, bars.size(), reason));
  };
  note(bars.size() - kept - conflicts, "as exact repeats");
  note(conflicts, keep == Duplicates::kLast ? "for a later row of the same time"
                                            : "for an earlier row of the same time");
  bars.resize(kept);
}

void merge(std::span<const PriceFile> files, Duplicates keep, Prices& prices, Notes& notes) {
  std::vector<Bar> bars = bars_by_time(files);
  drop_duplicates(bars, keep, notes);
  for (const Bar& bar : bars) {
    prices.time.push_back(bar.time);
    for (std::size_t field = 0; field < kBarFields; ++field) {
      if (!bar.file->fields[field].empty()) (prices.*kColumns[field]).push_back(bar.value(field));
    }
    for (std::size_t i = 0; i < prices.columns.size(); ++i)
      prices.columns[i].values.push_back(bar.value(kBarFields + i));
  }
}

bool has_bad_prices(const PriceFile& file) { return file.bad.rows + file.rounded_to_zero.rows > 0; }

void copy_borrowed(PriceFile& file) {
  if (file.lines.empty()) {
    const std::size_t first = file.line_of(0);
    file.lines.resize(file.nanoseconds.size());
    std::iota(file.lines.begin(), file.lines.end(), first);
  }
  for (std::size_t field = 0; field < kBarFields; ++field) {
    const std::span<const double> column = std::exchange(file.borrowed[field], {});
    if (!column.empty()) file.fields[field].assign(column.begin(), column.end());
  }
}

void note_oddities(PriceSeries& series, bool is_adjusted) {
  const auto column = [&](std::size_t field) {
    return series.borrowed[field].empty() ? std::span<const double>(series.prices.*kColumns[field])
                                          : series.borrowed[field];
  };
  const PricesView view{.time = series.prices.time,
                        .open = column(kOpenField),
                        .high = column(kHighField),
                        .low = column(kLowField),
                        .close = column(kCloseField),
                        .clock = series.prices.clock};
  series.warning = is_adjusted ? "" : describe_splits(view);
  for (const std::string& note : {describe_impossible_bars(view), describe_gaps(view), series.warning}) {
    if (!note.empty()) series.notes.emplace_back(note);
  }
}

}  // namespace

PriceSeries join_price_files(std::vector<PriceFile> files, const PriceOptions& options) {
  for (std::size_t rank = 0; rank < files.size(); ++rank) files[rank].rank = rank;
  move_ends_to_opens(files);
  PriceSeries series{.prices = {.clock = common_clock(files)}};
  if (files.size() > 1 || !rises(files.front().nanoseconds)) std::ranges::for_each(files, copy_borrowed);
  series.borrowed = files.front().borrowed;
  std::ranges::for_each(files, put_oldest_first);
  std::ranges::stable_sort(files, {}, [](const PriceFile& file) { return file.nanoseconds.front(); });
  keep_common_fields(files);
  match_extras(files, series.prices);

  series.notes = gather_notes(files);
  if (follow_each_other(files)) {
    concatenate(files, series.prices);
  } else {
    merge(files, options.duplicates, series.prices, series.notes);
  }
  if (std::ranges::any_of(files, has_bad_prices)) fill_missing_prices(series.prices, series.notes);
  if (files.front().has_times) {
    note_oddities(series, std::ranges::all_of(files, &PriceFile::has_adjusted_close));
  } else {
    series.prices.time = std::vector<std::int64_t>();
    series.prices.clock = {};
  }
  return series;
}

}  // namespace headroom::io
