#include "backtest/analysis/permutations.hpp"

#include <fmt/format.h>

#include <numeric>

#include "backtest/analysis/collector.hpp"
#include "backtest/basket/basket.hpp"
#include "backtest/basket/clocks.hpp"
#include "backtest/market/bounds.hpp"
#include "base/random.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {
namespace {

/// For each bar, the one that takes its place. Only those between `first` and `end` move.
std::vector<int> random_order(std::size_t bars, int first, int end, std::uint64_t seed) {
  std::vector<int> order(bars);
  std::iota(order.begin(), order.end(), 0);
  for (int bar = end - 1; bar > first + 1; --bar)
    std::swap(order[bar], order[first + 1 + random_bits(seed, bar) % (bar - first)]);
  return order;
}

/// A symbol follows the basket's order wherever it has both bars. Its other bars fill the places that are
/// left.
std::vector<int> own_order(const std::vector<int>& order, const std::vector<int>& places) {
  std::vector<int> own_bar(order.size(), -1);  // Its first bar has no gap, and stays.
  for (int bar = 1; bar < std::ssize(places); ++bar) own_bar[places[bar]] = bar;
  std::vector<int> spare;
  for (std::size_t place = order.size(); place-- > 0;) {
    if (own_bar[place] < 0 && own_bar[order[place]] >= 0) spare.push_back(own_bar[order[place]]);
  }
  std::vector<int> own(places.size());
  for (std::size_t bar = 1; bar < own.size(); ++bar) {
    own[bar] = own_bar[order[places[bar]]];
    if (own[bar] >= 0) continue;
    own[bar] = spare.back();
    spare.pop_back();
  }
  return own;
}

/// Each bar keeps its prices as multiples of the close before it, and its volume.
Prices reordered(const PricesView& prices, const std::vector<int>& order) {
  Prices moved{.time = {prices.time.begin(), prices.time.end()}, .clock = prices.clock};
  for (const auto& [name, values] : prices.columns)
    moved.columns.push_back({name, {values.begin(), values.end()}});
  const std::array columns{&moved.open, &moved.high, &moved.low, &moved.close, &moved.volume};
  for (std::size_t bar = 0; bar < order.size(); ++bar) {
    const int from = order[bar];
    const double scale = bar == 0 ? 1 : moved.close.back() / prices.close[from - 1];
    for (int column = 0; column < kColumns; ++column) {
      const auto values = column_of(prices, static_cast<Column>(column));
      if (values.size() == order.size())
        columns.at(column)->push_back(values[from] * (columns.at(column) == &moved.volume ? 1 : scale));
    }
  }
  return moved;
}

struct Reading {
  bool has_prices = false;
  std::string column;  ///< One of the user's own, if any.
};

void note_reading(const Job& job, const Value& value, Reading& reading) {
  reading.has_prices |= value.near_price;
  for (const Value& operand : value.operands) note_reading(job, operand, reading);
  if (value.kind != Value::Kind::kOwnColumn) return;
  for (const auto& [column, index] : job.needs().own) {
    if (column.kind != OwnColumn::Kind::kGiven || own_column(index) != value.own_columns->begin()->second)
      continue;
    const std::string& name = job.prices().columns[column.given].name;
    if (name.find('.') == std::string::npos) reading.column = name;  // With a dot, it is another series.
  }
}

void require_apart(const Job& job, std::span<const Value> values) {
  Reading reading;
  for (const Value& value : values) note_reading(job, value, reading);
  if (!reading.has_prices || reading.column.empty()) return;
  throw OptionError(
      {{OptionName{"permutations"},
        fmt::format(" shuffles the prices but not the column '{}', so comparing the two would give a "
                    "false p-value: write it as a rule, or compare it with a number",
                    reading.column)}});
}

void require_apart(const Job& job, const Rule& rule) {
  require_apart(job, rule.sides);
  for (const Rule& operand : rule.operands) require_apart(job, operand);
}

/// The job's prices with the account's bars, after its first, in another order.
Prices shuffled_prices(const Job& job, std::uint64_t seed) {
  const PricesView& source = job.source();
  const std::vector<int> order =
      random_order(source.close.size(), job.market().first_bar, job.market().bars, seed);
  Prices shuffled = reordered(source, order);
  shuffled.symbols = source.symbols;
  for (const PricesView& member : source.members)
    shuffled.members.push_back(reordered(member, own_order(order, places_in(source, member))));
  return shuffled;
}

double best_of(const Job& job, const SweepOptions& options, const Execution& execution) {
  if (!is_plateau(options.rank_by) && !runs_apart(job, execution.device))
    return best_value(job, execution, Ranking(options).merit());
  Collector collector(job.grid(), options);
  run_job(job, execution, collector);
  return collector.best_value();
}

}  // namespace

void require_shufflable(const Job& job) {
  const Job& symbol = job.basket() == nullptr ? job : *job.basket()->members().front().job;
  for (const auto& rule : symbol.rules()) {
    if (rule) require_apart(symbol, *rule);
  }
  if (const auto& score = symbol.terms().gauges()[kScoreGauge]) require_apart(symbol, std::span(&*score, 1));
}

void test_by_permutations(const Job& job, const SweepOptions& options, const Progress& progress, Luck& luck) {
  SweepOptions each = from_first_bar(options, job.setting());
  each.top = 1;
  each.only_top = true;
  each.check = Replay::kOff;
  each.progress = progress;
  Execution execution = plan_sweep(job, each, static_cast<double>(options.permutations));
  luck.shuffled_bests.resize(options.permutations);
  const auto sweep_one = [&](std::size_t i, int /*thread*/, const Checkpoint& checkpoint) {
    const Prices prices = shuffled_prices(job, random_bits(options.seed, i));
    const Job shuffled(prices, job.strategy(), job.grid().parameters(), each);
    luck.shuffled_bests[i] = best_of(shuffled, each, one_thread_of(execution, checkpoint));
  };
  naming("in a shuffled history", [&] {
    run_or_fall_back(execution, [&] {
      share_tasks(luck.shuffled_bests.size(), threads_for_jobs(execution, job), execution, sweep_one);
    });
  });
  // A rule that only holds earns the same in any order, up to rounding.
  const double slack = std::isfinite(luck.best) ? 1e-9 * std::max(1.0, std::abs(luck.best)) : 0;
  luck.as_good = std::ranges::count_if(luck.shuffled_bests, [&](double best) {
    return std::isnan(luck.best) ||
           (lower_is_better(options.rank_by) ? best <= luck.best + slack : best >= luck.best - slack);
  });
  luck.p_value = static_cast<double>(1 + luck.as_good) / static_cast<double>(1 + options.permutations);
}

}  // namespace headroom::backtest
