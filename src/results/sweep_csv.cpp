#include "results/sweep_csv.hpp"

#include <string>
#include <vector>

#include "base/time_zone.hpp"
#include "io/text/timestamps.hpp"

namespace headroom::results {
namespace {

using Names = std::vector<std::string>;

void write_header(io::CsvWriter& csv, const SymbolView& instrument, const Names& names) {
  if (!csv.is_empty()) return;
  if (!instrument.symbol.empty()) csv.text("symbol");
  for (const std::string& name : names) csv.text(name);
  csv.end_row();
}

void begin_row(io::CsvWriter& csv, const SymbolView& instrument) {
  if (!instrument.symbol.empty()) csv.text(instrument.symbol);
}

/// With the offset of the prices' own clock, or with none if that is naive.
class Times {
 public:
  explicit Times(const SymbolView& instrument) : instrument_(instrument), zone_(instrument.prices.clock) {}

  [[nodiscard]] std::string of(std::size_t bar) const {
    constexpr std::int64_t kMinute = 60 * kNanosPerSecond;
    const std::int64_t time = instrument_.prices.time[bar];
    const std::int64_t minutes = zone_.period_at(time).offset / kMinute;
    std::string text = io::iso_time(time + minutes * kMinute);
    if (minutes == 0 && !instrument_.prices.clock.is_naive()) return text;
    text.pop_back();
    return minutes == 0 ? text : text + format_utc_offset(minutes);
  }

 private:
  const SymbolView& instrument_;
  TimeZone zone_;
};

Names with_row_names(Names names, const std::vector<Parameter>& parameters, std::string_view metric_prefix) {
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  for (const std::string_view metric : Metrics::kNames)
    names.push_back(fmt::format("{}{}", metric_prefix, metric));
  return names;
}

}  // namespace

void write_results(io::CsvWriter& csv, const SymbolView& instrument, const SweepResult& result) {
  Names names = with_row_names({}, result.params, "");
  if (!result.plateau.empty()) names.emplace_back("plateau");
  write_header(csv, instrument, names);
  for (std::size_t row = 0; row < result.rows.size(); ++row) {
    begin_row(csv, instrument);
    for (const double value : result.combination(row)) csv.number(value);
    for (const double value : result.rows[row].values()) csv.number(value);
    if (!result.plateau.empty()) csv.number(result.plateau[row]);
    csv.end_row();
  }
}

void write_folds(io::CsvWriter& csv, const SymbolView& instrument, const WalkForward& result) {
  const Times times(instrument);
  write_header(csv, instrument,
               with_row_names({"train_start", "test_start", "test_end", "test_return"},
                              result.folds[0].winner, "train_"));
  for (const Fold& fold : result.folds) {
    begin_row(csv, instrument);
    for (const std::size_t bar : {fold.train_begin, fold.test_begin, fold.test_end - 1})
      csv.text(times.of(bar));
    csv.number(fold.test_return);
    for (const Parameter& parameter : fold.winner) csv.number(parameter.values[0]);
    for (const double value : fold.in_sample.values()) csv.number(value);
    csv.end_row();
  }
}

void write_trades(io::CsvWriter& csv, const SymbolView& instrument, const Trace& trace) {
  const Times times(instrument);
  const std::vector<std::string>& symbols = instrument.prices.symbols;
  Names names{"side", "entry_time", "entry_price", "exit_time", "exit_price", "exit", "pnl_pct"};
  if (!symbols.empty()) names.insert(names.begin(), "symbol");
  if (trace.is_sized) names.emplace_back("size");
  write_header(csv, instrument, names);
  for (const Trade& trade : trace.trades) {
    begin_row(csv, instrument);
    if (!symbols.empty()) csv.text(symbols[trade.symbol]);
    csv.text(trade.side > 0 ? "long" : "short");
    csv.text(times.of(trade.entry_bar));
    csv.number(trade.entry_price);
    csv.text(times.of(trade.exit_bar));
    csv.number(trade.exit_price);
    csv.text(Trade::kExitNames.at(static_cast<std::size_t>(trade.exit)));
    csv.number(100 * trade.profit);
    if (trace.is_sized) csv.number(trade.size);
    csv.end_row();
  }
}

void write_returns(io::CsvWriter& csv, const SymbolView& instrument,
                   const std::vector<std::vector<Parameter>>& combinations, const Returns& returns) {
  const Times times(instrument);
  Names names{"time"};
  for (const std::vector<Parameter>& combination : combinations) {
    std::string& name = names.emplace_back(combination.empty() ? "return" : "");
    for (const Parameter& own : combination)
      name += fmt::format("{}{}={}", name.empty() ? "" : " ", own.name, own.values[0]);
  }
  write_header(csv, instrument, names);
  for (std::size_t day = 0; day < returns.bars.size(); ++day) {
    csv.text(times.of(returns.bars[day]));
    for (const std::vector<double>& column : returns.columns) csv.number(column[day]);
    csv.end_row();
  }
}

void write_equity(io::CsvWriter& csv, const SymbolView& instrument, const Trace& trace) {
  const Times times(instrument);
  write_header(csv, instrument, {"time", "position", "equity"});
  for (std::size_t i = 0; i < trace.equity.size(); ++i) {
    begin_row(csv, instrument);
    csv.text(times.of(trace.first_bar + i));
    csv.number(trace.position[i]);
    csv.number(trace.equity[i]);
    csv.end_row();
  }
}

}  // namespace headroom::results
