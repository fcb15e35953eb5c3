#include "sweep/report_series.hpp"

#include <algorithm>

#include "backtest/market/bounds.hpp"
#include "report/series.hpp"

namespace headroom::cli {
namespace {

Json series_opening(const Subject& subject, const SweepCheck& check) {
  const Strategy& strategy = subject.strategy;
  return {{"failure", check.mismatch},
          {"notes", subject.prices.notes},
          {"rules",
           {{"long", strategy.long_rule},
            {"short", strategy.short_rule},
            {"exit long", strategy.exit_long},
            {"exit short", strategy.exit_short},
            {"stop loss", strategy.stop_loss},
            {"take profit", strategy.take_profit},
            {"trailing stop", strategy.trailing_stop},
            {"max bars", strategy.max_bars},
            {"slippage", strategy.slippage},
            {"where", subject.options.where}}}};
}

Json equity_of(const Prices& prices, const Trace& trace, std::size_t held_from) {
  const std::size_t bars = trace.equity.size();
  return Json::parse(report::equity_json(trace.equity, std::span(prices.close).subspan(trace.first_bar, bars),
                                         std::span(prices.time).subspan(trace.first_bar, bars),
                                         held_from - trace.first_bar));
}

}  // namespace

Json series_of(const Subject& subject, const SweepResult& result) {
  Json series = series_opening(subject, result.check);
  if (!result.check.passed) return series;
  const auto& [prices, strategy, options, symbol, ran_on] = subject;
  const auto metric = std::ranges::find(Metrics::kNames, options.rank_by) - Metrics::kNames.begin();
  std::vector<double> values(result.rows.size());
  for (std::size_t row = 0; row < values.size(); ++row) values[row] = result.rows[row].values().at(metric);
  series.update(Json::parse(report::landscape_json(result.params, result.places, values, options.rank_by)));
  const Trace winner = trace(prices, strategy, result.pick(result.ranking[0]),
                             backtest::from_first_bar(options, result.setting));
  series.update(equity_of(prices, winner, result.guards->held_from));
  return series;
}

Json series_of(const Subject& subject, const WalkForward& result) {
  Json series = series_opening(subject, result.check);
  if (result.check.passed)
    series.update(equity_of(subject.prices, result.out_of_sample, result.out_of_sample.first_bar));
  return series;
}

}  // namespace headroom::cli
