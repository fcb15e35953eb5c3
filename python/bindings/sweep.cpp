#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "arrays.hpp"
#include "backtest/analysis/ranking.hpp"
#include "backtest/grid.hpp"
#include "bars.hpp"
#include "cluster/shards.hpp"
#include "headroom/each.hpp"
#include "json.hpp"
#include "keywords.hpp"
#include "lane.hpp"
#include "payoff.hpp"
#include "request.hpp"
#include "results/series.hpp"
#include "results/sweep.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

std::vector<Parameter> parameters_of(const nb::dict& grid) {
  std::vector<Parameter> parameters;
  for (const auto [name, array] : grid) {
    const auto values = span_of<double>(array);
    parameters.push_back({nb::cast<std::string>(name), {values.begin(), values.end()}});
  }
  return parameters;
}

SweepOptions with_given(SweepOptions options, const nb::dict& given) {
  read_keyword(given, "fee", options.fee);
  read_keyword(given, "fill", options.fill);
  read_keyword(given, "rounding", options.rounding);
  read_keyword(given, "where", options.where);
  read_keyword(given, "tz", options.tz);
  read_keyword(given, "session_start", options.session_start);
  read_keyword(given, "rank_by", options.rank_by);
  read_keyword(given, "top", options.top);
  read_keyword(given, "precision", options.precision);
  read_keyword(given, "check", options.check);
  read_keyword(given, "start", options.start);
  read_keyword(given, "end", options.end);
  read_keyword(given, "periods_per_year", options.periods_per_year);
  read_keyword(given, "min_trades", options.min_trades);
  read_keyword(given, "permutations", options.permutations);
  read_keyword(given, "seed", options.seed);
  read_keyword(given, "pbo", options.pbo);
  read_keyword(given, "gate_fills", options.gate.moved_fills);
  read_keyword(given, "gate_trades", options.gate.trade_count);
  read_keyword(given, "gate_bps", options.gate.pnl_bps);
  options.only_top = options.only_top || given.contains("top");
  return options;
}

Strategy with_texts(Strategy strategy, const nb::dict& given) {
  for (const auto& [name, field] : backtest::kStrategyFields) read_keyword(given, name, strategy.*field);
  read_keyword(given, "reenter", strategy.reenter);
  return strategy;
}

void require_passed(const SweepCheck& check) {
  if (!check.passed) throw NoAnswerError("the sweep failed its check: " + check.mismatch);
}

static_assert(sizeof(Metrics) == Metrics::kNames.size() * sizeof(double), "Python sees rows as records");

void make_spread(Spread* place, const std::vector<std::string>& devices, const nb::list& lanes,
                 const std::optional<Path>& resume) {
  Spread spread{.resume = resume.value_or(Path())};
  for (const std::string& name : devices) spread.devices.push_back(Device::parse(name));
  for (const nb::handle lane : lanes) spread.lanes.push_back(lane_of(lane));
  std::construct_at(place, std::move(spread));
}

/// A strategy, its grid and its options, which run on any prices.
class Backtests {
 public:
  Backtests(Strategy strategy, std::vector<Parameter> parameters, SweepOptions options)
      : strategy_(std::move(strategy)), parameters_(std::move(parameters)), options_(std::move(options)) {}

  /// What is given replaces that of `stored`, or else the defaults.
  Backtests(const nb::dict& given, const nb::dict& grid, const Backtests* stored) {
    if (stored != nullptr) *this = *stored;
    strategy_ = with_texts(strategy_, given);
    if (nb::len(grid) > 0) parameters_ = parameters_of(grid);
    options_ = with_given(options_, given);
  }

  nb::list sweep_symbols(Request& request, const std::vector<std::pair<std::string, nb::object>>& symbols,
                         const Spread& spread) const {
    std::vector<SymbolView> views;
    for (const auto& [symbol, bars] : symbols) views.push_back({symbol, prices_of(bars)});
    std::vector<SweepResult> swept;
    const auto take = [&](std::size_t /*symbol*/, SweepResult result) {
      require_passed(swept.emplace_back(std::move(result)).check);
    };
    run(request, [&](const SweepOptions& options) {
      sweep_each(views, strategy_, parameters_, options, take, spread);
    });
    nb::list tables;
    for (std::size_t i = 0; i < swept.size(); ++i)
      tables.append(as_table(views[i].prices, std::move(swept[i])));
    return tables;
  }

  nb::object write_shard(Request& request, nb::handle bars, std::string_view shard,
                         const std::optional<Path>& output, const Spread& spread) const {
    const PricesView prices = prices_of(bars);
    const ShardResult result = run(request, [&](const SweepOptions& options) {
      return sweep_shard(prices, strategy_, parameters_, options, Shard::parse(shard),
                         output.value_or(Path()), spread);
    });
    return to_python({{"rows", result.rows},
                      {"combinations", result.combinations},
                      {"device", to_string(result.device)},
                      {"seconds", result.seconds},
                      {"notes", result.notes}});
  }

  nb::bytes shard_bytes(Request& request, nb::handle bars, std::string_view shard) const {
    const PricesView prices = prices_of(bars);
    const std::string bytes = run(request, [&](const SweepOptions& options) {
      return cluster::shard_bytes({prices, strategy_, parameters_, options}, Shard::parse(shard));
    });
    return nb::bytes(bytes.data(), bytes.size());
  }

  nb::tuple merge_files(Request& request, nb::handle bars, const std::vector<Path>& shards) const {
    const PricesView prices = prices_of(bars);
    return as_table(prices, run(request, [&](const SweepOptions& options) {
                      return cluster::merge_files({prices, strategy_, parameters_, options}, shards);
                    }));
  }

  /// Its progress continues where that of `tell` ends.
  nb::tuple merge_bytes(Request& request, nb::handle bars, const std::vector<nb::bytes>& shards) const {
    const PricesView prices = prices_of(bars);
    std::vector<io::ShardReader> readers;
    for (const nb::bytes& shard : shards)
      readers.emplace_back(std::string_view(shard.c_str(), shard.size()), "a worker's shard");
    return as_table(prices, run(request, [&](const SweepOptions& whole) {
                      SweepOptions options = whole;
                      options.progress = backtest::phase(whole.progress, kShardShare, 1);
                      return cluster::merge_shards({prices, strategy_, parameters_, options},
                                                   std::move(readers));
                    }));
  }

  /// Reports the finished share of a cluster's shards.
  static void tell(Request& request, double share) {
    const Execution caller{.progress = request.progress()};
    request.run([&] { caller.report(kShardShare * share); });
  }

  /// Raises for bad input, before any worker meets it.
  [[nodiscard]] std::size_t combinations(nb::handle bars) const {
    backtest::require_valid_analysis(options_);
    return backtest::Job(prices_of(bars), strategy_, parameters_, options_).grid().size();
  }

  nb::dict trace_one(Request& request, nb::handle bars, std::size_t held_from) const {
    const PricesView prices = prices_of(bars);
    const auto traced = [&](const SweepOptions& options) {
      return trace(prices, strategy_, parameters_, options);
    };
    return as_dict(bars, run(request, traced), held_from);
  }

  nb::tuple daily_returns(Request& request, nb::handle bars, const std::vector<nb::dict>& grids) const {
    const PricesView prices = prices_of(bars);
    std::vector<std::vector<Parameter>> combinations(grids.size());
    std::ranges::transform(grids, combinations.begin(), parameters_of);
    Returns found = run(request, [&](const SweepOptions& options) {
      return returns(prices, strategy_, combinations, options);
    });
    nb::list columns;
    for (std::vector<double>& column : found.columns) columns.append(to_numpy<double>(std::move(column)));
    return nb::make_tuple(to_numpy<std::int64_t>(std::move(found.bars)), columns);
  }

  auto study(Request& request, nb::handle bars, const StudyArguments& arguments) const {
    const PricesView prices = prices_of(bars);
    return describe(run(request, [&](const SweepOptions& options) {
      return payoff(prices, strategy_, parameters_, options, study_options(arguments));
    }));
  }

  nb::tuple walk(Request& request, nb::handle bars, std::string_view lengths, bool expanding) const {
    const PricesView prices = prices_of(bars);
    Windows windows = Windows::parse(lengths);
    windows.expanding = expanding;
    WalkForward result = run(request, [&](const SweepOptions& options) {
      return walk_forward(prices, strategy_, parameters_, windows, options);
    });
    const nb::object facts = facts_of(prices, result);
    nb::list edges;
    for (const Fold& fold : result.folds)
      edges.append(std::array{fold.train_begin, fold.test_begin, fold.test_end - 1});
    return nb::make_tuple(edges, as_dict(bars, std::move(result.out_of_sample)), facts,
                          results::warnings_of(result));
  }

 private:
  static constexpr double kShardShare = 0.9;

  /// Calls job(options) without the GIL.
  template <class Job>
  std::invoke_result_t<Job, const SweepOptions&> run(Request& request, const Job& job) const {
    const SweepOptions options = request.applied_to(options_);
    return request.run([&] { return job(options); });
  }

  /// Raises for a failed check.
  [[nodiscard]] nb::object facts_of(const PricesView& prices, const auto& result) const {
    require_passed(result.check);
    results::Json facts = results::sweep_json({prices, strategy_, options_}, result);
    facts["device"] = to_string(result.device);
    return to_python(facts);
  }

  [[nodiscard]] nb::tuple as_table(const PricesView& prices, SweepResult result) const {
    const nb::object facts = facts_of(prices, result);
    const nb::dict grid;
    for (const auto& [name, values] : result.params) grid[name.c_str()] = to_numpy<double>(values);
    const std::vector<std::string> warnings = results::warnings_of(result);
    return nb::make_tuple(to_numpy<double>(std::move(result.rows)), grid,
                          to_numpy<std::int64_t>(std::move(result.places)), facts, warnings,
                          to_numpy<double>(std::move(result.plateau)));
  }

  [[nodiscard]] nb::dict as_dict(nb::handle bars, Trace trace, std::size_t held_from = 0) const {
    nb::list trades;
    for (const Trade& trade : trace.trades) {
      trades.append(nb::make_tuple(trade.side > 0 ? "long" : "short", trade.entry_bar, trade.entry_price,
                                   trade.exit_bar, trade.exit_price,
                                   Trade::kExitNames.at(static_cast<std::size_t>(trade.exit)),
                                   100 * trade.profit, trade.size, trade.symbol));
    }
    nb::dict fields;
    fields["metrics"] = to_python(results::row_json({}, trace.metrics));
    const results::SweepSubject subject{
        prices_of(bars), strategy_, options_, {}, nb::cast<std::string>(bars.attr("name"))};
    fields["series"] = to_python(results::series_json(subject, trace, held_from));
    fields["first_bar"] = trace.first_bar;
    fields["equity"] = to_numpy<double>(std::move(trace.equity));
    fields["position"] = to_numpy<std::int8_t>(std::move(trace.position));
    fields["trades"] = trades;
    fields["is_sized"] = trace.is_sized;
    return fields;
  }

  Strategy strategy_;
  std::vector<Parameter> parameters_;
  SweepOptions options_;
};

/// The shards' sweep, and the fields of its `Bars`.
nb::tuple stored_sweep(const std::vector<Path>& shards) {
  auto [prices, strategy, parameters, options] = read_shards(shards);
  return nb::make_tuple(Backtests(strategy, std::move(parameters), options), bar_fields(std::move(prices)));
}

std::vector<std::size_t> rank_rows(const Column<double>& records, const nb::dict& given) {
  const std::span rows(reinterpret_cast<const Metrics*>(records.data()),
                       records.size() / Metrics::kNames.size());
  return rank(rows, with_given({}, given));
}

nb::object landscape(const nb::dict& grid, nb::handle places, nb::handle values, std::string_view metric) {
  return to_python(results::landscape_json(parameters_of(grid), span_of<std::size_t>(places),
                                           span_of<double>(values), metric));
}

std::array<std::string, 4> rules_of(std::string_view name, std::string_view timeframe) {
  const Strategy strategy = Strategy::named(name, timeframe);
  return {strategy.long_rule, strategy.short_rule, strategy.exit_long, strategy.exit_short};
}

}  // namespace

void bind_sweep(nb::module_& module) {
  bind_bars(module);
  module.def(
      "named_columns",
      [](const nb::dict& given, std::string_view series) { return with_texts({}, given).columns(series); },
      "texts"_a, "series"_a);
  module.attr("METRICS") = std::vector(Metrics::kNames.begin(), Metrics::kNames.end());
  nb::class_<Spread>(module, "Spread")
      .def("__init__", &make_spread, "devices"_a, "lanes"_a, "resume"_a.none());
  module.def("read_shards", &stored_sweep, "shards"_a);
  module.attr("CHARTED_SYMBOLS") = results::kChartedSymbols;
  module.def("metric_of", &backtest::metric_of, "rank_by"_a);
  module.def("rank", &rank_rows, "records"_a, "options"_a);
  module.def("landscape", &landscape, "grid"_a, "places"_a, "values"_a, "metric"_a);
  nb::class_<Backtests>(module, "Backtests")
      .def(nb::init<const nb::dict&, const nb::dict&, const Backtests*>(), "options"_a, "grid"_a,
           "stored"_a.none())
      .def("sweep", &Backtests::sweep_symbols, "request"_a, "symbols"_a, "spread"_a)
      .def("sweep_shard", &Backtests::write_shard, "request"_a, "bars"_a, "shard"_a, "output"_a.none(),
           "spread"_a)
      .def("shard_bytes", &Backtests::shard_bytes, "request"_a, "bars"_a, "shard"_a)
      .def("merge", &Backtests::merge_files, "request"_a, "bars"_a, "shards"_a)
      .def("merge_bytes", &Backtests::merge_bytes, "request"_a, "bars"_a, "shards"_a)
      .def_static("tell", &Backtests::tell, "request"_a, "share"_a)
      .def("combinations", &Backtests::combinations, "bars"_a)
      .def("trace", &Backtests::trace_one, "request"_a, "bars"_a, "held_from"_a = 0)
      .def("returns", &Backtests::daily_returns, "request"_a, "bars"_a, "combinations"_a)
      .def("payoff", &Backtests::study, "request"_a, "bars"_a, "study"_a)
      .def("walk_forward", &Backtests::walk, "request"_a, "bars"_a, "lengths"_a, "expanding"_a);
  module.def("require_small_grid", &backtest::require_small_grid, "texts"_a);
  module.def("strategy_rules", &rules_of, "name"_a, "timeframe"_a);
  module.def(
      "parse_parameter",
      [](std::string_view text) { return to_numpy<double>(Parameter::parse(text).values); }, "text"_a);
}

}  // namespace headroom::python
