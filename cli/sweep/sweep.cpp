// `headroom sweep` and `headroom merge`: from the library's results to tables, a summary, JSON and a page.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <optional>
#include <utility>

#include "backtest/market/bounds.hpp"
#include "base/units.hpp"
#include "common/output.hpp"
#include "headroom/each.hpp"
#include "headroom/error.hpp"
#include "results/series.hpp"
#include "results/sweep_csv.hpp"
#include "sweep/summary.hpp"
#include "sweep/sweep_flags.hpp"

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
        spread_(flags.spread()),
        ran_on_(describe(spread_)),
        instrument_(flags.reading.symbol.empty()
                        ? std::filesystem::path(flags.files.front()).filename().string()
                        : flags.reading.symbol) {
    doubt_fraction("--fee", flags.fee, 0.01);
    doubt_fraction("--slippage", strategy_.slippage, 0.01);
    doubt_fraction("--take-profit", strategy_.take_profit, 1);
    doubt_fraction("--risk", strategy_.risk, 0.25);
  }

  SweepRun(const SweepFlags& flags, const StoredSweep& stored)
      : flags_(flags), strategy_(stored.strategy), parameters_(stored.params), options_(stored.options) {}

  void merge_shards(const std::vector<std::filesystem::path>& shards, StoredSweep stored) {
    ran_on_ = fmt::format("{} shard{}, added up", shards.size(), shards.size() == 1 ? "" : "s");
    trace_pick(stored.prices);
    const SweepResult result = merge(shards, stored);
    add({"", std::move(stored.prices)}, result);
    finish();
  }

  void write_shard() {
    const Shard part = Shard::parse(flags_.shard);
    const ShardResult result =
        sweep_shard(read().front().prices, strategy_, parameters_, options_, part, flags_.output, spread_);
    for (const std::string& note : result.notes) warn("", note);
    const std::string& file = flags_.output.empty() ? flags_.resume : flags_.output;
    text_ = fmt::format("shard {}: {} of {} combinations in {}, written to {}; merge checks them\n",
                        flags_.shard, result.rows, result.combinations, format_seconds(result.seconds), file);
    objects_.push_back(
        result_json(result.device, result.seconds, {{"passed", true}, {"mode", "off"}, {"rows", 0}}));
    objects_.back().update({{"shard", flags_.shard},
                            {"rows", result.rows},
                            {"combinations", result.combinations},
                            {"file", file},
                            {"notes", result.notes}});
    finish();
  }

  void study() {
    const std::vector<SymbolPrices> all = read();
    const auto take = [&](std::size_t i, const auto& result) { add(all[i], result); };
    trace_pick(all.front().prices);
    if (flags_.windows_text.empty()) {
      sweep_each(views_of(all), strategy_, parameters_, options_, take, spread_);
    } else {
      walk_forward_each(views_of(all), strategy_, parameters_, flags_.windows(), options_, take);
    }
    finish();
  }

 private:
  [[nodiscard]] std::vector<SymbolPrices> read() const {
    std::vector<SymbolPrices> all = flags_.read();
    for (const auto& [symbol, prices] : all) {
      for (const std::string& note : prices.notes) warn(symbol, note);
    }
    return all;
  }

  /// A number that large was probably meant as a percentage.
  void doubt_fraction(std::string_view flag, const std::string& text, double unusual) const {
    const double share = parse_fraction(text).value_or(0);
    if (share < unusual || text.ends_with('%')) return;
    flags_.common.warn(fmt::format("{0} {1} is {2:g}%{3}; for {1}%, write the % sign", flag, text,
                                   100 * share, flag == "--fee" ? " a side" : ""));
  }

  /// Before the sweep, so that a bad --pick costs no time.
  void trace_pick(const PricesView& prices) {
    if (!flags_.pick_texts.empty())
      first_pick_ = trace(prices, strategy_, flags_.picked(parameters_), options_);
  }

  void add(const SymbolPrices& swept, const auto& result) {
    const auto& [symbol, prices] = swept;
    for (const std::string& warning : results::warnings_of(result)) warn(symbol, warning);
    if (result.check.passed) write_tables({symbol, prices}, result);
    if (!result.check.passed && failure_.empty()) failure_ = about(symbol, result.check.mismatch);

    const results::SweepSubject subject{prices, strategy_, options_, prices.notes,
                                        symbol.empty() ? instrument_ : symbol};
    text_ += (text_.empty() ? "" : "\n") +
             summary_of(symbol, subject, result, ran_on_.empty() ? cli::describe(result.device) : ran_on_);
    // Merged shards may come from a GPU that this machine lacks, and so cannot name.
    Json& json = objects_.emplace_back(result_json(ran_on_.empty() ? result.device : Device::cpu(), 0, {}));
    if (!ran_on_.empty())
      json.update({{"device", result.device.is_gpu() ? "gpu" : "cpu"}, {"device_name", ran_on_}});
    if (!symbol.empty()) json["symbol"] = symbol;
    json.update(results::sweep_json(subject, result));
    if constexpr (requires { result.ranking; }) json["top"] = results::ranking_json(result);
    if (!flags_.common.report.empty() && objects_.size() <= results::kChartedSymbols)
      series_.push_back(results::series_json(subject, result));
  }

  void write_tables(const SymbolView& swept, const SweepResult& result) {
    if (rows_) results::write_results(*rows_, swept, result);
    if (returns_) {
      std::vector<std::vector<Parameter>> best;
      for (const std::size_t row : result.ranking) best.push_back(result.pick(row));
      results::write_returns(
          *returns_, swept, best,
          returns(swept.prices, strategy_, best, backtest::from_first_bar(options_, result.setting)));
    }
    if (!trades_ && !equity_) return;
    const std::optional<Trace> early = std::exchange(first_pick_, std::nullopt);
    if (early && early->first_bar == result.setting.first_bar) return write_trace(swept, *early);
    const auto picked =
        flags_.pick_texts.empty() ? result.pick(result.ranking[0]) : flags_.picked(parameters_);
    write_trace(swept,
                trace(swept.prices, strategy_, picked, backtest::from_first_bar(options_, result.setting)));
  }

  void write_tables(const SymbolView& swept, const WalkForward& result) {
    if (rows_) results::write_folds(*rows_, swept, result);
    write_trace(swept, result.out_of_sample);
  }

  void write_trace(const SymbolView& swept, const Trace& traced) {
    if (trades_) results::write_trades(*trades_, swept, traced);
    if (equity_) results::write_equity(*equity_, swept, traced);
  }

  void finish() {
    for (Table* table : {&rows_, &trades_, &equity_, &returns_}) {
      if (table->file && failure_.empty()) table->file->commit();
    }
    const auto whole = [&] { return flags_.each ? results::symbols_json(objects_) : objects_.front(); };
    flags_.common.json ? print_json(whole()) : print(text_);
    for (std::size_t i = 0; i < series_.size(); ++i) objects_[i]["series"] = std::move(series_[i]);
    flags_.common.write_report("sweep", whole());
    if (!failure_.empty()) throw NoAnswerError("the sweep failed its check: " + failure_);
  }

  static std::string about(const std::string& symbol, const std::string& message) {
    return symbol.empty() ? message : symbol + ": " + message;
  }
  void warn(const std::string& symbol, const std::string& message) const {
    flags_.common.warn(about(symbol, message));
  }

  const SweepFlags& flags_;
  Strategy strategy_;
  std::vector<Parameter> parameters_;
  SweepOptions options_;
  Spread spread_;
  std::string ran_on_;  ///< Empty for one device of this machine.
  std::string instrument_;
  Table rows_{flags_.output};
  Table trades_{flags_.trades};
  Table equity_{flags_.equity};
  Table returns_{flags_.returns};
  std::optional<Trace> first_pick_;
  std::string text_;
  std::vector<Json> objects_;  ///< One for each symbol.
  std::vector<Json> series_;   ///< For the symbols that get charts.
  std::string failure_;        ///< The first failed check.
};

void run_sweep(SweepFlags& flags) {
  flags.settle_files();
  SweepRun run(flags);
  flags.shard.empty() ? run.study() : run.write_shard();
}

void define_sweep(CLI::App& command) {
  const auto flags = std::make_shared<SweepFlags>();
  flags->add_to(command);
  command.callback([flags] { run_sweep(*flags); });
}

void run_merge(const CLI::App& command, const SweepFlags& flags) {
  flags.require_outputs("a shard");
  const std::vector<std::filesystem::path> shards(flags.files.begin(), flags.files.end());
  StoredSweep stored = read_shards(shards);
  SweepOptions& options = stored.options;
  if (command.count("--rank-by") > 0) options.rank_by = flags.given.rank_by;
  if (command.count("--min-trades") > 0) options.min_trades = flags.given.min_trades;
  if (command.count("--check") > 0) options.check = flags.given.check;
  if (flags.given.only_top) {
    options.top = flags.given.top;
    options.only_top = true;
  }
  options.permutations = flags.given.permutations;
  options.seed = flags.given.seed;
  options.pbo = flags.given.pbo;
  options.threads = flags.common.threads;
  options.progress = flags.common.progress("merging");
  SweepRun run(flags, stored);
  run.merge_shards(shards, std::move(stored));
}

void define_merge(CLI::App& command) {
  const auto flags = std::make_shared<SweepFlags>();
  flags->add_to_merge(command);
  command.footer("--rank-by, --min-trades, --top and --check default to those of the first shard's sweep.");
  command.callback([&command, flags] { run_merge(command, *flags); });
}

const Command kSweep("sweep", "Backtest a trading rule over a grid of parameters", define_sweep);
const Command kMerge("merge", "Join the shards of a sweep, and rank and check their rows", define_merge);

}  // namespace
}  // namespace headroom::cli
