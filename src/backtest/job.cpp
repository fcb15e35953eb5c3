#include "backtest/job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "backtest/basket/basket.hpp"
#include "backtest/market/bounds.hpp"
#include "backtest/planning/warm_up.hpp"
#include "headroom/message.hpp"

namespace headroom::backtest {
namespace {

Grid pruned_grid(std::vector<Parameter> parameters, const std::string& where) {
  Grid grid(std::move(parameters));
  if (where.empty()) return grid;
  const Rule filter = resolve_filter({.label = "where", .text = where}, grid);
  grid.prune([&](const std::vector<double>& values) { return filter.holds(values).value_or(false); });
  return grid;
}

Rules resolve_rules(const Strategy& strategy, const Grid& grid, const PricesView& prices, Needs& needs) {
  if (prices.close.empty()) throw InputError("the prices have no bars");
  const std::array<RuleText, kRules> texts{{{"long rule", strategy.long_rule},
                                            {"short rule", strategy.short_rule},
                                            {"exit-long rule", strategy.exit_long},
                                            {"exit-short rule", strategy.exit_short}}};
  Rules rules;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    if (texts[i].text.empty()) continue;
    rules[i] = resolve_rule(texts[i], grid, prices, needs);
    if (i >= 2 && !rules[i - 2])
      throw InputError(fmt::format("an {} needs a {}", texts[i].label, texts[i - 2].label));
  }
  if (!rules[0] && !rules[1]) throw InputError("a sweep needs a strategy, a long rule or a short rule");
  return rules;
}

/// Returns nothing if the entry is a crossing and nothing would end its position.
std::optional<Style> find_style(const Rules& rules, const TermSources& terms, const Needs& needs) {
  if (rules[2] || rules[3]) return Style::kWithExits;
  if ((rules[0] && rules[1]) || terms.has_time_exit()) return Style::kLatched;
  if (!(rules[0] ? rules[0] : rules[1])->is_event()) return Style::kOneSided;
  return terms.has_stops() || needs.flat_at ? std::optional(Style::kLatched) : std::nullopt;
}

Style style_of(const Rules& rules, const TermSources& terms, const Needs& needs) {
  if (const auto style = find_style(rules, terms, needs)) return *style;
  throw OptionError(
      {{"the entry is true only on the bar of a crossing, and nothing would end its position: give ",
        OptionName{rules[0] ? "exit_long" : "exit_short"}, ", ", OptionName{"max_bars"}, ", a stop such as ",
        OptionName{"stop_loss"}, " or the opposite entry",
        ". To hold it while one value stays past the other, compare them with > or <"}});
}

/// Side 0 is long, and side 1 short.
std::string describe_exits(const Job& job, int side) {
  std::vector<std::string_view> ends;
  if (job.style() == Style::kOneSided) ends.emplace_back("when its rule is no longer true");
  if (job.rules()[side + 2]) ends.emplace_back("on its exit rule");
  if (job.rules()[1 - side]) ends.emplace_back(side == 0 ? "on a short entry" : "on a long entry");
  if (job.terms().has_stops()) ends.emplace_back("at a stop");
  if (job.terms().has_time_exit()) ends.emplace_back("when its bars are up");
  if (job.needs().flat_at) ends.emplace_back("with its session");
  return fmt::format("a {} position ends {}", side == 0 ? "long" : "short", fmt::join(ends, ", or "));
}

}  // namespace

bool lacks_an_exit(const PricesView& prices, const Strategy& strategy, std::vector<Parameter> parameters,
                   const std::string& where) {
  const TermSources terms(strategy, parameters, 0);
  const Grid grid = pruned_grid(std::move(parameters), where);
  Needs needs;
  return !find_style(resolve_rules(strategy, grid, prices, needs), terms, needs);
}

Job::Job(const PricesView& prices, const Strategy& strategy, std::vector<Parameter> parameters,
         const SweepOptions& options)
    : source_(prices),
      strategy_(strategy),
      calendar_(prices.clock, options.tz, options.session_start),
      prices_(slice(prices, 0, end_bar_of(prices, calendar_, options.end))),
      terms_(strategy, parameters, options.fee),
      grid_(std::make_shared<Grid>(pruned_grid(std::move(parameters), options.where))),
      rounding_(options.rounding),
      precision_(options.precision) {
  std::shared_ptr<Basket> basket;
  if (prices.members.empty()) {
    if (!strategy.score.empty())
      throw OptionError({{OptionName{"score"}, " ranks the symbols of a basket, and the prices are of one"}});
    resolve(prices, strategy, options);
  } else {
    feed_ = std::make_unique<Feed>(prices_, calendar_, needs_, SweepOptions{.fee = options.fee}, false);
    basket_ = basket = std::make_shared<Basket>(*this, prices, strategy, options);
    terms_ = basket->members().front().job->terms();
  }
  const int first = first_bar_for(options.start);
  const Calendar::Days days = calendar_.days(slice(prices_, first, prices_.close.size()).time);
  open_account(first, days, options.periods_per_year);
  if (basket) basket->open_accounts(*this, days.starts, strategy.rebalance);
}

Job::Job(const Job& whole, const PricesView& prices, std::size_t end_bar, const Strategy& strategy,
         const SweepOptions& options)
    : calendar_(prices.clock, options.tz, options.session_start),
      prices_(slice(prices, 0, end_bar)),
      terms_(whole.terms_),
      grid_(whole.grid_),
      rounding_(options.rounding),
      precision_(options.precision) {
  resolve(prices, strategy, options);
}

void Job::resolve(const PricesView& prices, const Strategy& strategy, const SweepOptions& options) {
  rules_ = resolve_rules(strategy, grid(), prices, needs_);
  terms_.resolve(strategy, grid(), prices, needs_);
  const std::set<std::size_t> in_terms = terms_.parameters();
  for (std::size_t i = 0; i < grid().parameters().size(); ++i) {
    if (!needs_.parameters.contains(i) && !in_terms.contains(i))
      throw InputError(fmt::format("no rule uses parameter {}", grid().parameters()[i].name));
  }
  if (strategy.score.empty()) style_ = style_of(rules_, terms_, needs_);
  feed_ = std::make_unique<Feed>(prices_, calendar_, needs_, options, terms_.has_stops());
}

Fill Job::fill() const {
  if (basket_) return basket_->members().front().job->fill();
  return market().fills_next_bar ? Fill::kNextOpen : Fill::kClose;
}

int Job::first_bar_for(const std::string& start) const {
  if (start != kWarm) return static_cast<int>(first_bar_of(prices_, calendar_, start));
  const int first = first_defined_bar(*this);
  if (first != kNever) return first;
  throw OptionError(
      {{OptionName{"start", start},
        fmt::format(" leaves no bar: a rule's window is longer than the {} bars", market().bars)}});
}

SweepSetting Job::setting() const {
  std::vector<std::string> exits;
  const Job& traded = basket_ ? *basket_->members().front().job : *this;
  if (basket_ && basket_->rotates()) {
    exits.emplace_back("a symbol is sold when a rebalancing leaves it out, or when its bars end");
  } else {
    for (const int side : {0, 1}) {
      if (traded.rules_[side]) exits.push_back(describe_exits(traded, side));
    }
  }
  return {.first_bar = static_cast<std::size_t>(market().first_bar),
          .end_bar = prices_.close.size(),
          .tz = calendar_.zone_name(),
          .periods_per_year = market().periods_per_year,
          .exits = fmt::format("{}", fmt::join(exits, "; "))};
}

}  // namespace headroom::backtest
