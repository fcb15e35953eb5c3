// A sweep's input, validated: what the planner, the kernels and the reference all read.
#pragma once

#include <array>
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

class Job {
 public:
  /// Throws InputError. The prices must outlive the job.
  Job(const PricesView& prices, const Strategy& strategy, std::vector<Parameter> parameters,
      const SweepOptions& options);

  /// The prices, cut off after the option `end`.
  [[nodiscard]] const PricesView& prices() const { return prices_; }
  [[nodiscard]] const Grid& grid() const { return grid_; }
  [[nodiscard]] const Rules& rules() const { return rules_; }
  [[nodiscard]] const TermSources& terms() const { return terms_; }
  [[nodiscard]] const Feed& feed() const { return feed_; }
  [[nodiscard]] const Market& market() const { return feed_.market(); }
  [[nodiscard]] Fill fill() const { return market().fills_next_bar ? Fill::kNextOpen : Fill::kClose; }
  [[nodiscard]] Rounding rounding() const { return rounding_; }
  [[nodiscard]] Precision precision() const { return precision_; }
  [[nodiscard]] Style style() const { return style_; }
  [[nodiscard]] SweepSetting setting() const;

  [[nodiscard]] std::vector<double> values(std::size_t row) const { return grid_.values(grid_.choice(row)); }

 private:
  [[nodiscard]] int first_bar_for(const std::string& start) const;

  Calendar calendar_;
  PricesView prices_;
  TermSources terms_;
  Grid grid_;
  Needs needs_;
  Rules rules_;
  Style style_;
  Feed feed_;
  Rounding rounding_;
  Precision precision_;
};

/// Whether a job would be refused because nothing ends its positions.
bool lacks_an_exit(const PricesView& prices, const Strategy& strategy, std::vector<Parameter> parameters,
                   const std::string& where);

}  // namespace headroom::backtest
