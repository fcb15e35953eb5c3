#include "sweep/summary.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "backtest/analysis/ranking.hpp"
#include "base/choices.hpp"
#include "base/table.hpp"
#include "base/units.hpp"
#include "results/verdict.hpp"

namespace headroom::cli {
namespace {

using Subject = results::SweepSubject;
using Cells = std::vector<std::string>;

/// An undefined value is a dash. The four functions after this one append to the cells that they are given.
std::string cell(double value, int decimals) {
  constexpr double kWidest = 1e9;
  if (std::isnan(value)) return "-";
  return std::abs(value) < kWidest ? fmt::format("{:.{}f}", value, decimals) : fmt::format("{:.3e}", value);
}

Cells with_names(Cells cells, const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) cells.push_back(parameter.name);
  return cells;
}

Cells with_values(Cells cells, const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) cells.push_back(fmt::to_string(parameter.values[0]));
  return cells;
}

Cells with_metric_names(Cells cells) {
  cells.insert(cells.end(), Metrics::kNames.begin(), Metrics::kNames.end());
  return cells;
}

Cells with_metrics(Cells cells, const Metrics& metrics) {
  constexpr std::array<int, Metrics::kNames.size()> kDecimals = {0, 2, 4, 4, 2, 2, 3, 3, 3, 2, 4, 2};
  for (std::size_t i = 0; i < kDecimals.size(); ++i) cells.push_back(cell(metrics.values()[i], kDecimals[i]));
  return cells;
}

std::string line(std::string_view label, std::string_view text) {
  return text.empty() ? "" : fmt::format("{:<12}{}\n", label, text);
}

std::string time_at(const Subject& subject, std::size_t bar) { return subject.time_at(bar); }

std::string describe_terms(const Subject& subject, Fill fill, const SweepSetting& setting) {
  const SweepOptions& options = subject.options;
  std::string fee =
      options.fee == 0 ? "no fee (see --fee)" : fmt::format("fee {:g}% a side", 100 * options.fee);
  if (!subject.strategy.fee.empty()) fee = "fee " + subject.strategy.fee + " a side";
  const bool lacks_opens = options.fill == Fill::kAuto && fill == Fill::kClose;
  return fmt::format("fill {}{}, {}{}, rounding {}, days in {}, {:.4g} returns a year", choice_name(fill),
                     lacks_opens ? " (there are no opens)" : "", fee,
                     subject.strategy.slippage.empty() ? "" : ", slippage " + subject.strategy.slippage,
                     choice_name(options.rounding), setting.tz, setting.periods_per_year);
}

/// The terms that are given, each after its name.
std::string listed(std::initializer_list<std::pair<const char*, std::string>> terms) {
  std::string text;
  for (const auto& [name, value] : terms) {
    if (!value.empty()) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, value);
  }
  return text;
}

std::string describe_stops(const Subject& subject) {
  const Strategy& strategy = subject.strategy;
  const std::string text = listed({{"loss", strategy.stop_loss},
                                   {"take-profit", strategy.take_profit},
                                   {"trailing", strategy.trailing_stop},
                                   {"reenter", strategy.reenter ? "at once" : ""}});
  const PricesView& prices = subject.prices.members.empty() ? subject.prices : subject.prices.members.front();
  const bool lacks_range = prices.high.empty() || prices.low.empty();
  return text.empty() || !lacks_range ? text : text + " (there are no highs and lows to touch them)";
}

std::string describe_check(const SweepCheck& check, std::size_t rows) {
  if (check.rows == 0) return "off: nothing was checked";
  if (!check.passed) return "FAILED: " + check.mismatch;
  const std::string borderline =
      check.borderline_rows == 0
          ? ""
          : fmt::format("; in {} of them rounding decided a tie", check.borderline_rows);
  return fmt::format("passed: {} of {} rows replayed on the reference, {}metrics within {:.1e}{}", check.rows,
                     rows, check.drift || check.borderline_rows > 0 ? "" : "same trades, ", check.error,
                     borderline);
}

std::string describe_drift(const SweepCheck& check) {
  if (!check.drift) return "";
  return fmt::format(
      "against FP64, {:.3g}% of fills moved, the trade count changed by {:.3g}%, and profit by {:.3g} bp a "
      "trade",
      100 * check.drift->moved_fills, 100 * check.drift->trade_count, check.drift->pnl_bps);
}

/// What both kinds of result start with.
std::string opening(const std::string& symbol, const Subject& subject, const auto& result) {
  const auto& [prices, strategy, options, notes, instrument] = subject;
  const std::size_t bars = prices.close.size();
  const SweepSetting& setting = result.setting;
  const std::size_t traded = setting.end_bar - setting.first_bar;
  return line("symbol", symbol) + line("basket", prices.symbols.empty() ? "" : subject.title()) +
         line(prices.symbols.empty() ? "prices" : "index",
              fmt::format("{} bars from {} to {}, close {:.10g} to {:.10g}", bars, time_at(subject, 0),
                          time_at(subject, bars - 1), prices.close.front(), prices.close.back())) +
         line("traded", traded == bars ? ""
                                       : fmt::format("{} bars from {} to {}", traded,
                                                     time_at(subject, setting.first_bar),
                                                     time_at(subject, setting.end_bar - 1))) +
         line("long", strategy.long_rule) + line("short", strategy.short_rule) +
         line("exit long", strategy.exit_long) + line("exit short", strategy.exit_short) +
         line("where", options.where) + line("stops", describe_stops(subject)) +
         line("max bars", strategy.max_bars) + line("flat at", strategy.flat_at) +
         line("stake", listed({{"size", strategy.size},
                               {"risk", strategy.risk},
                               {"leverage", strategy.leverage},
                               {"funding", strategy.funding}})) +
         line("rotation",
              listed(
                  {{"score", strategy.score}, {"hold", strategy.hold}, {"rebalance", strategy.rebalance}})) +
         line("exits", setting.exits) + line("terms", describe_terms(subject, result.fill, setting));
}

std::string ranked_table(const SweepResult& result) {
  std::vector<Cells> lines{with_metric_names(with_names({}, result.params))};
  if (!result.plateau.empty()) lines[0].emplace_back("plateau");
  for (const std::size_t row : result.ranking) {
    lines.push_back(with_metrics(with_values({}, result.pick(row)), result.rows[row]));
    if (!result.plateau.empty()) lines.back().push_back(cell(result.plateau[row], 4));
  }
  return format_table(lines);
}

std::string counted(auto count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe_guards(const Subject& subject, const Guards& guards, std::size_t trials) {
  const Metrics& held = guards.buy_and_hold;
  std::string text = fmt::format("Buy and hold from {}: total_return {}, max_drawdown {}, sharpe {}\n",
                                 time_at(subject, guards.held_from), cell(held.total_return, 4),
                                 cell(held.max_drawdown, 4), cell(held.sharpe, 2));
  if (std::isnan(guards.deflated_sharpe)) return text;
  return text + fmt::format(
                    "Deflated Sharpe ratio of the winner: {:.3f}, the chance that, net of the market, it "
                    "beats the luckiest of "
                    "{} without skill\n",
                    guards.deflated_sharpe, counted(trials, "trial"));
}

std::string fold_table(const Subject& subject, const WalkForward& result) {
  const std::string metric(backtest::metric_of(subject.options.rank_by));
  const std::size_t ranked = backtest::metric_index(metric);
  std::vector<Cells> lines{
      with_names({"test from", "test_return", "train_" + metric}, result.folds[0].winner)};
  for (const Fold& fold : result.folds) {
    lines.push_back(with_values({time_at(subject, fold.test_begin), cell(fold.test_return, 4),
                                 cell(fold.in_sample.values().at(ranked), 4)},
                                fold.winner));
  }
  return format_table(lines);
}

}  // namespace

std::string summary_of(const std::string& symbol, const Subject& subject, const SweepResult& result,
                       const std::string& ran_on) {
  const auto rate = static_cast<double>(result.combinations * result.setting.end_bar) / result.seconds;
  std::string text =
      opening(symbol, subject, result) +
      line("swept",
           counted(result.combinations, "combination") + ", " + counted(result.total_trades, "trade")) +
      line("time",
           fmt::format("{} on {}, {:.2e} combination-bars/s", format_seconds(result.seconds), ran_on, rate)) +
      line("why", result.device_reason) + line("check", describe_check(result.check, result.combinations)) +
      line("fp32", describe_drift(result.check));
  if (!result.check.passed) return text;
  const std::string edge = results::edge_of(result);
  text = results::verdict_of(result) + (edge.empty() ? "" : '\n' + edge) + "\n\n" + text;
  if (const auto pbo = result.luck.pbo) text += line("overfitting", fmt::format("probability {:.3f}", *pbo));
  return text + fmt::format("\nBest by {}:\n{}\n{}", subject.options.rank_by, ranked_table(result),
                            describe_guards(subject, *result.guards, result.combinations));
}

std::string summary_of(const std::string& symbol, const Subject& subject, const WalkForward& result,
                       const std::string& ran_on) {
  std::string text = opening(symbol, subject, result) +
                     line("swept", counted(result.combinations, "combination") + " in each of " +
                                       counted(result.folds.size(), "training window")) +
                     line("time", fmt::format("{} on {}", format_seconds(result.seconds), ran_on)) +
                     line("check", describe_check(result.check, result.combinations * result.folds.size())) +
                     line("fp32", describe_drift(result.check));
  if (!result.check.passed) return text;
  return text + fmt::format("\n{}\n{}", fold_table(subject, result),
                            format_table({with_metric_names({""}),
                                          with_metrics({"out of sample"}, result.out_of_sample.metrics),
                                          with_metrics({"buy and hold"}, result.buy_and_hold)}));
}

}  // namespace headroom::cli
