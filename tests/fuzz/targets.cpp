#include "targets.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "backtest/market/generate.hpp"
#include "backtest/planning/planner.hpp"
#include "ceilings/text.hpp"
#include "headroom/cluster.hpp"
#include "headroom/io.hpp"
#include "headroom/sparse.hpp"
#include "headroom/trace.hpp"
#include "io/matrix/npy.hpp"
#include "io/stored/shard_file.hpp"
#include "io/tensors/batch_file.hpp"
#include "results/probe.hpp"
#include "runtime/cost/calibration.hpp"

namespace headroom::fuzz {
namespace {

bool is_finite(std::complex<double> value) {
  return std::isfinite(value.real()) && std::isfinite(value.imag());
}

void require_sound(const AnyMatrix& any) {
  const auto is_sound = [](const auto& dense) {
    return !dense.values().empty() && std::ranges::all_of(dense.values(), is_finite);
  };
  require(std::visit(is_sound, any), "a matrix has entries, and all are finite");
}

void require_sound(const AnySparseMatrix& any) {
  const auto is_sound = [](const auto& sparse) {
    const auto below = [](std::int64_t end) { return [end](std::int64_t i) { return i >= 0 && i < end; }; };
    return std::ranges::all_of(sparse.row_indices, below(sparse.rows)) &&
           std::ranges::all_of(sparse.column_indices, below(sparse.columns)) &&
           std::ranges::all_of(sparse.values, is_finite);
  };
  require(std::visit(is_sound, any), "entries lie inside their matrix, and are finite");
}

void require_sound(const Prices& bars) {
  require(!bars.time.empty() && bars.close.size() == bars.time.size(), "each bar has a time and a close");
  require(std::ranges::adjacent_find(bars.time, std::greater_equal()) == bars.time.end(), "times rise");
  const auto is_price = [](double price) { return price > 0 && std::isfinite(price); };
  for (const auto* column : {&bars.open, &bars.high, &bars.low, &bars.close}) {
    require(column->empty() || column->size() == bars.time.size(), "a column is absent or whole");
    require(std::ranges::all_of(*column, is_price), "prices are positive and finite");
  }
}

/// The input's length picks them, so that the input stays a plain price file.
PriceOptions options_for(std::size_t length) {
  const auto pick = [&]<class Choice>(Choice /*kind*/) {
    return static_cast<Choice>(std::exchange(length, length / 3) % 3);
  };
  constexpr std::array kZones{"", "America/New_York", "+05:30"};
  return {pick(PriceOptions::DateOrder{}), pick(PriceOptions::Decimal{}), pick(PriceOptions::Duplicates{}),
          pick(PriceOptions::BadPrices{}), kZones.at(pick(0))};
}

std::string take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return std::string(line);
}

bool is_small(const std::vector<Parameter>& parameters) {
  double combinations = 1;
  for (const Parameter& parameter : parameters) combinations *= static_cast<double>(parameter.values.size());
  return combinations <= 200;
}

void plan_sweep(const Strategy& strategy, const std::vector<Parameter>& parameters,
                const SweepOptions& options) {
  static const Prices walk = backtest::random_walk(32, 1);
  const PricesView bars{walk.time, walk.close, walk.close, walk.close, walk.close, walk.close};
  const backtest::Job job(bars, strategy, parameters, options);
  backtest::plan_batch(job, 0, {.batch_combinations = 2, .batch_bytes = 1 << 20, .tile_bytes = 1 << 20});
}

void read_saved_probe(std::string_view input) {
  Probe probe;
  if (!accepts([&] { probe = results::parse_probe(input, "input"); })) return;
  ceilings::format_probe(probe);
  ceilings::format_comparison(compare_probes(probe, probe));
}

void read_shard(std::string_view input) {
  const std::string bytes = with_record_checksums(input);
  accepts([&] {
    for (io::ShardReader reader(bytes, "input"); reader.next_piece();) {
    }
  });
  accepts([&] {
    StoredSweep stored = read_shards({as_file(bytes)});
    stored.options.check = Replay::kOff;
    stored.options.guards = false;
    if (is_small(stored.params)) merge({as_file(bytes)}, stored);
  });
}

}  // namespace

void matrix(std::string_view input) {
  const std::filesystem::path path = as_file(with_tar_checksums(input));
  if (accepts([&] { require_sound(read_sparse_matrix(path)); }))
    accepts([&] { require_sound(read_any_matrix(path)); });
}

void npy(std::string_view input) {
  const bool whole = accepts([&] { require_sound(io::parse_npy(input, "input")); });
  const bool in_pieces = accepts([&] {
    const io::NpyHeader header = io::take_npy_header(input, "input");
    header.require_length(input.size());
    header.convert(input);
  });
  require(!whole || in_pieces, "an array that can be read whole can be read in pieces");
}

void safetensors(std::string_view input) {
  accepts([&] { const io::BatchFile batch(as_file(input), input.size() % 2 == 1); });
}

void prices(std::string_view input) {
  const std::filesystem::path path = as_file(with_tar_checksums(input));
  accepts([&] { require_sound(read_prices({path}, options_for(input.size()))); });
  accepts([&] {
    for (const SymbolPrices& own : read_symbols({path}, options_for(input.size()))) require_sound(own.prices);
  });
}

/// A line each: the long rule, its exit, the stop, `where`, the session's start, test windows, then
/// parameters.
void rules(std::string_view input) {
  const Strategy strategy{
      .long_rule = take_line(input), .exit_long = take_line(input), .stop_loss = take_line(input)};
  SweepOptions options{.where = take_line(input)};
  if (const std::string start = take_line(input); !start.empty()) options.session_start = start;
  if (const std::string windows = take_line(input); !windows.empty())
    accepts([&] { Windows::parse(windows); });
  accepts([&] {
    std::vector<Parameter> parameters;
    while (!input.empty()) parameters.push_back(Parameter::parse(take_line(input)));
    std::vector<Parameter> with_stops = parameters;
    const backtest::TermSources terms(strategy, with_stops, 0);
    if (is_small(with_stops)) plan_sweep(strategy, parameters, options);
  });
}

void saved(std::string_view input) {
  if (input.starts_with("headroom")) return read_shard(input);
  if (input.find("gpu_costs") == std::string_view::npos) return read_saved_probe(input);
  read_calibration(as_file(input), {"sweep", 16, "0.1.0", "Made-up CPU", "0x2330 visible:all"});
}

}  // namespace headroom::fuzz
