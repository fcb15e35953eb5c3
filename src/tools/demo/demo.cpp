#include "tools/demo/demo.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "attention/common/generate.hpp"
#include "attention/forward/job.hpp"
#include "attention/forward/naive.hpp"
#include "backtest/market/generate.hpp"
#include "backtest/reference/naive.hpp"
#include "base/stopwatch.hpp"
#include "ceilings/measure.hpp"
#include "ceilings/types.hpp"
#include "headroom/error.hpp"
#include "headroom/solve.hpp"
#include "linear/check/reference.hpp"
#include "linear/generate.hpp"

namespace headroom::tools {
namespace {

constexpr int kManyThreads = 8;

double seconds_of(const auto& work) {
  const Stopwatch stopwatch;
  work();
  return stopwatch.seconds();
}

// Only a card with fast FP64 factors a large baseline in a moment.
int solve_order(const Execution& execution) {
  if (!execution.device.is_gpu()) return execution.threads >= kManyThreads ? 8192 : 4096;
  const GpuInfo& gpu = gpu_info(execution.device.index);
  return gpu.has_fast_fp64() && gpu.memory_bytes > 30e9 ? 16384 : 8192;
}

ProductType product_type(Factor factor) {
  return factor == Factor::kFp16x3 ? ProductType::kFp16 : ceilings::parse_product_type(to_string(factor));
}

DemoRow demo_solve(const Execution& execution) {
  const int n = solve_order(execution);
  const Matrix a = linear::uniform_matrix(n, n, 1);
  const Matrix b = linear::uniform_matrix(n, 1, 2);
  const Matrix copy = execution.device.is_gpu() ? a.to(execution.device) : Matrix();
  const auto solve_warm = [&](Factor factor) {
    const Matrix& resident = execution.device.is_gpu() ? copy : a;
    const SolveOptions options{.device = execution.device,
                               .threads = execution.threads,
                               .stream = execution.queue.stream,
                               .factor = factor};
    if (execution.device.is_gpu()) solve(resident, b, options);
    return solve(resident, b, options);
  };
  const Solution solution = solve_warm(Factor::kAuto);
  return {.engine = "solve",
          .problem = fmt::format("n = {}, {} factors", n, to_string(solution.info.factor)),
          .seconds = solution.info.seconds,
          .passed = linear::check_solution(a, b, solution.x).passed,
          .baseline = execution.device.is_gpu() ? "FP64 factors from cuSOLVER" : "FP64 factors",
          .baseline_seconds = solve_warm(Factor::kFp64).info.seconds,
          .type = product_type(solution.info.factor),
          .operations = 2 * std::pow(n, 3) / 3,
          .bytes = std::pow(n, 2) * sizeof(double)};
}

DemoRow demo_sweep(const Execution& execution) {
  constexpr int kBars = 150'000;
  const int lengths = execution.threads >= kManyThreads ? 160 : 80;
  const Prices prices = backtest::random_walk(kBars, 42);
  const Strategy strategy = Strategy::named("hma-hma3");
  const std::vector parameters{backtest::spread_lengths("n", 6, 200, lengths)};
  const SweepOptions options{.fee = 0.00045,
                             .device = execution.device,
                             .threads = execution.threads,
                             .stream = execution.queue.stream};
  sweep(prices, strategy, parameters, options);
  const SweepResult result = sweep(prices, strategy, parameters, options);
  return {
      .engine = "sweep",
      .problem = fmt::format("{} backtests of {} bars", lengths, kBars),
      .seconds = result.seconds,
      .passed = result.check.passed,
      .baseline = "the naive sweep on the CPU",
      .baseline_seconds = seconds_of([&] { backtest::naive_sweep(prices, strategy, parameters, options); }),
      .operations = static_cast<double>(result.combinations) * kBars,
      .bytes = static_cast<double>((prices.close.size() + prices.open.size()) * sizeof(double) +
                                   result.combinations * sizeof(Metrics))};
}

DemoRow demo_attend(const Execution& execution) {
  const int sequences = std::min(2 * execution.threads, 32);
  const attention::RandomBatch random({.seqlens_q = attention::random_lengths(sequences, 64, 1024)});
  const AttendBatch batch = random.batch();
  const attention::OutputBuffer buffer(batch);
  const AttendOptions options{.causal = true,
                              .check = true,
                              .device = execution.device,
                              .threads = execution.threads,
                              .stream = execution.queue.stream};
  attend(batch, buffer.output(), options);
  const AttendResult result = attend(batch, buffer.output(), options);
  return {.engine = "attend",
          .problem = fmt::format("{} sequences, {} tokens", sequences, batch.q.tokens),
          .seconds = result.kernel_seconds.value(),
          .passed = result.check.value().passed,
          .baseline = "naive attention on the CPU",
          .baseline_seconds = seconds_of([&] { attention::naive_attend(batch, buffer.output(), options); }),
          .type = execution.device.is_gpu() ? ProductType::kBf16 : ProductType::kFp32,
          .operations = attention::count_operations(batch, options.causal, options.window),
          // Here q, k, v and the answer have one shape.
          .bytes = 4 * static_cast<double>(buffer.out().size())};
}

DemoCeilings measure_ceilings(const Execution& execution, const std::vector<DemoRow>& rows) {
  try {
    if (!execution.device.is_gpu()) {
      const CpuProbe cpu = ceilings::measure_cpu(execution.threads);
      return {cpu.memory_bandwidth, cpu.products};
    }
    std::set<ProductType> types;
    for (const DemoRow& row : rows) types.insert(row.type);
    const GpuProbe gpu =
        ceilings::measure_gpu(execution.device.index, std::vector(types.begin(), types.end()));
    return {gpu.memory_bandwidth, gpu.products, fmt::to_string(fmt::join(gpu.failures, "; "))};
  } catch (const MachineError& error) {
    return {.failure = error.what()};
  }
}

}  // namespace

Demo run_demo(const Request& request) {
  Execution execution = plan_execution(request, {.prefers_gpu = true, .module = Module::kCublas});
  return run_or_fall_back(execution, [&] {
    Demo demo{.device = execution.device, .device_reason = execution.reason};
    const auto engines = {demo_solve, demo_sweep, demo_attend};
    for (const auto engine : engines) {
      execution.report(static_cast<double>(demo.rows.size()) / static_cast<double>(engines.size() + 1));
      demo.rows.push_back(engine(execution));
    }
    demo.passed = std::ranges::all_of(demo.rows, &DemoRow::passed);
    demo.ceilings = measure_ceilings(execution, demo.rows);
    return demo;
  });
}

}  // namespace headroom::tools
