#include "results/sweep.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "backtest/analysis/ranking.hpp"
#include "backtest/market/bounds.hpp"
#include "backtest/terms.hpp"
#include "base/choices.hpp"
#include "io/text/timestamps.hpp"
#include "results/series.hpp"
#include "results/verdict.hpp"

namespace headroom::results {
namespace {

constexpr std::size_t kShownTrades = 100;

Json parameter_json(double value) {
  constexpr double kExactIntegers = 0x1p53;
  const bool whole = value == std::floor(value) && std::abs(value) < kExactIntegers;
  return whole ? Json(static_cast<std::int64_t>(value)) : Json(value);
}

Json replay_json(const SweepCheck& check, Replay replay) {
  Json object{{"passed", check.passed}, {"mode", choice_name(replay)},
              {"rows", check.rows},     {"borderline_rows", check.borderline_rows},
              {"error", check.error},   {"bound", check.bound}};
  if (const auto& drift = check.drift)
    object["drift"] = {{"moved_fills", drift->moved_fills},
                       {"trade_count", drift->trade_count},
                       {"pnl_bps", drift->pnl_bps}};
  return object;
}

/// The fields that a sweep and a walk-forward test share.
Json setting_json(const SweepSubject& subject, const auto& result) {
  const auto& [prices, strategy, options, notes, instrument] = subject;
  const SweepSetting& setting = result.setting;
  return {{"seconds", result.seconds},
          {"check", replay_json(result.check, options.check)},
          {"bars", prices.close.size()},
          {"first_time", subject.time_at(0)},
          {"last_time", subject.time_at(prices.close.size() - 1)},
          {"first_close", prices.close.front()},
          {"last_close", prices.close.back()},
          {"fill", choice_name(result.fill)},
          {"fee", strategy.fee.empty() ? Json(options.fee) : Json()},
          {"rounding", choice_name(options.rounding)},
          {"tz", setting.tz},
          {"periods_per_year", setting.periods_per_year},
          {"start", backtest::bar_text(setting.first_bar)},
          {"end", backtest::bar_text(setting.end_bar - 1)},
          {"start_time", subject.time_at(setting.first_bar)},
          {"end_time", subject.time_at(setting.end_bar - 1)},
          {"exits", setting.exits},
          {"notes", std::vector(notes.begin(), notes.end())},
          {"precision", choice_name(options.precision)},
          {"combinations", result.combinations},
          {"rank_by", options.rank_by},
          {"min_trades", options.min_trades}};
}

Json ranked_row_json(const SweepResult& result, std::size_t row) {
  Json object = row_json(result.pick(row), result.rows[row]);
  if (!result.plateau.empty()) object["plateau"] = result.plateau[row];
  return object;
}

Json trade_json(const SweepSubject& subject, const Trace& trace, const Trade& trade) {
  Json object;
  if (!subject.prices.symbols.empty()) object["symbol"] = subject.prices.symbols[trade.symbol];
  object.update({{"side", trade.side > 0 ? "long" : "short"},
                 {"entry_time", subject.time_at(trade.entry_bar)},
                 {"entry_price", trade.entry_price},
                 {"exit_time", subject.time_at(trade.exit_bar)},
                 {"exit_price", trade.exit_price},
                 {"exit", Trade::kExitNames.at(static_cast<std::size_t>(trade.exit))},
                 {"profit", trade.profit}});
  if (trace.is_sized) object["size"] = trade.size;
  return object;
}

}  // namespace

Json SweepSubject::time_at(std::size_t bar) const {
  return prices.time.empty() ? Json(bar) : Json(io::iso_time(prices.time[bar]));
}

std::string SweepSubject::title() const {
  constexpr std::size_t kMostNamed = 8;
  const std::span symbols(prices.symbols);
  if (symbols.empty()) return instrument;
  return fmt::format("{} {} symbol{}: {}{}", strategy.score.empty() ? "a pool of" : "a rotation among",
                     symbols.size(), symbols.size() == 1 ? "" : "s",
                     fmt::join(symbols.first(std::min(symbols.size(), kMostNamed)), ", "),
                     symbols.size() > kMostNamed ? " and more" : "");
}

Json row_json(const std::vector<Parameter>& parameters, const Metrics& metrics) {
  Json object;
  for (const Parameter& parameter : parameters) object[parameter.name] = parameter_json(parameter.values[0]);
  for (std::size_t i = 0; i < Metrics::kNames.size(); ++i)
    object[std::string(Metrics::kNames[i])] = metrics.values()[i];
  object["trades"] = metrics.trades;
  return object;
}

Json sweep_json(const SweepSubject& subject, const SweepResult& result) {
  Json json = setting_json(subject, result);
  json.update({{"idle_combinations", result.idle_combinations},
               {"total_trades", result.total_trades},
               {"best", ranked_row_json(result, result.ranking[0])},
               {"deflated_sharpe", result.guards->deflated_sharpe},
               {"buy_and_hold", row_json({}, result.guards->buy_and_hold)},
               {"held_from", result.guards->held_from}});
  if (result.check.passed) json.update({{"verdict", verdict_of(result)}, {"edge", edge_of(result)}});
  const Luck& luck = result.luck;
  if (luck.pbo) json["pbo"] = *luck.pbo;
  if (luck.p_value) {
    json.update({{"p_value", *luck.p_value},
                 {"seed", subject.options.seed},
                 {"best_value", luck.best},
                 {"shuffled_bests", luck.shuffled_bests}});
  }
  for (const std::string& note : result.notes) json["notes"].push_back(note);
  if (!result.device_reason.empty()) json["device_reason"] = result.device_reason;
  return json;
}

Json sweep_json(const SweepSubject& subject, const WalkForward& result) {
  Json json = setting_json(subject, result);
  json.update({{"total_trades", result.out_of_sample.metrics.trades},
               {"best", row_json(result.folds.back().winner, result.folds.back().in_sample)},
               {"out_of_sample", row_json({}, result.out_of_sample.metrics)},
               {"buy_and_hold", row_json({}, result.buy_and_hold)}});
  for (const Fold& fold : result.folds) {
    json["folds"].push_back({{"train_start", subject.time_at(fold.train_begin)},
                             {"test_start", subject.time_at(fold.test_begin)},
                             {"test_end", subject.time_at(fold.test_end - 1)},
                             {"test_return", fold.test_return},
                             {"best", row_json(fold.winner, fold.in_sample)}});
  }
  return json;
}

Json ranking_json(const SweepResult& result) {
  Json top = Json::array();
  for (const std::size_t row : result.ranking) top.push_back(ranked_row_json(result, row));
  return top;
}

Json symbols_json(const std::vector<Json>& symbols) {
  const auto on_gpu = [](const Json& symbol) { return symbol["device"] == "gpu"; };
  const auto passed = [](const Json& symbol) { return symbol["check"]["passed"] == true; };
  double seconds = 0;
  for (const Json& symbol : symbols) seconds += symbol["seconds"].get<double>();
  return {{"format_version", symbols[0]["format_version"]},
          {"device", std::ranges::any_of(symbols, on_gpu) ? "gpu" : "cpu"},
          {"seconds", seconds},
          {"check", {{"passed", std::ranges::all_of(symbols, passed)}}},
          {"symbols", symbols}};
}

Json series_json(const SweepSubject& subject, const Trace& trace, std::size_t held_from) {
  Json series = equity_json(subject.prices, trace, held_from);
  for (const auto& [name, field] : backtest::kStrategyFields) {
    std::string label = name;
    std::ranges::replace(label, '_', ' ');
    series["rules"][label] = subject.strategy.*field;
  }
  series["rules"]["where"] = subject.options.where;
  series["rules"]["reenter"] = subject.strategy.reenter ? "after a stop" : "";
  series["instrument"] = subject.title();
  series["trade_count"] = trace.trades.size();
  const std::span trades(trace.trades);
  for (const Trade& trade : trades.last(std::min(trades.size(), kShownTrades)))
    series["trades"].push_back(trade_json(subject, trace, trade));
  return series;
}

Json series_json(const SweepSubject& subject, const SweepResult& result) {
  if (!result.check.passed) return {{"failure", result.check.mismatch}};
  const auto& [prices, strategy, options, notes, instrument] = subject;
  const Trace winner = trace(prices, strategy, result.pick(result.ranking[0]),
                             backtest::from_first_bar(options, result.setting));
  Json series = series_json(subject, winner, result.guards->held_from);
  const std::size_t metric = backtest::metric_index(options.rank_by);
  std::vector<double> values(result.rows.size());
  for (std::size_t row = 0; row < values.size(); ++row) values[row] = result.rows[row].values().at(metric);
  series.update(landscape_json(result.params, result.places, result.plateau.empty() ? values : result.plateau,
                               options.rank_by));
  return series;
}

Json series_json(const SweepSubject& subject, const WalkForward& result) {
  return result.check.passed ? series_json(subject, result.out_of_sample)
                             : Json{{"failure", result.check.mismatch}};
}

std::vector<std::string> warnings_of(const SweepResult& result) {
  std::vector<std::string> warnings = result.notes;
  if (result.idle_combinations == 0) return warnings;
  warnings.push_back(fmt::format("{} of {} combinations never took a position in these {} bars",
                                 result.idle_combinations, result.combinations,
                                 result.setting.end_bar - result.setting.first_bar));
  return warnings;
}

std::vector<std::string> warnings_of(const WalkForward& result) {
  const auto idle = std::ranges::count_if(result.folds, backtest::is_idle, &Fold::in_sample);
  if (idle == 0) return {};
  return {
      fmt::format("in {} of {} training windows the winner never took a position, so its test proves nothing",
                  idle, result.folds.size())};
}

}  // namespace headroom::results
