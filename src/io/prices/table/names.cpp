#include "io/prices/table/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "io/text/numbers.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

using Names = std::vector<std::string>;

/// What stands around the word for the close in its column's name: a symbol, a unit or a side.
struct Affix {
  std::string before;
  std::string after;
};

/// The column of the earliest alias present. Spaces part the aliases, and a final '*' stands for any ending.
Column find_column(const Names& names, std::string_view aliases, const Affix& affix = {}) {
  for (const std::string_view alias : words_of(aliases)) {
    const bool any_ending = alias.ends_with('*');
    const std::string wanted =
        affix.before + std::string(alias.substr(0, alias.size() - (any_ending ? 1 : 0))) + affix.after;
    const auto found = std::ranges::find_if(names, [&](const std::string& name) {
      return any_ending ? name.starts_with(wanted) : name == wanted;
    });
    if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  }
  return std::nullopt;
}

constexpr std::string_view kAdjustedAliases = "adjclose adjustedclose closeadj closeadjusted adjusted";
constexpr std::array<std::string_view, kAdjustedRole + 1> kValueAliases{
    "open openprice priceopen o opnpric",
    "high highprice pricehigh h hghpric",
    "low lowprice pricelow l lwpric",
    "close closeprice priceclose closelast c clspric adjclose adjustedclose last price",
    "volume tickvol tickvolume vol v ttltradgvol volume*",
    kAdjustedAliases};

/// Splits a name into lower-case words. "AAPL.Close" and "BidClose" have two each.
Names split_words(std::string_view name) {
  Names words;
  char previous = ' ';
  for (const char c : name) {
    const bool hump = previous >= 'a' && previous <= 'z' && c >= 'A' && c <= 'Z';
    if (is_letter(c) || is_digit(c)) {
      if (hump || (!is_letter(previous) && !is_digit(previous))) words.emplace_back();
      words.back() += lowercase({&c, 1});
    }
    previous = c;
  }
  return words;
}

/// Returns nothing if the name lacks the word, or names something else, as "Prev Close" does.
std::optional<Affix> affix_around(std::string_view name, std::string_view word) {
  const Names words = split_words(name);
  const auto found = std::ranges::find(words, word);
  const bool other =
      name.find('%') != std::string_view::npos ||
      find_column(words, "time date timestamp prev previous pre prior adj adjusted change chg pct return");
  if (found == words.end() || other) return std::nullopt;
  return Affix{fmt::to_string(fmt::join(words.begin(), found, "")),
               fmt::to_string(fmt::join(found + 1, words.end(), ""))};
}

/// Finds the close in a header where its name has more around it, as in "AAPL.Close".
Affix find_affix(std::span<const std::string> header, std::string_view symbol, NamedColumns& named) {
  for (const std::string_view word : {"close", "adjclose", "last", "price"}) {
    Affix only;
    for (std::size_t column = 0; column < header.size(); ++column) {
      const std::optional<Affix> affix = affix_around(header[column], word);
      if (!affix) continue;
      named.roles[kCloseField] = column;
      named.rival_closes.push_back(header[column]);
      only = *affix;
      named.names_the_symbol = !symbol.empty() && only.before + only.after == plain_name(symbol);
      if (named.names_the_symbol) break;
    }
    if (named.names_the_symbol || named.rival_closes.size() == 1) {
      named.rival_closes.clear();
      return only;
    }
    if (!named.rival_closes.empty()) break;
  }
  named.roles[kCloseField].reset();
  return {};
}

void find_times(Names names, NamedColumns& named) {
  named.roles[kEndRole] = find_column(
      names, "closetime* timeclose* endtime* timeend timeperiodend periodend windowend barend end");
  if (const Column end = named.roles[kEndRole]) names[*end].clear();
  std::ranges::replace_if(
      names, [](const std::string& name) { return name == "timezone" || name == "timeframe"; }, "");
  named.roles[kTimeRole] = find_column(names,
                                       "opentime datetime timestamp unix date time gmttime localtime ts t "
                                       "opentime* timestamp* unix* date* time* "
                                       "starttime* periodstart windowstart barstart start");
  named.roles[kDateRole] = find_column(names, "date day date* tradedate tradingday");
  named.clock = find_column(names, "time timeutc timegmt timestamp opentime starttime hhmm hhmmss");
}

}  // namespace

std::string plain_name(std::string_view name) {
  if (name.size() > 3 && is_digit(name[0]) && name.substr(1).starts_with(". ")) name.remove_prefix(3);
  std::string plain = lowercase(name);
  std::erase_if(plain, [](char c) { return !is_letter(c) && !is_digit(c); });
  return plain;
}

bool names_an_adjusted_price(std::string_view name) {
  return find_column(split_words(name), "adj adjusted adjclose adjopen adjhigh adjlow").has_value();
}

NamedColumns find_named_columns(std::span<const std::string> header, std::string_view symbol) {
  Names names(header.size());
  std::ranges::transform(header, names.begin(), plain_name);
  NamedColumns named;
  Roles& roles = named.roles;
  roles[kCloseField] = find_column(names, kValueAliases[kCloseField]);
  Affix affix;
  if (!roles[kCloseField]) {
    affix = find_affix(header, symbol, named);
  } else if (names_an_adjusted_price(header[*roles[kCloseField]])) {
    affix.before = names[*roles[kCloseField]].starts_with("adjusted") ? "adjusted" : "adj";
  }
  for (std::size_t role = 0; role < kValueAliases.size(); ++role) {
    if (!roles[role]) roles[role] = find_column(names, kValueAliases[role], affix);
    if (!roles[role] && !named.names_the_symbol) roles[role] = find_column(names, kValueAliases[role]);
  }
  roles[kSymbolRole] = find_column(names,
                                   "symbol ticker tradingsymbol sym tic instrument pair contract tscode code "
                                   "secid tckrsymb instrumentid asset stock name");
  find_times(std::move(names), named);
  return named;
}

Column find_beside_close(std::span<const std::string> header, std::size_t close, std::size_t field) {
  const std::optional<Affix> affix =
      close < header.size() ? affix_around(header[close], "close") : std::nullopt;
  Names names(header.size());
  std::ranges::transform(header, names.begin(), plain_name);
  return affix ? find_column(names, kValueAliases.at(field), *affix) : Column();
}

Column find_chosen_column(std::span<const std::string> header, std::size_t width, std::string_view choice) {
  if (choice.empty()) return std::nullopt;
  auto found = std::ranges::find(header, choice);
  if (const std::string plain = plain_name(choice); found == header.end() && !plain.empty()) {
    found = std::ranges::find(header, plain, plain_name);
  }
  if (found != header.end()) return static_cast<std::size_t>(found - header.begin());
  const auto number = static_cast<std::size_t>(parse_integer(choice).value_or(0));
  return number >= 1 && number <= width ? Column(number - 1) : Column();
}

std::map<std::string, std::string> parse_column_choices(std::string_view text) {
  std::map<std::string, std::string> choices;
  CsvReader list(text, ',');
  while (list.next()) {
    for (const std::string_view item : list.cells()) {
      const std::size_t sign = item.find('=');
      if (sign == std::string_view::npos ||
          !choices.emplace(trim(item.substr(0, sign)), trim(item.substr(sign + 1))).second) {
        throw OptionError(Words{option("columns"),
                                " names each column once, as in time=Date,close=5, but has ", excerpt(item)});
      }
    }
  }
  return choices;
}

void require_known_roles(const PriceOptions& options) {
  for (const auto& [role, choice] : options.columns) {
    if (std::ranges::count(kRoleNames, role) > 0) continue;
    throw OptionError(Words{option("columns"),
                            fmt::format(" takes {}, not {}", fmt::join(kRoleNames, ", "), excerpt(role))});
  }
}

Words pass_columns(const char* example) {
  return {"; pass ", option("columns", example), ", with the columns' names or numbers"};
}

}  // namespace headroom::io
