// The sweep beside the naive sweep. Cases: classic (80 lengths), grid (size x size), timeframes and rules.
#include "headroom/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backtest/analysis/check.hpp"
#include "backtest/market/generate.hpp"
#include "backtest/reference/naive.hpp"
#include "base/stopwatch.hpp"
#include "benchmark.hpp"
#include "headroom/io.hpp"

namespace headroom::bench {
namespace {

constexpr std::size_t kBars = 150'000;
constexpr int kShortest = 6;

struct Problem {
  std::string name;
  Strategy strategy;
  std::vector<Parameter> parameters;
  Rounding rounding = Rounding::kFloor;
  bool also_in_fp32 = false;
};

/// All of a small grid, or rows spread over a large one by a stride that shares no factor with its sides.
std::vector<std::size_t> baseline_rows(std::size_t total) {
  constexpr std::size_t kPrimeStride = 2'654'435'761;
  std::vector<std::size_t> rows(total <= 200 ? total : 96);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = i * kPrimeStride % total;
  return rows;
}

class Comparison {
 public:
  Comparison(const Problem& problem, const Prices& prices, const Settings& settings)
      : problem_(problem),
        prices_(prices),
        runs_(settings.runs),
        options_{.fee = 0.00045,
                 .rounding = problem.rounding,
                 .check = Replay::kOff,
                 .guards = false,
                 .device = settings.device},
        job_(prices, problem.strategy, problem.parameters, options_),
        rows_(baseline_rows(job_.grid().size())) {}

  void run(const Record& record) {
    record(naive());
    record(in_fp64());
    if (problem_.also_in_fp32) record(in_fp32());
  }

 private:
  Row naive() {
    const Execution cpu = plan_execution(Request{.device = Device::cpu()}, {});
    const Stopwatch stopwatch;
    expected_ = backtest::naive_rows(job_, rows_, cpu);
    const double scale = static_cast<double>(job_.grid().size()) / static_cast<double>(rows_.size());
    Row row = timed_row(fmt::format("naive, {} threads", cpu.threads), stopwatch.seconds() * scale);
    if (scale > 1) row.detail += fmt::format(", time scaled up from {} rows", rows_.size());
    return row;
  }

  Row in_fp64() {
    Row row = time_ours("headroom");
    for (std::size_t i = 0; i < rows_.size(); ++i)
      row.passed = row.passed &&
                   backtest::metrics_error(result_.rows[rows_[i]], expected_[i]) <= backtest::kMetricBound;
    return row;
  }

  Row in_fp32() {
    options_.precision = Precision::kFp32;
    Row row = time_ours("headroom, fp32");
    options_.check = Replay::kSample;
    const SweepCheck check = sweep(prices_, problem_.strategy, problem_.parameters, options_).check;
    row.passed = check.passed;
    row.detail += fmt::format(", {:.4f}% of fills moved", 100 * check.drift->moved_fills);
    return row;
  }

  Row time_ours(const std::string& method) {
    Row row = timed_row(
        method,
        median_seconds(
            runs_, [&] { result_ = sweep(prices_, problem_.strategy, problem_.parameters, options_); },
            [&] { result_ = {}; }));
    row.detail += fmt::format(", {} trades", result_.total_trades);
    return row;
  }

  [[nodiscard]] Row timed_row(const std::string& method, double seconds) const {
    const double rate = static_cast<double>(job_.grid().size() * prices_.close.size()) / seconds;
    return {.problem = problem_.name,
            .method = method,
            .seconds = seconds,
            .passed = true,
            .detail = fmt::format("{:.2e} combination-bars/s", rate),
            .figures = {{"combination_bars_per_second", {rate}}}};
  }

  const Problem& problem_;
  const Prices& prices_;
  int runs_;
  SweepOptions options_;
  backtest::Job job_;
  std::vector<std::size_t> rows_;
  std::vector<Metrics> expected_;
  SweepResult result_;
};

std::vector<Parameter> square(int side) {
  return {backtest::spread_lengths("n", kShortest, kShortest + side - 1, side),
          backtest::spread_lengths("m", kShortest, kShortest + side - 1, side)};
}

std::vector<Problem> problems(const Settings& settings) {
  const bool on_gpu = settings.device.is_gpu();
  std::vector<Problem> wanted;
  if (settings.wants("classic"))
    wanted.push_back({"sweep classic",
                      Strategy::named("hma-hma3"),
                      {backtest::spread_lengths("n", kShortest, 200, 80)},
                      Rounding::kNearest});
  using Sides = std::vector<std::int64_t>;
  const Sides usual = on_gpu ? Sides{512, 1024} : Sides{256};
  for (const std::int64_t side : settings.sizes.empty() ? usual : settings.sizes) {
    if (!settings.wants("grid")) break;
    wanted.push_back({.name = fmt::format("sweep {0} x {0}", side),
                      .strategy = backtest::two_length_strategy(),
                      .parameters = square(static_cast<int>(side)),
                      .also_in_fp32 = on_gpu});
  }
  if (settings.wants("timeframes")) {
    wanted.push_back({"sweep @1h",
                      {.long_rule = "hma3(n)@1h > hma(n)@1h", .short_rule = "hma3(n)@1h < hma(n)@1h"},
                      {Parameter::parse("n=6:200")}});
  }
  if (settings.wants("rules")) {
    Strategy crossing{.long_rule = "ema(n) crosses_above sma(m) and rsi(14) < 70",
                      .exit_long = "ema(n) crosses_below sma(m)"};
    wanted.push_back({"sweep crossings", crossing, square(on_gpu ? 512 : 128)});
    crossing.stop_loss = "0.3%";
    crossing.trailing_stop = "0.5%";
    wanted.push_back({"sweep crossings with stops", crossing, square(on_gpu ? 512 : 128)});
  }
  return wanted;
}

void run(const Settings& settings, const Record& record) {
  const Prices prices =
      settings.prices.empty() ? backtest::random_walk(kBars, 42) : read_prices(settings.prices);
  for (const Problem& problem : problems(settings)) Comparison(problem, prices, settings).run(record);
}

const Benchmark kOnCpu("sweep", Device::Kind::kCpu, run);
const Benchmark kOnGpu("sweep", Device::Kind::kGpu, run);

}  // namespace
}  // namespace headroom::bench
