#include "io/prices/file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "io/bytes/archive.hpp"
#include "io/bytes/input_file.hpp"
#include "io/prices/bars.hpp"
#include "io/prices/gaps.hpp"
#include "io/prices/table/header.hpp"
#include "io/prices/table/json.hpp"
#include "io/prices/zone.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

void refuse_arrow(std::string_view bytes, const std::filesystem::path& path) {
  const bool parquet = bytes.starts_with("PAR1");
  if (!parquet && !bytes.starts_with("ARROW1") && !bytes.starts_with("FEA1")) return;
  refuse(path,
         fmt::format("this is a {0} file, which Headroom reads from Python: headroom.sweep({1:?}, ...), or "
                     "headroom.read_prices({1:?}).to_csv(\"prices.csv\") to convert it",
                     parquet ? "Parquet" : "Feather", path.string()));
}

void note_bad_prices(PriceFile& file, const PriceOptions& options) {
  if (file.bad.rows > 0) {
    const bool dropped = options.bad_prices == PriceOptions::BadPrices::kDrop;
    file.notes.emplace_back(
        dropped ? fmt::format("dropped {}, for an empty or non-positive price", file.rows(file.bad))
                : fmt::format("filled empty or non-positive prices in {}", file.rows(file.bad)));
  }
  if (file.negative.rows > 0) {
    file.notes.emplace_back(fmt::format(
        "a price was negative in {}; if it was real, the sweep misses that loss", file.rows(file.negative)));
  }
  if (file.rounded_to_zero.rows > 0) {
    file.notes.push_back({fmt::format("filled an open, high or low that the file rounded to zero, in {}; "
                                      "to leave such rows out pass ",
                                      file.rows(file.rounded_to_zero)),
                          option("bad_prices", "drop")});
  }
}

void note_empty_volumes(PriceFile& file) {
  if (file.empty_volumes == file.nanoseconds.size()) {
    file.fields[kVolumeField] = {};
    file.notes.emplace_back("left out the volume column, which is empty");
  } else if (file.empty_volumes > 0) {
    file.notes.emplace_back(
        fmt::format("took an empty volume as 0 in {} of {} rows", file.empty_volumes, file.lines.size()));
  }
}

/// Whether all but one bar in fifty lie between their lows and highs.
bool ranges_fit(const PriceFile& file) {
  const auto& [open, high, low, close, volume] = file.fields;
  if (high.empty() || low.empty()) return false;
  const PricesView view{.open = open, .high = high, .low = low, .close = close};
  std::size_t misfits = 0;
  for (std::size_t bar = 0; bar < close.size(); ++bar) misfits += is_impossible(view, bar) ? 1 : 0;
  return 50 * misfits <= close.size();
}

/// A bar opens near the previous close. That reveals swapped opens and closes, which the ranges cannot.
bool open_and_close_seem_swapped(const PriceFile& file) {
  const auto& [open, high, low, close, volume] = file.fields;
  std::ptrdiff_t lead = 0;
  for (std::size_t row = 1; row < close.size(); ++row) {
    const auto [earlier, later] =
        file.nanoseconds[row - 1] < file.nanoseconds[row] ? std::pair(row - 1, row) : std::pair(row, row - 1);
    const double as_read = std::abs(open[later] - close[earlier]);
    const double swapped = std::abs(close[later] - open[earlier]);
    lead += (swapped < as_read ? 1 : 0) - (as_read < swapped ? 1 : 0);
  }
  return close.size() >= 30 && 3 * lead > 2 * std::ssize(close);
}

void check_columns(PriceFile& file) {
  if (file.order_is_assumed && (!ranges_fit(file) || open_and_close_seem_swapped(file))) {
    file.source.refuse_at(file.lines.front(),
                          {"there is no header, and the bars do not read as time, open, high, low, close",
                           pass_columns("time=1,open=N,high=N,low=N,close=N")});
  }
  if (file.close_alone_is_adjusted && !ranges_fit(file)) {
    std::fill_n(file.fields.begin(), kCloseField, std::vector<double>());
    file.notes.emplace_back("left out the open, high and low, which are not adjusted as the close is");
  }
  if (file.was_adjusted) {
    file.notes.push_back(
        {"scaled the prices to the adjusted close; for those as traded pass ", option("adjust", "none")});
  }
}

/// Finishes a file of any format: applies the time zone, and notes what was done to the rows.
std::vector<PriceFile> finished(std::vector<PriceFile> files, const PriceOptions& options) {
  for (PriceFile& file : files) {
    if (!file.is_taken) continue;
    if (file.nanoseconds.empty()) {
      file.source.refuse(fmt::format("every row{} has an empty or non-positive price",
                                     file.symbol.empty() ? "" : " of " + excerpt(file.symbol)));
    }
    check_columns(file);
    apply_time_zone(file, options.file_tz);
    note_empty_volumes(file);
    note_bad_prices(file, options);
  }
  return files;
}

std::vector<PriceFile> parse_text(std::string_view text, const PriceSource& source,
                                  const PriceRequest& request) {
  return parse_bars(table_of_text(text, source, request.options), LineReader(text).lines_left(), request);
}

std::vector<PriceFile> parse_prices(std::string_view bytes, const std::filesystem::path& path,
                                    const PriceRequest& request) {
  refuse_arrow(bytes, path);
  const DecodedText decoded(bytes, path);
  if (!is_json(decoded.text()))
    return finished(parse_text(decoded.text(), {.path = path}, request), request.options);
  const JsonTable table = table_of_json(decoded.text(), path);
  std::vector<PriceFile> files = parse_text(table.csv, {.path = path, .counts_bars = true}, request);
  for (PriceFile& file : files) {
    if (file.clock.is_naive()) file.clock.zone = table.zone;
  }
  return finished(std::move(files), request.options);
}

/// Brokers pack a report or a licence beside the tables.
std::vector<Member> tables_among(const std::vector<Member>& members, const std::filesystem::path& path) {
  if (members.size() == 1) return members;
  using Endings = std::vector<std::string_view>;
  for (const Endings& endings :
       {Endings{".csv", ".tsv"}, Endings{".json", ".jsonl", ".ndjson"}, Endings{".txt"}}) {
    std::vector<Member> tables;
    std::ranges::copy_if(members, std::back_inserter(tables), [&](const Member& member) {
      return std::ranges::count(endings, lowercase(std::filesystem::path(member.name).extension().string())) >
             0;
    });
    if (!tables.empty()) return tables;
  }
  refuse_archive(path, members, "the prices");
}

}  // namespace

std::string PriceFile::rows(const Tally& tally) const {
  return fmt::format("{} row{}, first at {}", tally.rows, tally.rows == 1 ? "" : "s",
                     source.place(tally.first_line));
}

std::vector<PriceFile> read_price_frame(const Frame& frame, const std::filesystem::path& path,
                                        const PriceRequest& request) {
  return finished(parse_bars(table_of_frame(frame, path, request.options), frame.rows(), request),
                  request.options);
}

std::vector<PriceFile> read_price_files(const std::filesystem::path& path, const PriceRequest& request) {
  const InputFile input(path);
  return while_unchanged(input, [&] {
    if (!is_archive(input.bytes())) return parse_prices(input.bytes(), path, request);
    std::vector<PriceFile> files;
    const std::vector<Member> members = list_archive(input.bytes(), path);
    const std::vector<Member> tables = tables_among(members, path);
    for (const Member& member : tables) {
      std::string storage;
      std::ranges::move(parse_prices(member.open(storage), member.path_in(path), request),
                        std::back_inserter(files));
    }
    if (members.size() == 1) return files;
    for (PriceFile& file : files) {
      file.notes.emplace_back(
          fmt::format("read {} of the archive's {} files", tables.size(), members.size()));
    }
    return files;
  });
}

}  // namespace headroom::io
