#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>

#include "backtest/analysis/ranking.hpp"
#include "backtest/market/bounds.hpp"
#include "base/units.hpp"
#include "headroom/error.hpp"
#include "io/sweep_csv.hpp"
#include "report/series.hpp"
#include "sweep/report_series.hpp"
#include "sweep/sweep_flags.hpp"
#include "sweep/sweep_report.hpp"
#include "sweep/sweep_run.hpp"

namespace headroom::cli {
namespace {

/// Opened at its first rows, so that stopping a long sweep leaves no temporary file.
struct Table {
  std::string path;
  std::optional<io::CsvWriter> file;

  explicit operator bool() const { return !path.empty(); }
  io::CsvWriter& operator*() { return file ? *file : file.emplace(path); }
};

/// Empty for one device.
std::string describe(const Spread& spread) {
  std::vector<std::string> members;
  for (const Device device : spread.devices) members.push_back(cli::describe(device));
  for (const Lane& lane : spread.lanes)
    members.push_back(fmt::format("{} SMs of {}", lane.sm_count(), cli::describe(lane.device())));
  return members.size() < 2 ? "" : fmt::format("{}", fmt::join(members, " + "));
}

class SweepRun {
 public:
  explicit SweepRun(const SweepFlags& flags)
      : flags_(flags),
        strategy_(flags.strategy()),
        parameters_(flags.parameters()),
        options_(flags.options()),
        spread_(flags.spread()) {
    doubt_fraction("--fee", flags.fee, 0.01);
    doubt_fraction("--slippage", strategy_.slippage, 0.01);
    doubt_fraction("--take-profit", strategy_.take_profit, 1);
  }

  SweepRun(const SweepFlags& flags, const StoredSweep& stored)
      : flags_(flags), strategy_(stored.strategy), parameters_(stored.params), options_(stored.options) {}

  Report merged(const std::vector<std::filesystem::path>& shards, const StoredSweep& stored) {
    const std::string ran_on =
        fmt::format("{} shard{}, added up", shards.size(), shards.size() == 1 ? "" : "s");
    return in_sample({stored.prices, strategy_, options_, "", ran_on}, [&] { return merge(shards, stored); });
  }

  Report shard() {
    const Shard part = Shard::parse(flags_.shard);
    const ShardResult result =
        sweep_shard(read().front().prices, strategy_, parameters_, options_, part, flags_.output, spread_);
    for (const std::string& note : result.notes) warn("", note);
    const std::string& file = flags_.output.empty() ? flags_.resume : flags_.output;
    Report report{
        fmt::format("shard {}: {} of {} combinations in {}, written to {}; merge checks them\n", flags_.shard,
                    result.rows, result.combinations, format_seconds(result.seconds), file),
        result_json(result.device, result.seconds, {{"passed", true}, {"mode", "off"}, {"rows", 0}})};
    report.json.update({{"shard", flags_.shard},
                        {"rows", result.rows},
                        {"combinations", result.combinations},
                        {"file", file},
                        {"notes", result.notes}});
    return report;
  }

  /// Every file is read before any is swept, so that a bad one costs no time.
  [[nodiscard]] std::vector<SymbolPrices> read() const {
    const std::vector<std::filesystem::path> paths(flags_.files.begin(), flags_.files.end());
    std::vector<SymbolPrices> all;
    if (flags_.each) {
      all = read_symbols(paths, flags_.reading);
    } else {
      all.push_back({.prices = read_prices(paths, flags_.reading)});
    }
    for (const auto& [symbol, prices] : all) {
      for (const std::string& note : prices.notes) warn(symbol, note);
    }
    return all;
  }

  Report study(const Prices& prices, const std::string& symbol) {
    const Subject subject{prices, strategy_, options_, symbol, describe(spread_)};
    try {
      if (!flags_.windows_text.empty()) return out_of_sample(subject);
      return in_sample(subject, [&] { return sweep(prices, strategy_, parameters_, options_, spread_); });
    } catch (const InputError& error) {
      throw InputError(about(symbol, error.what()));
    }
  }

  void commit() {
    for (Table* table : {&rows_, &trades_, &equity_}) {
      if (table->file) table->file->commit();
    }
  }

  static std::string about(const std::string& symbol, const std::string& message) {
    return symbol.empty() ? message : symbol + ": " + message;
  }

 private:
  /// A number that large was probably meant as a percentage.
  void doubt_fraction(std::string_view flag, const std::string& text, double unusual) const {
    const double share = parse_fraction(text).value_or(0);
    if (share < unusual || text.ends_with('%')) return;
    flags_.common.warn(fmt::format("{0} {1} is {2:g}%{3}; for {1}%, write the % sign", flag, text,
                                   100 * share, flag == "--fee" ? " a side" : ""));
  }

  Report in_sample(const Subject& subject, const std::function<SweepResult()>& compute) {
    std::optional<Trace> traced;
    if (!flags_.pick_texts.empty())
      traced = trace(subject.prices, strategy_, flags_.picked(parameters_), options_);
    const SweepResult result = compute();
    for (const std::string& note : result.notes) warn(subject.symbol, note);
    const SweepOptions settled = backtest::from_first_bar(options_, result.setting);
    if (traced && traced->first_bar != result.setting.first_bar)
      traced = trace(subject.prices, strategy_, flags_.picked(parameters_), settled);
    if (result.idle_combinations > 0) {
      warn(subject.symbol, fmt::format("{} of {} combinations never took a position in these {} bars",
                                       result.idle_combinations, result.combinations,
                                       result.setting.end_bar - result.setting.first_bar));
    }
    if (result.check.passed) {
      if (rows_) io::write_results(*rows_, instrument(subject), result);
      if (!traced && (trades_ || equity_))
        traced = trace(subject.prices, strategy_, result.pick(result.ranking[0]), settled);
      if (traced) write(subject, *traced);
    }
    return with_series(subject, result);
  }

  Report out_of_sample(const Subject& subject) {
    const WalkForward result =
        walk_forward(subject.prices, strategy_, parameters_, flags_.windows(), options_);
    if (const auto idle = std::ranges::count_if(result.folds, backtest::is_idle, &Fold::in_sample);
        idle > 0) {
      warn(subject.symbol,
           fmt::format(
               "in {} of {} training windows the winner never took a position, so its test proves nothing",
               idle, result.folds.size()));
    }
    if (result.check.passed) {
      if (rows_) io::write_folds(*rows_, instrument(subject), result);
      write(subject, result.out_of_sample);
    }
    return with_series(subject, result);
  }

  Report with_series(const Subject& subject, const auto& result) {
    Report report = report_of(subject, result);
    if (!flags_.common.report.empty() && studied_++ < report::kChartedSymbols)
      report.json["series"] = series_of(subject, result);
    return report;
  }

  void write(const Subject& subject, const Trace& traced) {
    if (trades_) io::write_trades(*trades_, instrument(subject), traced);
    if (equity_) io::write_equity(*equity_, instrument(subject), traced);
  }

  static io::Instrument instrument(const Subject& subject) {
    return {subject.symbol, subject.prices.time, subject.prices.clock};
  }
  void warn(const std::string& symbol, const std::string& message) const {
    flags_.common.warn(about(symbol, message));
  }

  const SweepFlags& flags_;
  Strategy strategy_;
  std::vector<Parameter> parameters_;
  SweepOptions options_;
  Spread spread_;
  Table rows_{flags_.output};
  Table trades_{flags_.trades};
  Table equity_{flags_.equity};
  std::size_t studied_ = 0;
};

Json without_series(Json result) {
  result.erase("series");
  if (!result.contains("symbols")) return result;
  for (Json& symbol : result["symbols"]) symbol.erase("series");
  return result;
}

void finish(const SweepFlags& flags, SweepRun& sweeps, const Report& report) {
  if (report.failure.empty()) sweeps.commit();
  flags.common.json ? print_json(without_series(report.json)) : print(report.text);
  flags.common.write_report("sweep", report.json);
  if (!report.failure.empty()) throw NoAnswerError("the sweep failed its check: " + report.failure);
}

void run_sweep(SweepFlags& flags) {
  flags.settle_files();
  SweepRun sweeps(flags);
  if (!flags.shard.empty()) return finish(flags, sweeps, sweeps.shard());
  std::vector<Report> reports;
  for (const auto& [symbol, prices] : sweeps.read()) reports.push_back(sweeps.study(prices, symbol));
  finish(flags, sweeps, flags.each ? report_of_all(reports) : reports.front());
}

void define_sweep(CLI::App& command) {
  const auto flags = std::make_shared<SweepFlags>();
  flags->add_to(command);
  command.callback([flags] { run_sweep(*flags); });
}

const Command kSweep("sweep", "Backtest a trading rule over a grid of parameters", define_sweep);

}  // namespace

void run_merge(const SweepFlags& flags, const std::vector<std::filesystem::path>& shards,
               const StoredSweep& stored) {
  SweepRun sweeps(flags, stored);
  finish(flags, sweeps, sweeps.merged(shards, stored));
}

}  // namespace headroom::cli
