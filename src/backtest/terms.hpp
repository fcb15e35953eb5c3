// The terms of trading: costs, stops, sizes and a rotation's places. Each is a number, a parameter or an
// expression.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <vector>

#include "backtest/accounts/plan.hpp"
#include "backtest/rules/resolver.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// The texts of a Strategy, under their names in Python. There `fee` is the option.
inline constexpr std::array<std::pair<const char*, std::string Strategy::*>, 18> kStrategyFields{
    {{"long", &Strategy::long_rule},
     {"short", &Strategy::short_rule},
     {"exit_long", &Strategy::exit_long},
     {"exit_short", &Strategy::exit_short},
     {"stop_loss", &Strategy::stop_loss},
     {"take_profit", &Strategy::take_profit},
     {"trailing_stop", &Strategy::trailing_stop},
     {"max_bars", &Strategy::max_bars},
     {"slippage", &Strategy::slippage},
     {"fees", &Strategy::fee},
     {"size", &Strategy::size},
     {"risk", &Strategy::risk},
     {"leverage", &Strategy::leverage},
     {"funding", &Strategy::funding},
     {"flat_at", &Strategy::flat_at},
     {"score", &Strategy::score},
     {"hold", &Strategy::hold},
     {"rebalance", &Strategy::rebalance}}};

/// Whether a term's text is numbers, as "1%:5%:1%", and so no expression.
bool is_listing(std::string_view text);

class TermSources {
 public:
  /// Appends a parameter for each term that the strategy gives several values. Throws InputError.
  TermSources(const Strategy& strategy, std::vector<Parameter>& parameters, double fee);

  /// Gives meaning to the terms that are expressions. Call it once, before any function below.
  void resolve(const Strategy& strategy, const Grid& grid, const PricesView& prices, Needs& needs);

  /// The terms of one combination, given the values of all its parameters.
  [[nodiscard]] AllTerms terms(const std::vector<double>& values) const;
  [[nodiscard]] const std::array<std::optional<Value>, kGauges>& gauges() const { return gauges_; }
  /// Those of the terms that are no series.
  [[nodiscard]] std::set<std::size_t> parameters() const;
  [[nodiscard]] bool has_stops() const { return has_stops_; }
  [[nodiscard]] bool has_time_exit() const { return has_time_exit_; }
  [[nodiscard]] bool sets_sizes() const { return sets_sizes_; }
  /// Whether the accounts need the Stake of accounts/stake.hpp.
  [[nodiscard]] bool has_stake() const { return has_stake_; }
  /// Empty unless a size exceeds the leverage.
  [[nodiscard]] const std::string& warning() const { return warning_; }

 private:
  void check_sizes(const Grid& grid);

  std::string warning_;
  AllTerms fixed_;
  std::vector<std::pair<double AllTerms::*, Value>> swept_;
  std::vector<std::size_t> expressions_;  ///< The fields that `resolve` reads.
  std::array<std::optional<Value>, kGauges> gauges_;
  bool has_stops_ = false;
  bool has_time_exit_ = false;
  bool sets_sizes_ = false;
  bool has_stake_ = false;
};

}  // namespace headroom::backtest
