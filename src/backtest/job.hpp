// A sweep's input, validated: what the planner, the kernels and the reference all read.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "backtest/grid.hpp"
#include "backtest/market/feed.hpp"
#include "backtest/rules/rule.hpp"
#include "backtest/terms.hpp"
#include "headroom/prices.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

using Rules = std::array<std::optional<Rule>, kRules>;

class Basket;

class Job {
 public:
  /// Throws InputError. The prices must outlive the job.
  Job(const PricesView& prices, const Strategy& strategy, std::vector<Parameter> parameters,
      const SweepOptions& options);
  /// One symbol of a basket, up to `end_bar`. The basket opens its account.
  Job(const Job& whole, const PricesView& prices, std::size_t end_bar, const Strategy& strategy,
      const SweepOptions& options);

  void open_account(int first_bar, const Calendar::Days& days, double periods_per_year) {
    feed_->open_account(first_bar, days, periods_per_year);
  }

  /// The prices, cut off after the option `end`.
  [[nodiscard]] const PricesView& prices() const { return prices_; }
  /// What it was made of, except for a basket's member.
  [[nodiscard]] const PricesView& source() const { return source_; }
  [[nodiscard]] const Strategy& strategy() const { return strategy_; }
  [[nodiscard]] const Calendar& calendar() const { return calendar_; }
  [[nodiscard]] const Grid& grid() const { return *grid_; }
  [[nodiscard]] const Rules& rules() const { return rules_; }
  [[nodiscard]] const TermSources& terms() const { return terms_; }
  [[nodiscard]] const Needs& needs() const { return needs_; }
  [[nodiscard]] const Feed& feed() const { return *feed_; }
  [[nodiscard]] const Market& market() const { return feed_->market(); }
  /// Null for one symbol. Otherwise the prices and the market are the basket's index, which no rule reads.
  [[nodiscard]] const Basket* basket() const { return basket_.get(); }
  [[nodiscard]] Fill fill() const;
  [[nodiscard]] Rounding rounding() const { return rounding_; }
  [[nodiscard]] Precision precision() const { return precision_; }
  [[nodiscard]] Style style() const { return style_; }
  [[nodiscard]] bool has_stake() const { return terms_.has_stake(); }
  [[nodiscard]] SweepSetting setting() const;

  [[nodiscard]] std::vector<double> values(std::size_t row) const {
    return grid().values(grid().choice(row));
  }

 private:
  void resolve(const PricesView& prices, const Strategy& strategy, const SweepOptions& options);
  [[nodiscard]] int first_bar_for(const std::string& start) const;

  PricesView source_;
  Strategy strategy_;
  Calendar calendar_;
  PricesView prices_;
  TermSources terms_;
  std::shared_ptr<const Grid> grid_;
  Rounding rounding_;
  Precision precision_;
  Needs needs_;
  Rules rules_;
  Style style_ = Style::kOneSided;
  std::unique_ptr<Feed> feed_;
  std::shared_ptr<const Basket> basket_;
};

/// Whether a job would be refused because nothing ends its positions.
bool lacks_an_exit(const PricesView& prices, const Strategy& strategy, std::vector<Parameter> parameters,
                   const std::string& where);

}  // namespace headroom::backtest
