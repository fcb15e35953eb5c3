#include "backtest/analysis/guards.hpp"

#include <algorithm>
#include <cmath>
#include <future>
#include <limits>
#include <numbers>
#include <numeric>

#include "backtest/driver.hpp"
#include "backtest/planning/warm_up.hpp"
#include "backtest/reference/ledger.hpp"
#include "backtest/reference/metrics.hpp"

namespace headroom::backtest {
namespace {

double normal_tail(double z) { return std::erfc(z / std::numbers::sqrt2) / 2; }

double point_with_tail(double tail) {
  double low = -40;
  double high = 40;
  for (int halving = 0; halving < 64; ++halving) {
    const double middle = (low + high) / 2;
    (normal_tail(middle) > tail ? low : high) = middle;
  }
  return low;
}

/// The expected largest of that many standard normal values.
double expected_best(double trials) {
  using std::numbers::egamma;
  return trials < 2 ? 0
                    : (1 - egamma) * point_with_tail(1 / trials) +
                          egamma * point_with_tail(1 / (trials * std::numbers::e));
}

/// Takes out the returns' regression on the market's, and leaves the intercept in.
std::vector<double> net_of_market(std::vector<double> returns, std::span<const double> market) {
  const double mean = std::accumulate(market.begin(), market.end(), 0.0) / static_cast<double>(market.size());
  double covariance = 0;
  double variance = 0;
  for (std::size_t day = 0; day < returns.size(); ++day) {
    covariance += (market[day] - mean) * returns[day];
    variance += (market[day] - mean) * (market[day] - mean);
  }
  const bool moves = std::sqrt(variance / static_cast<double>(market.size())) > kLeastDeviation;
  for (std::size_t day = 0; day < returns.size() && moves; ++day)
    returns[day] -= covariance / variance * market[day];
  return returns;
}

struct Held {
  Guards guards;
  std::vector<double> returns;  ///< On the same days as the winner's, which may start earlier.
};

Held hold_from(const Job& job, const std::vector<double>& values, int bar) {
  const Market& market = job.market();
  Market held = market;
  held.first_bar = bar;
  const Ledger ledger = buy_and_hold(held, job.terms().terms(values));
  const Guards guards{.buy_and_hold = reference_metrics(held, ledger),
                      .held_from = static_cast<std::size_t>(bar)};
  return {guards, daily_returns(market, ledger)};
}

}  // namespace

void Trials::add(double sharpe) {
  count += 1;
  if (std::isnan(sharpe)) return;
  rated += 1;
  sum += sharpe;
  squares += sharpe * sharpe;
}

double Trials::deviation() const {
  return rated < 2 ? 0 : std::sqrt(std::max(0.0, squares - sum * sum / rated) / (rated - 1));
}

double deflated_sharpe(std::span<const double> returns, double trials, double deviation) {
  const auto count = static_cast<double>(returns.size());
  const double mean = std::accumulate(returns.begin(), returns.end(), 0.0) / count;
  double variance = 0;
  double third = 0;
  double fourth = 0;
  for (const double value : returns) {
    const double square = (value - mean) * (value - mean);
    variance += square / count;
    third += square * (value - mean) / count;
    fourth += square * square / count;
  }
  if (!(std::sqrt(variance) > kLeastDeviation)) return std::numeric_limits<double>::quiet_NaN();
  const double sharpe = mean / std::sqrt(variance * count / (count - 1));
  const double skew = third / std::pow(variance, 1.5);
  const double kurtosis = fourth / (variance * variance);
  const double error = std::sqrt((1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe * sharpe) / (count - 1));
  return normal_tail((deviation * expected_best(trials) - sharpe) / error);
}

Guards guards_for(const Job& job, std::size_t winner, const Trials& trials, int threads) {
  constexpr int kBarsWorthAThread = 100'000;
  const Market& market = job.market();
  const std::vector<double> values = job.values(winner);
  const auto within_account = [&](int bar) {
    return bar == kNever ? market.first_bar : std::max(bar, market.first_bar);
  };
  const int defined = first_defined_bar(job, values);
  auto usual =
      std::async(threads > 1 && market.bars >= kBarsWorthAThread ? std::launch::async : std::launch::deferred,
                 [&] { return hold_from(job, values, within_account(defined)); });
  const Ledger ledger =
      reference_ledger(job, {{0, values}}, [&](const Job& symbol, const std::vector<double>& /*values*/) {
        return kernel_signals(symbol, winner);
      });
  const std::vector<double> returns = daily_returns(market, ledger);
  // A winner may enter before all its rules are defined, and the market's rise from there is no skill either.
  const int signal = ledger.trades.empty() ? kNever
                                           : static_cast<int>(ledger.trades[0].entry_bar) -
                                                 (job.fill() == Fill::kNextOpen ? 1 : 0);
  Held held = signal < defined ? hold_from(job, values, within_account(signal)) : usual.get();
  held.returns.resize(returns.size());  // The winner's may end in ruin.
  held.guards.deflated_sharpe = deflated_sharpe(net_of_market(returns, held.returns), trials.count,
                                                trials.deviation() / std::sqrt(market.periods_per_year));
  return held.guards;
}

}  // namespace headroom::backtest
