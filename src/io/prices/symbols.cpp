#include "io/prices/symbols.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>

#include "io/bytes/compression.hpp"
#include "io/text/text.hpp"

namespace headroom {
namespace io {
namespace {

using Files = std::vector<PriceFile>;

/// Fewer bars say too little about an instrument.
constexpr std::size_t kFewestBars = 20;

/// A file's name without its endings, also where it is a member of an archive.
std::string name_of(const std::filesystem::path& path) {
  const std::string name = without_compression_ending(path).stem().string();
  const std::size_t member = name.find(':', name.find('.'));  // As in prices.zip:AAPL.
  return member == std::string::npos ? name : name.substr(member + 1);
}

std::vector<std::string> symbols_of(const Files& files) {
  std::vector<std::string> symbols;
  std::set<std::string_view> seen{""};
  for (const PriceFile& file : files) {
    if (seen.insert(file.symbol).second) symbols.push_back(file.symbol);
  }
  return symbols;
}

/// Some of a file's closes, oldest first.
struct Outline {
  const PriceFile* file;
  std::vector<std::pair<double, double>> log_closes;  ///< Pairs of a time and a log close.
  double variance_rate = 0;                           ///< The variance of their steps per nanosecond.
};

Outline outline_of(const PriceFile& file) {
  Outline outline{.file = &file};
  auto& points = outline.log_closes;
  const std::vector<double>& closes = file.fields[kCloseField];
  const std::size_t stride = 1 + (closes.size() / 2000);
  for (std::size_t row = 0; row < closes.size(); ++row) {
    if ((row % stride == 0 || row + 1 == closes.size()) && closes[row] > 0) {
      points.emplace_back(static_cast<double>(file.nanoseconds[row]), std::log(closes[row]));
    }
  }
  std::ranges::sort(points);
  for (std::size_t point = 1; point < points.size(); ++point) {
    outline.variance_rate += std::pow(points[point].second - points[point - 1].second, 2);
  }
  if (!points.empty()) outline.variance_rate /= std::max(points.back().first - points.front().first, 1.0);
  return outline;
}

/// Whether two names differ only as BTC-2023-01.csv and BTC-2024-07.csv do.
bool are_named_alike(const PriceFile& first, const PriceFile& second) {
  const auto letters = [](const PriceFile& file) {
    std::string name = name_of(file.source.path);
    std::erase_if(name, is_digit);
    return name;
  };
  return letters(first) == letters(second) || (!first.symbol.empty() && first.symbol == second.symbol);
}

/// The factor between the prices of two files, where one instrument cannot explain it. `later` starts later.
std::optional<double> unexplained_factor(const Outline& earlier, const Outline& later) {
  const auto& known = earlier.log_closes;
  const double rate = std::max(earlier.variance_rate, later.variance_rate);
  const auto [seam_time, seam_close] = later.log_closes.front();
  if (seam_time > known.back().first) {
    const double jump = std::abs(seam_close - known.back().second);
    const double chance = 10 * std::sqrt(rate * (seam_time - known.back().first));
    const bool plain = jump > std::clamp(chance, std::log(1.25), std::log(3.0));
    return plain && !are_named_alike(*earlier.file, *later.file) ? std::optional(std::exp(jump))
                                                                 : std::nullopt;
  }
  std::vector<double> distances;
  for (const auto& [time, close] : later.log_closes) {
    if (time > known.back().first) break;
    distances.push_back(std::abs(
        close - std::ranges::lower_bound(known, time, {}, &std::pair<double, double>::first)->second));
  }
  const auto middle = distances.begin() + (std::ssize(distances) / 2);
  std::ranges::nth_element(distances, middle);
  const double step = (known.back().first - known.front().first) / static_cast<double>(known.size());
  const bool plain = *middle > std::max(std::log(1.1), 5 * std::sqrt(rate * step));
  return plain ? std::optional(std::exp(*middle)) : std::nullopt;
}

/// Describes two files that are plainly different instruments. Empty if there are none.
std::string describe_strangers(const Files& files) {
  if (files.size() < 2) return "";
  std::vector<Outline> outlines;
  std::ranges::transform(files, std::back_inserter(outlines), outline_of);
  std::erase_if(outlines, [](const Outline& outline) { return outline.log_closes.size() < kFewestBars; });
  std::ranges::stable_sort(outlines, {},
                           [](const Outline& outline) { return outline.log_closes.front().first; });
  for (std::size_t next = 1, longest = 0; next < outlines.size(); ++next) {
    if (const std::optional<double> factor = unexplained_factor(outlines[longest], outlines[next])) {
      return fmt::format(
          "{} and {} seem to be different instruments: where they meet, their prices differ by a factor of "
          "{:.3g}",
          outlines[longest].file->source.path.string(), outlines[next].file->source.path.string(), *factor);
    }
    if (outlines[next].log_closes.back().first > outlines[longest].log_closes.back().first) longest = next;
  }
  return "";
}

/// A file without a symbol goes by its name, or by the start of it, as in BTC-2024.csv.
bool is_of_symbol(const PriceFile& file, const std::string& symbol) {
  if (!file.symbol.empty()) return file.is_taken;
  const std::string name = lowercase(name_of(file.source.path));
  return name.starts_with(lowercase(symbol)) &&
         (name.size() == symbol.size() ||
          (!is_letter(name[symbol.size()]) && !is_digit(name[symbol.size()])));
}

void keep_symbol(std::vector<Files>& inputs, const std::string& symbol) {
  std::vector<std::string> others;
  for (Files& files : inputs) {
    for (const PriceFile& file : files)
      others.push_back(file.symbol.empty() ? name_of(file.source.path) : file.symbol);
    std::erase_if(files, [&](const PriceFile& file) { return !is_of_symbol(file, symbol); });
  }
  std::erase_if(inputs, [](const Files& files) { return files.empty(); });
  if (!inputs.empty()) return;
  std::ranges::sort(others);
  others.erase(std::ranges::unique(others).begin(), others.end());
  std::erase(others, "");
  throw OptionError(Words{option("symbol"),
                          fmt::format(" is {}, but the prices have {}", excerpt(symbol),
                                      others.empty() ? "no symbols" : "only " + list_names(others)),
                          "; to name a column of symbols pass ", option("columns", "symbol=NAME")});
}

PriceSeries join_all(std::vector<Files> inputs, const PriceOptions& options) {
  Files files;
  for (Files& own : inputs) std::ranges::move(own, std::back_inserter(files));
  if (const auto symbols = symbols_of(files); symbols.size() > 1 && options.symbol.empty()) {
    const PriceSource source = inputs.size() == 1 ? files.front().source : PriceSource{};
    source.refuse({fmt::format("the prices have {} symbols, {}; pass ", symbols.size(), list_names(symbols)),
                   option("each"), " or ", option("symbol", "NAME"), ", or if they are one series ",
                   option("columns", "symbol="), "; a basket takes ", option("pool"), " or ",
                   option("score")});
  }
  if (const std::string strangers = describe_strangers(files); !strangers.empty()) {
    throw OptionError(Words{strangers, "; pass ", option("each"),
                            ", or put the bars of one instrument into one file; a basket takes ",
                            option("pool"), " or ", option("score")});
  }
  return join_price_files(std::move(files), options);
}

struct Group {
  std::string symbol;
  /// Set where the group takes its name from this file.
  std::filesystem::path path;
  Files files;
};

/// Once any input has several symbols, a symbol gathers its bars from all of them.
std::vector<Group> group_by_symbol(std::vector<Files> inputs, const std::vector<PriceInput>& given,
                                   bool by_column) {
  std::vector<Group> groups;
  std::map<std::string, std::size_t> places;
  for (Files& files : inputs) {
    const std::filesystem::path& path = given[files.front().rank].path;
    const bool apart = !by_column && !describe_strangers(files).empty();
    std::optional<std::size_t> own;
    for (PriceFile& file : files) {
      std::size_t place = groups.size();
      if (by_column && !file.symbol.empty()) {
        place = places.emplace(file.symbol, place).first->second;
        if (place == groups.size()) groups.push_back({.symbol = file.symbol});
      } else if (apart) {
        groups.push_back({.symbol = name_of(file.source.path), .path = file.source.path});
      } else if (own) {
        place = *own;
      } else {
        own = place;
        groups.push_back({.symbol = name_of(path), .path = path});
      }
      groups[place].files.push_back(std::move(file));
    }
  }
  return groups;
}

std::vector<PriceSeries> join_each(std::vector<Group> groups, const PriceOptions& options) {
  std::map<std::string, std::size_t> uses;
  for (const Group& group : groups) ++uses[group.symbol];
  std::vector<PriceSeries> all;
  for (Group& group : groups) {
    if (group.symbol.empty()) {
      throw OptionError(
          Words{option("each"),
                " takes paths, a mapping from symbols to their prices, or a table with a column of symbols",
                pass_columns("symbol=NAME")});
    }
    all.push_back(join_price_files(std::move(group.files), options));
    all.back().symbol = uses[group.symbol] > 1 && !group.path.empty() ? group.path.string() : group.symbol;
  }
  return all;
}

std::vector<SymbolPrices> read_paths(const std::vector<std::filesystem::path>& paths,
                                     const PriceRequest& request) {
  std::vector<PriceInput> inputs;
  inputs.reserve(paths.size());
  for (const std::filesystem::path& path : paths) inputs.push_back({.path = path});
  std::vector<SymbolPrices> all;
  for (PriceSeries& series : read_series(inputs, request)) {
    for (const Words& note : series.notes) series.prices.notes.push_back(note.text());
    all.push_back({.symbol = std::move(series.symbol), .prices = std::move(series.prices)});
  }
  return all;
}

}  // namespace

std::vector<PriceSeries> read_series(const std::vector<PriceInput>& inputs, const PriceRequest& request) {
  if (inputs.empty()) throw InputError("no price file was given");
  require_known_roles(request.options);
  std::vector<Files> read;
  bool by_column = false;
  for (const auto& [path, frame] : inputs) {
    Files files =
        frame == nullptr ? read_price_files(path, request) : read_price_frame(*frame, path, request);
    for (PriceFile& file : files) file.rank = read.size();
    by_column = by_column || path.empty() || symbols_of(files).size() > 1;
    read.push_back(std::move(files));
  }
  if (!request.options.symbol.empty()) keep_symbol(read, request.options.symbol);
  if (request.each) return join_each(group_by_symbol(std::move(read), inputs, by_column), request.options);
  std::vector<PriceSeries> one;
  one.push_back(join_all(std::move(read), request.options));
  return one;
}

}  // namespace io

Prices read_prices(const std::vector<std::filesystem::path>& paths, const PriceOptions& options) {
  return std::move(io::read_paths(paths, {.options = options}).front().prices);
}

std::vector<SymbolPrices> read_symbols(const std::vector<std::filesystem::path>& paths,
                                       const PriceOptions& options) {
  return io::read_paths(paths, {.options = options, .each = true});
}

}  // namespace headroom
