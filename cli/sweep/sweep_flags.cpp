#include "sweep/sweep_flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "backtest/basket/naming.hpp"
#include "backtest/grid.hpp"
#include "base/choices.hpp"
#include "base/units.hpp"
#include "common/choice_flag.hpp"
#include "common/same_file.hpp"
#include "headroom/basket.hpp"
#include "headroom/error.hpp"
#include "io/bytes/output_file.hpp"
#include "io/prices/table/names.hpp"

namespace headroom::cli {
namespace {

double fraction_of(std::string_view flag, const std::string& text) {
  if (const auto fraction = parse_fraction(text)) return *fraction;
  throw InputError(
      fmt::format("{} is a percentage or a fraction, as 0.045% or 0.00045, not '{}'", flag, text));
}

/// The name and the file of --with.
std::pair<std::string, std::string> split_series(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos)
    throw InputError(fmt::format("--with is NAME=FILE, as spy=SPY.csv, not '{}'", text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void add_rules(CLI::App& command, SweepFlags& flags) {
  command.option_defaults()->group("Rules");
  auto* named = command.add_option("--strategy", flags.strategy_name,
                                   "Built in, with parameter n: hma-hma3 or hma-hma3-mtf");
  command.add_option("--timeframe", flags.timeframe, "The higher one of hma-hma3-mtf (default: 1h)")
      ->needs(named);
  command.add_option("--long", flags.own.long_rule, "When to be long, as 'hma3(n) > hma(m)'")
      ->excludes(named);
  command.add_option("--short", flags.own.short_rule, "When to be short")->excludes(named);
  command.add_option("--exit-long", flags.own.exit_long, "When to close a long position")->excludes(named);
  command.add_option("--exit-short", flags.own.exit_short, "When to close a short position")->excludes(named);
  command.add_option("--param", flags.parameter_texts,
                     "NAME=6,8,11 or NAME=start:stop[:step], stop included");
  command.add_option("--with", flags.other_series, "Another series, which rules read as NAME.close")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  command.add_option("--where", flags.given.where, "Keep the combinations that meet this, as 'fast < slow'");
  add_named_choice(command, "--rounding", flags.given.rounding, "Of lengths such as n/2 (default: floor)");
  command.add_option("--tz", flags.given.tz,
                     "The zone of days and candles, as America/New_York (default: the prices' own)");
  command.add_option("--session-start", flags.given.session_start,
                     "The local time from which days and candles count (default: 00:00)");
}

void add_trading(CLI::App& command, SweepFlags& flags) {
  command.option_defaults()->group("Trading");
  command.add_option("--fee", flags.fee,
                     "Per side, as 0.045% or 0.00045; negative for a rebate; or several (default: 0)");
  add_named_choice(command, "--fill", flags.given.fill,
                   "Default: next-open where the prices have opens, else close", 1);
  command.add_option("--slippage", flags.own.slippage,
                     "On every fill: 0.01%, values as 0:0.05%:0.01%, or a parameter");
  command.add_option(
      "--stop-loss", flags.own.stop_loss,
      "From the entry price: 2%, values as 1%:5%:1%, a parameter, or a distance as '2 * atr(20)'");
  command.add_option("--take-profit", flags.own.take_profit, "From the entry price; likewise");
  command.add_option("--trailing-stop", flags.own.trailing_stop,
                     "From the best price since the entry; likewise");
  command.add_option("--max-bars", flags.own.max_bars,
                     "Exit at this many closes after the entry's signal; likewise");
  command.add_flag("--reenter", flags.own.reenter,
                   "After a stop, enter again without waiting for the entry to be false");
  command.add_option("--flat-at", flags.own.flat_at,
                     "Exit by this local time, as 15:55, and enter no more in that session");
  command.add_option("--size", flags.own.size,
                     "The share of equity put in at an entry: 50%, or as '1% * close / atr(20)'");
  command.add_option("--risk", flags.own.risk, "Or the share of equity that the stop-loss loses, as 1%");
  command.add_option("--leverage", flags.own.leverage,
                     "The largest size, and the size itself where no other is given (default: 1)");
  command
      .add_option("--funding", flags.own.funding,
                  "The rate that longs pay and shorts receive at a bar's open")
      ->type_name("COLUMN");
  command.add_option(
      "--start", flags.given.start,
      "Trade from a time, as 2023-06-01, from bar:200, or warm: once every row's rules are defined");
  command.add_option("--end", flags.given.end, "Trade up to and with a time or a bar");
  command
      .add_option("--periods-per-year", flags.given.periods_per_year,
                  "For sharpe and sortino (default: as counted in the prices)")
      ->check(CLI::PositiveNumber);
}

void add_results(CLI::App& command, SweepFlags& flags) {
  command.option_defaults()->group("Results");
  command.add_option("--rank-by", flags.given.rank_by,
                     "A column of the results, as sharpe, or 'plateau(sharpe)' (default: total_return)");
  command.add_option("--min-trades", flags.given.min_trades, "Rank rows with fewer closed trades last");
  const auto keep_top = [&flags](int rows) {
    flags.given.top = rows;
    flags.given.only_top = true;
  };
  command.add_option_function<int>("--top", keep_top, "Keep only this many of the best rows")
      ->check(CLI::Range(1, 100'000'000));
  names_output(command, command.add_option("-o,--output", flags.output,
                                           "Write the table of results to this CSV file"));
  names_output(command,
               command.add_option("--trades", flags.trades, "Write the winner's trades to this CSV file"));
  names_output(command, command.add_option("--equity", flags.equity,
                                           "Write the winner's position and equity at each bar"));
  names_output(command,
               command.add_option("--returns", flags.returns,
                                  "Write the daily returns of the rows that are shown, a column each"));
  command.add_option("--permutations", flags.given.permutations,
                     "Sweep this many shuffled histories, for the winner's p-value");
  command.add_option("--seed", flags.given.seed, "Of the shuffles (default: 0)")
      ->check(CLI::NonNegativeNumber);
  command.add_flag("--pbo", flags.given.pbo, "Give the probability of backtest overfitting");
  command.add_option("--pick", flags.pick_texts, "Write this combination instead, as n=20,m=50")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_studies(CLI::App& command, SweepFlags& flags) {
  auto* walk =
      command
          .add_option("--walk-forward", flags.windows_text,
                      "Test out of sample: a number of windows (default: 5), or TRAIN:TEST as 60d:15d")
          ->expected(0, 1)
          ->default_str("5")
          ->excludes("--top", "--pick", "--returns");
  command.add_flag("--expanding", flags.expanding, "Start every training window at the first bar")
      ->needs(walk);
  command.add_flag("--each", flags.each, "Sweep each file, or each symbol of a column, on its own")
      ->excludes("--returns");
}

void add_baskets(CLI::App& command, SweepFlags& flags) {
  command.option_defaults()->group("Baskets");
  command
      .add_flag("--pool", flags.pool,
                "Trade each symbol in an account of its own, and average their daily returns")
      ->excludes("--each");
  command
      .add_option("--score", flags.own.score,
                  "Rotate: hold the symbols for which this is highest, as 'roc(n)'")
      ->excludes("--each", "--pool");
  command.add_option("--hold", flags.own.hold, "How many, or several values to sweep");
  command.add_option("--rebalance", flags.own.rebalance,
                     "How often: 1d, 2w, 3mo, or a number of bars (default: 1mo)");
}

void add_spread(CLI::App& command, SweepFlags& flags) {
  command.option_defaults()->group("Clusters");
  command.add_option("--devices", flags.devices, "Share the grid among GPUs: all, or as gpu:0,gpu:1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->excludes("--device", "--sms", "--walk-forward");
  command.add_option("--lanes", flags.lanes, "Or among lanes of one GPU with these many SMs, as 64,64")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 1'000'000))
      ->excludes("--devices", "--sms", "--walk-forward");
  command
      .add_option("--shard", flags.shard, "Sweep one of N ranges of the grid into -o or --resume, for merge")
      ->type_name("I/N")
      ->each([](const std::string& text) { Shard::parse(text); })
      ->excludes("--walk-forward", "--each", "--trades", "--equity", "--returns", "--pick", "--report");
  command.add_option("--resume", flags.resume, "Continue from this checkpoint, or start it")
      ->type_name("FILE")
      ->excludes("--walk-forward", "--each");
}

void add_replay(CLI::App& command, SweepFlags& flags) {
  add_named_choice(command, "--check", flags.given.check,
                   "Rows to replay on the reference (default: sample)");
}

void add_checks(CLI::App& command, SweepFlags& flags) {
  command.option_defaults()->group("Checks");
  add_replay(command, flags);
  add_named_choice(command, "--precision", flags.given.precision, "Of the comparisons (default: fp64)");
  const auto add_share = [&](const std::string& flag, double& target, const std::string& help) {
    command.add_option_function<std::string>(
        flag, [flag, &target](const std::string& text) { target = fraction_of(flag, text); }, help);
  };
  add_share("--gate-fills", flags.given.gate.moved_fills,
            "The share of fills that fp32 may move (default: 0.1%)");
  add_share("--gate-trades", flags.given.gate.trade_count,
            "How much it may change the trade count (default: 0.1%)");
  command.add_option("--gate-bps", flags.given.gate.pnl_bps,
                     "And the profit a trade, in basis points (default: 1)");
}

void add_price_flags(CLI::App& command, PriceOptions& options) {
  command.option_defaults()->group("Price files");
  add_named_choice(command, "--date-order", options.date_order, "Of dates like 01/02/2024 and 240102", 1);
  add_named_choice(command, "--decimal", options.decimal, "The decimal mark, for numbers like 1,234", 1);
  add_named_choice(command, "--duplicates", options.duplicates, "Which to keep of different bars at one time",
                   1);
  add_named_choice(command, "--bad-prices", options.bad_prices, "For a bar with an empty or zero price", 1);
  command
      .add_option("--file-tz", options.file_tz,
                  "The zone of times without an offset, as Asia/Tokyo or +05:30. Default: UTC")
      ->type_name("ZONE");
  add_named_choice(command, "--adjust", options.adjust,
                   "Whether prices are scaled to an adjusted close beside them. Default: auto");
  command.add_option("--symbol", options.symbol, "The one to read of several symbols")->type_name("NAME");
  command
      .add_option_function<std::string>(
          "--columns",
          [&options](const std::string& text) { options.columns = io::parse_column_choices(text); },
          "Columns by name or number, as time=Data,close=5. Also open, high, low, volume, date, close_time, "
          "adj_close and symbol")
      ->type_name("LIST");
}

}  // namespace

void SweepFlags::add_to(CLI::App& command) {
  command.add_option("prices", files, "CSV or JSON files, packed or not; several are joined by time");
  common.add_to(command);
  add_rules(command, *this);
  add_trading(command, *this);
  add_results(command, *this);
  add_studies(command, *this);
  add_baskets(command, *this);
  add_checks(command, *this);
  add_spread(command, *this);
  add_price_flags(command, reading);
}

void SweepFlags::add_to_merge(CLI::App& command) {
  command.add_option("shards", files, "The files of sweep --shard, in any order")->required();
  command.add_option("--threads", common.threads, "CPU threads of the check (default: all cores)");
  command.add_flag("--json", common.json, "Print one JSON object");
  command.add_flag("--quiet", common.quiet, "Print no progress or warnings");
  common.add_report_to(command);
  add_results(command, *this);
  add_replay(command, *this);
}

void SweepFlags::settle_files() {
  // --param takes every word after it, and so the files too where they come last.
  const auto is_no_file = [](const std::string& word) {
    std::error_code unreadable;
    return !std::filesystem::exists(word, unreadable);
  };
  const auto strays = std::ranges::stable_partition(parameter_texts, is_no_file);
  files.insert(files.end(), strays.begin(), strays.end());
  parameter_texts.erase(strays.begin(), strays.end());
  // So does --walk-forward without its value.
  if (files.empty() && !is_no_file(windows_text))
    files.push_back(std::exchange(windows_text, std::to_string(Windows{}.count)));
  if (files.empty()) throw InputError("name at least one file of prices (see --help)");
  if (resume == "-") throw InputError("standard output cannot be a checkpoint: name a file for --resume");
  if (!shard.empty() && output.empty() == resume.empty())
    throw InputError("--shard writes one file: name it with -o, or with --resume");
  if (!shard.empty() && output.ends_with(".csv"))
    throw InputError(fmt::format("cannot write {}: a shard is no CSV file; merge writes the table", output));
  require_outputs("the prices");
}

void SweepFlags::require_outputs(std::string_view input) const {
  if (!pick_texts.empty() && trades.empty() && equity.empty())
    throw InputError("--pick needs --trades or --equity");
  // --report guards the other flags' files itself, but does not see one behind a name.
  for (const std::string& other : other_series)
    require_spared(split_series(other).second, std::string(input), common.report);
  std::vector<std::string> written;
  for (const std::string& path : {output, trades, equity, returns}) {
    if (path.empty()) continue;
    const auto is_path = [&](const std::string& other) { return is_same_file(other, path); };
    for (const std::string& file : files) require_spared(file, std::string(input), path);
    for (const std::string& other : other_series)
      require_spared(split_series(other).second, std::string(input), path);
    require_spared(resume, "the checkpoint", path);
    if (std::ranges::any_of(written, is_path))
      throw InputError(fmt::format("{} is named for two tables", path));
    require_fitting_name(path, ".csv", "a sweep writes its tables as plain CSV");
    io::require_writable(written.emplace_back(path));
  }
}

std::vector<SymbolPrices> SweepFlags::read() const {
  const std::vector<std::filesystem::path> paths(files.begin(), files.end());
  const bool is_basket = pool || !own.score.empty();
  PriceOptions options = reading;
  options.extra_columns = own.columns();
  std::vector<SymbolPrices> all;
  if (each || is_basket) {
    all = read_symbols(paths, options);
  } else {
    all.push_back({.prices = read_prices(paths, options)});
  }
  if (is_basket) {
    Prices basket = basket_of(std::exchange(all, {}));
    all.push_back({.prices = std::move(basket)});
  }
  // The choice of columns and of a symbol is about the main files.
  options.columns.clear();
  options.symbol.clear();
  for (const std::string& text : other_series) {
    const auto [name, file] = split_series(text);
    options.extra_columns = own.columns(name);
    const Prices other = read_prices({file}, options);
    for (SymbolPrices& own_prices : all)
      backtest::naming(own_prices.symbol, [&, &name = name] { add_series(own_prices.prices, name, other); });
    for (const std::string& note : other.notes)
      all.front().prices.notes.push_back(fmt::format("{}: {}", name, note));
  }
  return all;
}

Strategy SweepFlags::strategy() const {
  Strategy strategy = own;
  if (!parse_fraction(fee)) strategy.fee = fee;
  if (strategy_name.empty()) return strategy;
  const Strategy named = Strategy::named(strategy_name, timeframe);
  if (parameter_texts.empty())
    throw InputError(fmt::format("{} needs values for n, as in --param n=6:200", strategy_name));
  for (const auto rule :
       {&Strategy::long_rule, &Strategy::short_rule, &Strategy::exit_long, &Strategy::exit_short})
    strategy.*rule = named.*rule;
  return strategy;
}

std::vector<Parameter> SweepFlags::parameters() const {
  backtest::require_small_grid(parameter_texts);
  std::vector<Parameter> parsed(parameter_texts.size());
  std::ranges::transform(parameter_texts, parsed.begin(), Parameter::parse);
  return parsed;
}

std::vector<Parameter> SweepFlags::picked(std::vector<Parameter> all) const {
  for (const std::string& text : pick_texts) {
    const Parameter pick = Parameter::parse(text);
    std::erase_if(all, [&](const Parameter& parameter) { return parameter.name == pick.name; });
    all.push_back(pick);
  }
  return all;
}

SweepOptions SweepFlags::options() const {
  SweepOptions options = given;
  options.fee = parse_fraction(fee).value_or(0);
  common.apply_to(options, "sweeping");
  if (!lanes.empty()) options.device = {};  // It names the GPU to split.
  return options;
}

Spread SweepFlags::spread() const {
  Spread spread{.resume = resume};
  if (devices == std::vector<std::string>{"all"}) {
    // Without any, gpu:0 has the library say why.
    for (int index = 0; index < std::max(1, gpu_count()); ++index)
      spread.devices.push_back(Device::gpu(index));
  } else {
    for (const std::string& name : devices) spread.devices.push_back(Device::parse(name));
  }
  std::vector<LaneRequest> requests;
  for (const int sms : lanes) requests.push_back({.sms = sms});
  if (!requests.empty()) spread.lanes = split_lanes(requests, {.device = Device::parse(common.device)});
  return spread;
}

Windows SweepFlags::windows() const {
  Windows windows = Windows::parse(windows_text);
  windows.expanding = expanding;
  return windows;
}

}  // namespace headroom::cli
