#include "backtest/basket/clocks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#include "backtest/basket/naming.hpp"
#include "backtest/market/feed.hpp"
#include "headroom/basket.hpp"

namespace headroom {
namespace backtest {
namespace {

using Times = std::vector<std::int64_t>;

constexpr std::int64_t kAnHour = kNanosPerDay / 24;
constexpr std::int64_t kLeastMonth = 27 * kNanosPerDay;

Times times_of(const PricesView& prices, bool as_shown) {
  Times times(prices.time.begin(), prices.time.end());
  if (!as_shown) return times;
  const TimeZone zone(prices.clock);
  for (std::int64_t& time : times) time += zone.period_at(time).offset;
  return times;
}

/// Frames give daily bars as local midnights.
bool shows_dates(const PricesView& prices) {
  return prices.clock.dates_only || std::ranges::all_of(times_of(prices, true), [](std::int64_t time) {
           return time % kNanosPerDay == 0;
         });
}

void require_times(const PricesView& prices) {
  if (prices.time.empty()) throw InputError("bars without times cannot be matched with others");
  require_usable_bars(prices);
}

[[noreturn]] void refuse_naive() {
  throw OptionError({{"some of the times have a zone and some have none, so they cannot be matched: pass ",
                      OptionName{"file_tz", "ZONE"}}});
}

/// The share of the steps that have the usual length.
double usual_share(const Times& opens) {
  const std::int64_t length = usual_step(opens);
  double usual = 0;
  for (std::size_t bar = 1; bar < opens.size(); ++bar) usual += opens[bar] - length == opens[bar - 1] ? 1 : 0;
  return usual / static_cast<double>(opens.size() - 1);
}

/// Weeks and months are often named after their last day.
bool are_named_by_their_ends(const Times& opens, std::int64_t length) {
  if (length < 5 * kNanosPerDay) return false;
  const Calendar calendar({}, "", "00:00");
  return 2 * std::ranges::count_if(opens,
                                   [&](std::int64_t time) {
                                     const Calendar::Reading date = calendar.read(time);
                                     return length < kLeastMonth ? date.weekday >= 4 : date.day >= 25;
                                   }) >
         std::ssize(opens);
}

/// Where a bar's end is in doubt, that of a bar which looks is taken early, and that of one which is seen
/// late.
Times ends_of(const Times& opens, bool is_seen) {
  std::int64_t length = usual_step(opens);
  if (is_seen && (length >= kLeastMonth || usual_share(opens) < 0.5)) length = 366 * kNanosPerDay;
  if (!is_seen && are_named_by_their_ends(opens, length)) length = kNanosPerDay;
  // When the clocks go back, a long bar lasts an hour more.
  const std::int64_t longest = length + (length >= 2 * kAnHour ? kAnHour : 0);
  Times ends(opens.size());
  for (std::size_t bar = 0; bar < opens.size(); ++bar) {
    const std::int64_t open = opens[bar];
    const bool is_followed = bar + 1 < opens.size() && opens[bar + 1] - longest <= open;
    // A session's last bar may be cut short, as the hour from 15:30 is at 16:00.
    const std::int64_t cut =
        !is_seen && length > 0 && length <= kAnHour ? (open % length + length) % length : 0;
    ends[bar] = is_followed
                    ? opens[bar + 1]
                    : std::min(open, std::numeric_limits<std::int64_t>::max() - length) + length - cut;
  }
  return ends;
}

/// Bars of a day or more do not say at what time their market closes, unless it never does.
void require_known_close(const PricesView& prices, std::int64_t own_length, std::int64_t length) {
  if (length == 0) throw InputError("it needs two bars or more, to tell how long they last");
  if (own_length < kNanosPerDay || length >= kNanosPerDay) return;
  if (own_length == kNanosPerDay && shows_dates(prices) && usual_share(times_of(prices, true)) > 0.95) return;
  throw InputError(
      "its bars are shorter than a day, and the traded ones do not say at what time of day they close: "
      "give it as daily bars that close when they do");
}

/// For each bar, how many of the other series' have ended.
std::vector<std::size_t> bars_seen(const PricesView& prices, const PricesView& other) {
  const bool by_dates = prices.clock.dates_only || other.clock.dates_only;
  if (!by_dates && prices.clock.is_naive() != other.clock.is_naive()) refuse_naive();
  Times looking = times_of(prices, by_dates);
  Times seen = times_of(other, by_dates);
  const std::int64_t own_length = usual_step(looking);
  const std::int64_t length = usual_step(seen);
  require_known_close(prices, own_length, length);
  const bool ends_before = seen.back() < looking.front() - std::max(length, own_length);
  // Of bars that are equally long, the one that opens first ends first, whatever day they are named after.
  const bool are_alike = length == own_length || (std::min(length, own_length) >= kLeastMonth &&
                                                  std::abs(length - own_length) <= 3 * kNanosPerDay);
  if (!are_alike) {
    looking = ends_of(looking, false);
    seen = ends_of(seen, true);
  }
  if (ends_before || seen.front() > looking.back())
    throw InputError(fmt::format("it never overlaps the prices: it {}",
                                 ends_before ? "ends before they start" : "starts after they end"));
  std::vector<std::size_t> counts;
  std::size_t count = 0;
  for (const std::int64_t end : looking) {
    while (count < seen.size() && seen[count] <= end) ++count;
    counts.push_back(count);
  }
  return counts;
}

/// Dates in different zones are taken as they are shown, and other times in UTC.
PriceClock common_clock(std::span<const PricesView> members) {
  const PriceClock& first = members.front().clock;
  if (std::ranges::all_of(members, [&](const PricesView& member) { return member.clock == first; }))
    return first;
  if (std::ranges::all_of(members, shows_dates)) return {.dates_only = true};
  for (const PricesView& member : members) {
    if (member.clock.dates_only)
      throw InputError("some symbols have dates and some have times of day, so their bars cannot be matched");
    if (member.clock.is_naive() != first.is_naive()) refuse_naive();
  }
  // Rows with their own offsets list the changes since their first bar, so one zone gives several lists.
  for (const PricesView& model : members) {
    const TimeZone zone(model.clock);
    const auto shows_the_same = [&](const PricesView& member) {
      const TimeZone own(member.clock);
      return std::ranges::all_of(member.time, [&](std::int64_t time) {
        return own.period_at(time).offset == zone.period_at(time).offset;
      });
    };
    if (std::ranges::all_of(members, shows_the_same)) return model.clock;
  }
  return {.zone = "UTC"};
}

Times times_on(const PriceClock& clock, const PricesView& member) {
  return times_of(member, clock.dates_only && member.clock != clock);
}

void require_overlap(std::span<const std::string> symbols, std::span<const PricesView> members) {
  const auto first =
      std::ranges::min_element(members, {}, [](const PricesView& one) { return one.time.back(); });
  Times starts;
  Times ends;
  for (const PricesView& member : members) {
    starts.push_back(member.time.front());
    ends.push_back(member.time.back());
  }
  std::ranges::sort(starts);
  std::ranges::sort(ends);
  for (std::size_t i = 1; i < starts.size(); ++i) {
    if (starts[i] <= ends[i - 1]) return;
  }
  if (members.size() == 1) return;
  throw InputError(
      fmt::format("the symbols never overlap: each starts after another has ended, and {} ends first",
                  symbols[first - members.begin()]));
}

}  // namespace

Aligned align(const PricesView& prices, std::string_view name, const PricesView& other) {
  if (!is_identifier(name))
    throw InputError(
        fmt::format("'{}' cannot name a series: use letters, digits and _, and no digit first", name));
  require_times(prices);
  return naming(std::string(name), [&] {
    require_times(other);
    const std::vector<std::size_t> seen = bars_seen(prices, other);
    std::vector<NamedColumnView> sources = other.columns;
    for (int column = 0; column < kColumns; ++column)
      sources.push_back(
          {std::string(kColumnNames.at(column)), column_of(other, static_cast<Column>(column))});
    Aligned aligned;
    for (const auto& [title, values] : sources) {
      if (values.size() != other.close.size()) continue;
      NamedColumn& column = aligned.columns.emplace_back(fmt::format("{}.{}", name, title));
      column.values.reserve(seen.size());
      for (const std::size_t count : seen) column.values.push_back(count == 0 ? NAN : values[count - 1]);
    }
    const auto stale = std::ranges::count(seen, other.close.size());
    const double usual = static_cast<double>(usual_step(other.time)) /
                         std::max(1.0, static_cast<double>(usual_step(prices.time)));
    if (static_cast<double>(stale) > 5 * std::max(1.0, usual))
      aligned.warning = fmt::format("{} ends early, so the last {} bars all see its last one", name, stale);
    return aligned;
  });
}

Prices index_of(std::span<const std::string> symbols, std::span<const PricesView> members) {
  if (members.empty()) throw InputError("a basket needs at least one symbol");
  for (std::size_t i = 0; i < members.size(); ++i) naming(symbols[i], [&] { require_times(members[i]); });
  require_overlap(symbols, members);
  Prices index{.clock = common_clock(members)};
  for (const PricesView& member : members) {
    Times joined;
    std::ranges::set_union(index.time, times_on(index.clock, member), std::back_inserter(joined));
    index.time = std::move(joined);
  }
  std::vector<double> sums(index.time.size());
  std::vector<double> listed(sums.size());
  for (const PricesView& member : members) {
    const std::vector<int> places = places_in(index, member);
    for (std::size_t bar = 1; bar < places.size(); ++bar)
      sums[places[bar]] += member.close[bar] / member.close[bar - 1] - 1;
    for (int bar = places.front() + 1; bar <= places.back(); ++bar) ++listed[bar];
  }
  double level = 100;
  for (std::size_t bar = 0; bar < sums.size(); ++bar)
    index.close.push_back(level *= 1 + sums[bar] / std::max(listed[bar], 1.0));
  return index;
}

std::vector<int> places_in(const PricesView& basket, const PricesView& member) {
  std::vector<int> places;
  places.reserve(member.time.size());
  std::size_t place = 0;
  for (const std::int64_t time : times_on(basket.clock, member)) {
    while (place < basket.time.size() && basket.time[place] < time) ++place;
    if (place == basket.time.size() || basket.time[place] != time)
      throw InputError("its times are not among the basket's: make a basket with basket_of");
    places.push_back(static_cast<int>(place++));
  }
  return places;
}

}  // namespace backtest

void add_series(Prices& prices, std::string_view name, const PricesView& other) {
  for (std::size_t i = 0; i < prices.members.size(); ++i) {
    Prices& member = prices.members[i];
    const std::size_t known = member.notes.size();
    backtest::naming(prices.symbols.at(i), [&] { add_series(member, name, other); });
    if (member.notes.size() > known) prices.notes.push_back(prices.symbols[i] + ": " + member.notes.back());
  }
  if (!prices.members.empty()) return;
  backtest::Aligned aligned = backtest::align(prices, name, other);
  std::ranges::move(aligned.columns, std::back_inserter(prices.columns));
  if (!aligned.warning.empty()) prices.notes.push_back(std::move(aligned.warning));
}

Prices basket_of(std::vector<SymbolPrices> symbols) {
  std::vector<std::string> names;
  std::vector<PricesView> views;
  for (const auto& [symbol, prices] : symbols) {
    names.push_back(symbol);
    views.push_back(prices);
  }
  Prices basket = backtest::index_of(names, views);
  basket.symbols = std::move(names);
  for (auto& [symbol, prices] : symbols) {
    for (const std::string& note : prices.notes) basket.notes.push_back(fmt::format("{}: {}", symbol, note));
    basket.members.push_back(std::move(prices));
  }
  return basket;
}

}  // namespace headroom
