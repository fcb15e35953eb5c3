#include "backtest/basket/basket.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "backtest/basket/clocks.hpp"

namespace headroom::backtest {
namespace {

void require_only_a_rotation(const Strategy& strategy, const TermSources& terms) {
  const bool has_other_rules = !(strategy.short_rule + strategy.exit_long + strategy.exit_short).empty();
  const bool has_other_terms = terms.has_stops() || terms.has_time_exit() || terms.sets_sizes() ||
                               strategy.reenter || !(strategy.funding + strategy.flat_at).empty();
  if (!has_other_rules && !has_other_terms) return;
  throw OptionError({{"a rotation holds equal long positions until it rebalances, so of the rules and terms ",
                      OptionName{"score"}, " goes only with ", OptionName{"long"}, ", ", OptionName{"fee"},
                      " and ", OptionName{"slippage"}}});
}

double shortest_step(std::span<const std::int64_t> times) {
  double shortest = INFINITY;
  for (std::size_t bar = 1; bar < times.size(); ++bar)
    shortest = std::min(shortest, static_cast<double>(times[bar]) - static_cast<double>(times[bar - 1]));
  return shortest;
}

/// A bar that opened within another would be traded on a close that is still to come.
void require_bars_in_step(const PricesView& basket) {
  constexpr std::size_t kFewestBars = 10;  // Fewer may all lie apart by chance.
  constexpr double kShortened = 0.75;      // By a change of the clocks, a short month or a holiday.
  const double shortest = shortest_step(basket.time);
  for (std::size_t i = 0; i < basket.members.size(); ++i) {
    const std::span times = basket.members[i].time;
    if (times.size() < kFewestBars || shortest >= kShortened * shortest_step(times)) continue;
    throw InputError(
        fmt::format("a rotation needs bars that are equally long and open together, but others open "
                    "during those of {}: resample the symbols alike",
                    basket.symbols[i]));
  }
}

/// The first bar of each period, counted from the first of `times`.
std::vector<int> period_starts(const Calendar& calendar, std::span<const std::int64_t> times,
                               std::string_view text) {
  if (text.empty()) text = "1mo";
  int count = 0;
  const std::string_view unit(std::from_chars(text.begin(), text.end(), count).ptr, text.end());
  if (count > 0 && unit == "mo") return calendar.month_starts(times, count);
  if (const auto seconds = parse_timeframe(text)) {
    if (unit == "m" && *seconds < usual_step(times) / kNanosPerSecond) {
      throw OptionError(
          {{OptionName{"rebalance", std::string(text)},
            fmt::format(" is in minutes, and shorter than a bar; for months write {}mo", count)}});
    }
    return calendar.candle_starts(times, *seconds);
  }
  if (count <= 0 || !unit.empty()) {
    throw OptionError({{OptionName{"rebalance", std::string(text)},
                        " is neither a period such as 1d, 2w or 3mo, nor a number of bars"}});
  }
  std::vector<int> starts;
  for (std::size_t bar = 0; bar < times.size(); bar += count) starts.push_back(static_cast<int>(bar));
  return starts;
}

}  // namespace

Basket::Basket(const Job& whole, const PricesView& prices, Strategy strategy, SweepOptions options)
    : rotates_(!strategy.score.empty()) {
  if (prices.symbols.size() != prices.members.size() || prices.time.empty())
    throw InputError("a basket needs times, and a symbol for each member: make it with basket_of");
  if (rotates_) {
    require_only_a_rotation(strategy, whole.terms());
    require_bars_in_step(prices);
  }
  if (rotates_ && strategy.long_rule.empty()) strategy.long_rule = "close > 0";
  const auto lacks_opens = [](const PricesView& member) { return member.open.empty(); };
  if (options.fill == Fill::kAuto && std::ranges::any_of(prices.members, lacks_opens))
    options.fill = Fill::kClose;
  std::vector<bool> is_covered(prices.time.size());
  for (std::size_t i = 0; i < prices.members.size(); ++i) {
    naming(prices.symbols[i], [&] {
      Member member{.symbol = prices.symbols[i], .index = i, .places = places_in(prices, prices.members[i])};
      if (member.places.empty() || member.places.size() != prices.members[i].close.size())
        throw InputError("it needs a time for each bar");
      for (const int place : member.places) is_covered[place] = true;
      if (member.places.back() + 1 < std::ssize(prices.time)) member.delisted_at = member.places.back();
      const bool goes_on = member.places.back() >= whole.market().bars;
      member.places.resize(member.bars_before(whole.market().bars));
      if (member.places.empty()) return;
      member.last_day = goes_on ? kNever : 0;
      member.job = std::make_unique<Job>(whole, prices.members[i], member.places.size(), strategy, options);
      members_.push_back(std::move(member));
    });
  }
  if (std::find(is_covered.begin(), is_covered.end(), false) != is_covered.end())
    throw InputError("the basket has a time that none of its symbols has: make it with basket_of");
}

void Basket::open_accounts(const Job& whole, const std::vector<int>& day_starts,
                           const std::string& rebalance) {
  const int first_bar = whole.market().first_bar;
  day_count_ = day_starts.size();
  std::erase_if(members_, [&](const Member& member) { return member.places.back() < first_bar; });
  for (Member& member : members_) {
    // A rotation judges a symbol that has a holiday by its bar before.
    const int own_first =
        rotates_ ? std::max(member.bars_before(first_bar + 1) - 1, 0) : member.bars_before(first_bar);
    Calendar::Days days{.per_year = whole.market().periods_per_year};
    int day = 0;
    for (int bar = own_first; bar < std::ssize(member.places); ++bar) {
      while (day + 1 < std::ssize(day_starts) && first_bar + day_starts[day + 1] <= member.places[bar]) ++day;
      if (!member.days.empty() && member.days.back() == day) continue;
      member.days.push_back(day);
      days.starts.push_back(bar - own_first);
    }
    member.first_day = own_first > 0 ? 0 : member.days.front();
    member.last_day = std::clamp(member.last_day, day, static_cast<int>(day_count_) - 1);
    member.job->open_account(own_first, days, 0);
  }
  if (!rotates_) return;
  decisions_ = period_starts(whole.calendar(), whole.prices().time.subspan(first_bar), rebalance);
  for (int& bar : decisions_) bar += first_bar;
}

}  // namespace headroom::backtest
