#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "arrays.hpp"
#include "backtest/market/bounds.hpp"
#include "backtest/parameter.hpp"
#include "choose.hpp"
#include "clock.hpp"
#include "headroom/trace.hpp"
#include "io/shards.hpp"
#include "lane.hpp"
#include "payoff.hpp"
#include "request.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;

template <class T>
using Column = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Grid = std::vector<std::pair<std::string, Column<double>>>;

template <class T>
std::span<const T> span_of(const Column<T>& column) {
  return {column.data(), column.size()};
}

SweepOptions options_of(const nb::dict& fields) {
  const auto text = [&](const char* name) { return nb::cast<std::string>(fields[name]); };
  const auto number = [&](const char* name) { return nb::cast<double>(fields[name]); };
  return {
      .fee = number("fee"),
      .fill = choose<Fill>("fill", text("fill"),
                           {{"auto", Fill::kAuto}, {"next-open", Fill::kNextOpen}, {"close", Fill::kClose}}),
      .rounding = choose<Rounding>("rounding", text("rounding"),
                                   {{"floor", Rounding::kFloor}, {"nearest", Rounding::kNearest}}),
      .where = text("where"),
      .tz = text("tz"),
      .session_start = text("session_start"),
      .rank_by = text("rank_by"),
      .precision = choose<Precision>("precision", text("precision"),
                                     {{"fp64", Precision::kFp64}, {"fp32", Precision::kFp32}}),
      .gate = {number("gate_fills"), number("gate_trades"), number("gate_bps")},
      .check = choose<Replay>("check", text("check"),
                              {{"sample", Replay::kSample}, {"full", Replay::kFull}, {"off", Replay::kOff}}),
      .start = text("start"),
      .end = text("end"),
      .periods_per_year = number("periods_per_year"),
      .min_trades = nb::cast<std::int64_t>(fields["min_trades"])};
}

/// The inverse of `options_of`.
nb::dict fields_of(const SweepOptions& options) {
  const auto name = [](auto choice, const std::vector<const char*>& names) {
    return names.at(static_cast<std::size_t>(choice));
  };
  nb::dict fields;
  fields["fee"] = options.fee;
  fields["fill"] = name(options.fill, {"auto", "next-open", "close"});
  fields["rounding"] = name(options.rounding, {"floor", "nearest"});
  fields["where"] = options.where;
  fields["tz"] = options.tz;
  fields["session_start"] = options.session_start;
  fields["rank_by"] = options.rank_by;
  fields["precision"] = name(options.precision, {"fp64", "fp32"});
  fields["gate_fills"] = options.gate.moved_fills;
  fields["gate_trades"] = options.gate.trade_count;
  fields["gate_bps"] = options.gate.pnl_bps;
  fields["check"] = name(options.check, {"sample", "full", "off"});
  fields["start"] = options.start;
  fields["end"] = options.end;
  fields["periods_per_year"] = options.periods_per_year;
  fields["min_trades"] = options.min_trades;
  return fields;
}

nb::dict as_dict(const Metrics& metrics) {
  nb::dict fields;
  for (std::size_t i = 0; i < Metrics::kNames.size(); ++i)
    fields[nb::cast(Metrics::kNames[i])] = metrics.values()[i];
  fields["trades"] = metrics.trades;
  return fields;
}

nb::dict as_dict(const std::vector<Parameter>& parameters) {
  nb::dict fields;
  for (const Parameter& parameter : parameters)
    fields[nb::cast(parameter.name)] = to_numpy<double>(parameter.values);
  return fields;
}

nb::dict as_dict(Trace trace) {
  nb::list trades;
  for (const Trade& trade : trace.trades) {
    trades.append(nb::make_tuple(
        trade.side > 0 ? "long" : "short", trade.entry_bar, trade.entry_price, trade.exit_bar,
        trade.exit_price, Trade::kExitNames.at(static_cast<std::size_t>(trade.exit)), 100 * trade.profit));
  }
  nb::dict fields;
  fields["first_bar"] = trace.first_bar;
  fields["equity"] = to_numpy<double>(std::move(trace.equity));
  fields["position"] = to_numpy<std::int8_t>(std::move(trace.position));
  fields["trades"] = trades;
  fields["metrics"] = as_dict(trace.metrics);
  return fields;
}

/// Raises for a failed check.
nb::dict facts_of(const auto& result) {
  if (!result.check.passed) throw NoAnswerError("the sweep failed its check: " + result.check.mismatch);
  nb::dict check;
  check["passed"] = result.check.passed;
  check["rows"] = result.check.rows;
  check["borderline_rows"] = result.check.borderline_rows;
  check["error"] = result.check.error;
  check["bound"] = result.check.bound;
  if (const auto& drift = result.check.drift) {
    check["drift"] = nb::dict();
    check["drift"]["moved_fills"] = drift->moved_fills;
    check["drift"]["trade_count"] = drift->trade_count;
    check["drift"]["pnl_bps"] = drift->pnl_bps;
  }
  nb::dict fields;
  fields["device"] = to_string(result.device);
  fields["seconds"] = result.seconds;
  fields["fill"] = result.fill == Fill::kClose ? "close" : "next-open";
  fields["combinations"] = result.combinations;
  fields["check"] = check;
  fields["tz"] = result.setting.tz;
  fields["periods_per_year"] = result.setting.periods_per_year;
  fields["start"] = backtest::bar_text(result.setting.first_bar);
  fields["end"] = backtest::bar_text(result.setting.end_bar - 1);
  fields["exits"] = result.setting.exits;
  return fields;
}

nb::tuple as_table(SweepResult result) {
  nb::dict facts = facts_of(result);
  facts["device_reason"] = result.device_reason;
  facts["idle_combinations"] = result.idle_combinations;
  facts["total_trades"] = result.total_trades;
  facts["deflated_sharpe"] = result.guards->deflated_sharpe;
  facts["buy_and_hold"] = as_dict(result.guards->buy_and_hold);
  facts["held_from"] = result.guards->held_from;
  facts["notes"] = result.notes;
  const nb::dict best = as_dict(result.pick(result.ranking[0]));
  static_assert(sizeof(Metrics) == Metrics::kNames.size() * sizeof(double), "Python reads rows as records");
  return nb::make_tuple(to_numpy<double>(std::move(result.rows)), as_dict(result.params),
                        to_numpy<std::int64_t>(std::move(result.places)), best, facts);
}

using Path = std::filesystem::path;

/// What `Backtests` takes, and then `top`.
nb::tuple stored_sweep(const std::vector<Path>& shards) {
  auto [prices, strategy, parameters, options] = read_shards(shards);
  nb::list columns;
  for (auto* column : {&prices.open, &prices.high, &prices.low, &prices.close, &prices.volume})
    columns.append(to_numpy<double>(std::move(*column)));
  const std::array texts{strategy.long_rule,     strategy.short_rule, strategy.exit_long,
                         strategy.exit_short,    strategy.stop_loss,  strategy.take_profit,
                         strategy.trailing_stop, strategy.slippage,   strategy.max_bars};
  return nb::make_tuple(to_numpy<std::int64_t>(std::move(prices.time)), columns,
                        python::fields_of(prices.clock), texts, as_dict(parameters), fields_of(options),
                        options.only_top ? options.top : 0);
}

void make_spread(Spread* place, const std::vector<std::string>& devices, const nb::list& lanes,
                 const std::optional<Path>& resume) {
  Spread spread{.resume = resume.value_or(Path())};
  for (const std::string& name : devices) spread.devices.push_back(Device::parse(name));
  for (const nb::handle lane : lanes) spread.lanes.push_back(lane_of(lane));
  std::construct_at(place, std::move(spread));
}

class Backtests {
 public:
  /// The columns and texts are in the order of the fields of PricesView and Strategy.
  Backtests(Column<std::int64_t> time, std::array<Column<double>, 5> columns, const ClockFields& clock,
            const std::array<std::string, 9>& texts, const Grid& grid, const nb::dict& options)
      : time_(std::move(time)),
        columns_(std::move(columns)),
        clock_(clock_of(clock)),
        strategy_{texts[0], texts[1], texts[2], texts[3], texts[4], texts[5], texts[6], texts[7], texts[8]},
        options_(options_of(options)) {
    for (const auto& [name, values] : grid)
      parameters_.push_back({name, {values.data(), values.data() + values.size()}});
  }

  nb::tuple sweep_all(Request& request, std::size_t top, const Spread& spread) const {
    const SweepOptions options = options_for(request, top);
    return as_table(request.run([&] { return sweep(prices(), strategy_, parameters_, options, spread); }));
  }

  nb::dict write_shard(Request& request, std::size_t top, std::string_view shard,
                       const std::optional<Path>& output, const Spread& spread) const {
    const SweepOptions options = options_for(request, top);
    const ShardResult result = request.run([&] {
      return sweep_shard(prices(), strategy_, parameters_, options, Shard::parse(shard),
                         output.value_or(Path()), spread);
    });
    nb::dict fields;
    fields["rows"] = result.rows;
    fields["combinations"] = result.combinations;
    fields["device"] = to_string(result.device);
    fields["seconds"] = result.seconds;
    fields["notes"] = result.notes;
    return fields;
  }

  nb::bytes shard_bytes(Request& request, std::string_view shard) const {
    const SweepOptions options = options_for(request, 0);
    const std::string bytes =
        request.run([&] { return io::shard_bytes(call(options), Shard::parse(shard)); });
    return nb::bytes(bytes.data(), bytes.size());
  }

  nb::tuple merge_files(Request& request, std::size_t top, const std::vector<Path>& shards) const {
    const SweepOptions options = options_for(request, top);
    return as_table(request.run([&] { return io::merge_files(call(options), shards); }));
  }

  /// Its progress follows on that of `tell`.
  nb::tuple merge_bytes(Request& request, std::size_t top, const std::vector<nb::bytes>& shards) const {
    SweepOptions options = options_for(request, top);
    options.progress = [all = options.progress](double share) {
      return all(kShardShare + (1 - kShardShare) * share);
    };
    std::vector<io::ShardReader> readers;
    for (const nb::bytes& shard : shards)
      readers.emplace_back(std::string_view(shard.c_str(), shard.size()), "a worker's shard");
    return as_table(request.run([&] { return io::merge_shards(call(options), std::move(readers)); }));
  }

  /// Reports the finished share of a cluster's shards.
  static void tell(Request& request, double share) {
    const Execution caller{.progress = request.progress()};
    request.run([&] { caller.report(kShardShare * share); });
  }

  /// Raises for bad input, before any worker meets it.
  [[nodiscard]] std::size_t combinations() const {
    backtest::require_conclusive(options_);
    return backtest::Job(prices(), strategy_, parameters_, options_).grid().size();
  }

  nb::dict trace_one(Request& request) const {
    const SweepOptions options = request.applied_to(options_);
    return as_dict(request.run([&] { return trace(prices(), strategy_, parameters_, options); }));
  }

  auto study(Request& request, const StudyArguments& arguments) const {
    const SweepOptions options = request.applied_to(options_);
    return describe(request.run(
        [&] { return payoff(prices(), strategy_, parameters_, options, study_options(arguments)); }));
  }

  nb::tuple walk(Request& request, std::string_view lengths, bool expanding) const {
    Windows windows = Windows::parse(lengths);
    windows.expanding = expanding;
    const SweepOptions options = request.applied_to(options_);
    WalkForward result =
        request.run([&] { return walk_forward(prices(), strategy_, parameters_, windows, options); });
    const nb::dict facts = facts_of(result);
    nb::list folds;
    for (const Fold& fold : result.folds) {
      folds.append(nb::make_tuple(std::array{fold.train_begin, fold.test_begin, fold.test_end - 1},
                                  fold.test_return, as_dict(fold.winner), as_dict(fold.in_sample)));
    }
    return nb::make_tuple(folds, as_dict(std::move(result.out_of_sample)), as_dict(result.buy_and_hold),
                          facts);
  }

 private:
  static constexpr double kShardShare = 0.9;

  /// A `top` of 0 keeps every row.
  SweepOptions options_for(Request& request, std::size_t top) const {
    SweepOptions options = request.applied_to(options_);
    options.only_top = top > 0;
    if (top > 0) options.top = top;
    return options;
  }

  [[nodiscard]] io::SweepCall call(const SweepOptions& options) const {
    return {prices(), strategy_, parameters_, options};
  }

  [[nodiscard]] PricesView prices() const {
    return {span_of(time_),
            span_of(columns_[0]),
            span_of(columns_[1]),
            span_of(columns_[2]),
            span_of(columns_[3]),
            span_of(columns_[4]),
            clock_};
  }

  Column<std::int64_t> time_;
  std::array<Column<double>, 5> columns_;
  PriceClock clock_;
  Strategy strategy_;
  std::vector<Parameter> parameters_;
  SweepOptions options_;
};

std::array<std::string, 4> rules_of(std::string_view name, std::string_view timeframe) {
  const Strategy strategy = Strategy::named(name, timeframe);
  return {strategy.long_rule, strategy.short_rule, strategy.exit_long, strategy.exit_short};
}

}  // namespace

void bind_sweep(nb::module_& module) {
  module.attr("METRICS") = std::vector(Metrics::kNames.begin(), Metrics::kNames.end());
  nb::class_<Spread>(module, "Spread")
      .def("__init__", &make_spread, "devices"_a, "lanes"_a, "resume"_a.none());
  module.def("read_shards", &stored_sweep, "shards"_a);
  nb::class_<Backtests>(module, "Backtests")
      .def(nb::init<Column<std::int64_t>, std::array<Column<double>, 5>, const ClockFields&,
                    const std::array<std::string, 9>&, const Grid&, const nb::dict&>(),
           "time"_a, "columns"_a, "clock"_a, "texts"_a, "grid"_a, "options"_a)
      .def("sweep", &Backtests::sweep_all, "request"_a, "top"_a, "spread"_a)
      .def("sweep_shard", &Backtests::write_shard, "request"_a, "top"_a, "shard"_a, "output"_a.none(),
           "spread"_a)
      .def("shard_bytes", &Backtests::shard_bytes, "request"_a, "shard"_a)
      .def("merge", &Backtests::merge_files, "request"_a, "top"_a, "shards"_a)
      .def("merge_bytes", &Backtests::merge_bytes, "request"_a, "top"_a, "shards"_a)
      .def_static("tell", &Backtests::tell, "request"_a, "share"_a)
      .def("combinations", &Backtests::combinations)
      .def("trace", &Backtests::trace_one, "request"_a)
      .def("payoff", &Backtests::study, "request"_a, "study"_a)
      .def("walk_forward", &Backtests::walk, "request"_a, "lengths"_a, "expanding"_a);
  module.def("require_small_grid", &backtest::require_small_grid, "texts"_a);
  module.def("strategy_rules", &rules_of, "name"_a, "timeframe"_a);
  module.def(
      "parse_parameter",
      [](std::string_view text) { return to_numpy<double>(Parameter::parse(text).values); }, "text"_a);
}

}  // namespace headroom::python
