#include "sweep/sweep_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/table.hpp"
#include "base/units.hpp"
#include "io/text/timestamps.hpp"
#include "sweep/sweep_rows.hpp"

namespace headroom::cli {
namespace {

const char* fill_name(Fill fill) { return fill == Fill::kNextOpen ? "next-open" : "close"; }

const char* rounding_name(Rounding rounding) { return rounding == Rounding::kFloor ? "floor" : "nearest"; }

const char* replay_name(Replay replay) {
  if (replay == Replay::kOff) return "off";
  return replay == Replay::kFull ? "full" : "sample";
}

std::string line(std::string_view label, std::string_view text) {
  return text.empty() ? "" : fmt::format("{:<12}{}\n", label, text);
}

std::string time_at(const Subject& subject, std::size_t bar) {
  return io::iso_time(subject.prices.time[bar]);
}

std::string describe_terms(const Subject& subject, Fill fill, const SweepSetting& setting) {
  const SweepOptions& options = subject.options;
  const std::string fee =
      options.fee == 0 ? "no fee (see --fee)" : fmt::format("fee {:g}% a side", 100 * options.fee);
  const bool lacks_opens = options.fill == Fill::kAuto && fill == Fill::kClose;
  return fmt::format("fill {}{}, {}{}, rounding {}, days in {}, {:.4g} returns a year", fill_name(fill),
                     lacks_opens ? " (there are no opens)" : "", fee,
                     subject.strategy.slippage.empty() ? "" : ", slippage " + subject.strategy.slippage,
                     rounding_name(options.rounding), setting.tz, setting.periods_per_year);
}

std::string describe_stops(const Subject& subject) {
  std::string text;
  for (const auto& [name, value] : {std::pair("loss", subject.strategy.stop_loss),
                                    {"take-profit", subject.strategy.take_profit},
                                    {"trailing", subject.strategy.trailing_stop}}) {
    if (!value.empty()) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, value);
  }
  const bool lacks_range = subject.prices.high.empty() || subject.prices.low.empty();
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

Json check_json(const SweepCheck& check, Replay replay) {
  Json object{{"passed", check.passed}, {"mode", replay_name(replay)},
              {"rows", check.rows},     {"borderline_rows", check.borderline_rows},
              {"error", check.error},   {"bound", check.bound}};
  if (const auto& drift = check.drift)
    object["drift"] = {{"moved_fills", drift->moved_fills},
                       {"trade_count", drift->trade_count},
                       {"pnl_bps", drift->pnl_bps}};
  return object;
}

/// What both kinds of result start with.
Report opening(const Subject& subject, const auto& result) {
  const auto& [prices, strategy, options, symbol, ran_on] = subject;
  const std::size_t bars = prices.close.size();
  const SweepSetting& setting = result.setting;
  const std::size_t traded = setting.end_bar - setting.first_bar;
  const Device local = ran_on.empty() ? result.device : Device::cpu();
  Report report{.json = result_json(local, result.seconds, check_json(result.check, options.check)),
                .failure = result.check.mismatch};
  if (!ran_on.empty())
    report.json.update({{"device", result.device.is_gpu() ? "gpu" : "cpu"}, {"device_name", ran_on}});
  if (!symbol.empty()) report.json["symbol"] = symbol;
  if (!symbol.empty() && !result.check.passed) report.failure = symbol + ": " + report.failure;
  report.json.update({{"bars", bars},
                      {"first_time", time_at(subject, 0)},
                      {"last_time", time_at(subject, bars - 1)},
                      {"first_close", prices.close.front()},
                      {"last_close", prices.close.back()},
                      {"fill", fill_name(result.fill)},
                      {"fee", options.fee},
                      {"rounding", rounding_name(options.rounding)},
                      {"tz", setting.tz},
                      {"periods_per_year", setting.periods_per_year},
                      {"start_time", time_at(subject, setting.first_bar)},
                      {"end_time", time_at(subject, setting.end_bar - 1)},
                      {"exits", setting.exits},
                      {"notes", prices.notes},
                      {"precision", options.precision == Precision::kFp32 ? "fp32" : "fp64"},
                      {"combinations", result.combinations},
                      {"rank_by", options.rank_by}});
  report.text =
      line("symbol", symbol) +
      line("prices", fmt::format("{} bars from {} to {}, close {} to {}", bars, time_at(subject, 0),
                                 time_at(subject, bars - 1), prices.close.front(), prices.close.back())) +
      line("traded", traded == bars
                         ? ""
                         : fmt::format("{} bars from {} to {}", traded, time_at(subject, setting.first_bar),
                                       time_at(subject, setting.end_bar - 1))) +
      line("long", strategy.long_rule) + line("short", strategy.short_rule) +
      line("exit long", strategy.exit_long) + line("exit short", strategy.exit_short) +
      line("where", options.where) + line("stops", describe_stops(subject)) +
      line("max bars", strategy.max_bars) + line("exits", setting.exits) +
      line("terms", describe_terms(subject, result.fill, setting));
  return report;
}

std::string ranked_table(const SweepResult& result) {
  std::vector<Cells> lines{with_metric_names(with_names({}, result.params))};
  for (const std::size_t row : result.ranking)
    lines.push_back(with_metrics(with_values({}, result.pick(row)), result.rows[row]));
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
  const std::string& metric = subject.options.rank_by;
  const auto ranked = std::ranges::find(Metrics::kNames, metric) - Metrics::kNames.begin();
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

Report report_of(const Subject& subject, const SweepResult& result) {
  Report report = opening(subject, result);
  Json top = Json::array();
  for (const std::size_t row : result.ranking) top.push_back(row_json(result.pick(row), result.rows[row]));
  report.json.update({{"total_trades", result.total_trades},
                      {"best", top.front()},
                      {"deflated_sharpe", result.guards->deflated_sharpe},
                      {"buy_and_hold", row_json({}, result.guards->buy_and_hold)},
                      {"top", top}});
  for (const std::string& note : result.notes) report.json["notes"].push_back(note);
  const auto rate = static_cast<double>(result.combinations * result.setting.end_bar) / result.seconds;
  if (!result.device_reason.empty()) report.json["device_reason"] = result.device_reason;
  report.text +=
      line("swept",
           counted(result.combinations, "combination") + ", " + counted(result.total_trades, "trade")) +
      line("time", fmt::format("{} on {}, {:.2e} combination-bars/s", format_seconds(result.seconds),
                               subject.ran_on.empty() ? describe(result.device) : subject.ran_on, rate)) +
      line("why", result.device_reason) + line("check", describe_check(result.check, result.combinations)) +
      line("fp32", describe_drift(result.check));
  if (!result.check.passed) return report;
  report.text += fmt::format("\nBest by {}:\n{}\n{}", subject.options.rank_by, ranked_table(result),
                             describe_guards(subject, *result.guards, result.combinations));
  return report;
}

Report report_of(const Subject& subject, const WalkForward& result) {
  Report report = opening(subject, result);
  const Metrics& joined = result.out_of_sample.metrics;
  report.json.update({{"total_trades", joined.trades},
                      {"best", row_json(result.folds.back().winner, result.folds.back().in_sample)},
                      {"out_of_sample", row_json({}, joined)},
                      {"buy_and_hold", row_json({}, result.buy_and_hold)}});
  for (const Fold& fold : result.folds) {
    report.json["folds"].push_back({{"train_start", time_at(subject, fold.train_begin)},
                                    {"test_start", time_at(subject, fold.test_begin)},
                                    {"test_end", time_at(subject, fold.test_end - 1)},
                                    {"test_return", fold.test_return},
                                    {"best", row_json(fold.winner, fold.in_sample)}});
  }
  report.text +=
      line("swept", counted(result.combinations, "combination") + " in each of " +
                        counted(result.folds.size(), "training window")) +
      line("time", fmt::format("{} on {}", format_seconds(result.seconds), describe(result.device))) +
      line("check", describe_check(result.check, result.combinations * result.folds.size())) +
      line("fp32", describe_drift(result.check));
  if (!result.check.passed) return report;
  report.text += fmt::format("\n{}\n{}", fold_table(subject, result),
                             format_table({with_metric_names({""}), with_metrics({"out of sample"}, joined),
                                           with_metrics({"buy and hold"}, result.buy_and_hold)}));
  return report;
}

Report report_of_all(const std::vector<Report>& symbols) {
  Report all{
      .json = {{"format_version", symbols[0].json["format_version"]}, {"device", symbols[0].json["device"]}}};
  double seconds = 0;
  for (const Report& symbol : symbols) {
    all.text += (all.text.empty() ? "" : "\n") + symbol.text;
    if (all.failure.empty()) all.failure = symbol.failure;
    if (symbol.json["device"] == "gpu") all.json["device"] = "gpu";
    seconds += symbol.json["seconds"].get<double>();
  }
  all.json.update({{"seconds", seconds}, {"check", {{"passed", all.failure.empty()}}}});
  for (const Report& symbol : symbols) all.json["symbols"].push_back(symbol.json);
  return all;
}

}  // namespace headroom::cli
