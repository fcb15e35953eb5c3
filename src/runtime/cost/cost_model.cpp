#include "runtime/cost/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/cost/regimes.hpp"

namespace headroom {
namespace {

void add_copy(Terms& terms, double bytes) {
  terms[bytes < static_cast<double>(kSmallestStagedCopy) ? kSmallCopies : kLargeCopies] += bytes;
}

/// On one core, and the power of the number of threads by which more of them divide it. Threads that wait for
/// each other raise it.
struct CpuCost {
  double seconds = 0;
  double scaling = 0;
};

using CpuCosts = std::array<CpuCost, kSmallCopies>;

constexpr std::array<CpuCosts, 3> kCpuCosts{{
    {{{2e-5, 0}, {1e-6, 0}, {8e-9, 0.4}, {1 / 8e10, 0.85}}},
    {{{1e-4, 0}, {2.4e-8, -0.5}, {3.6e-9, 0.9}, {0.95e-9, 0.9}}},
    {{{4e-5, -0.85}, {0, 0}, {2e-10, 0.7}, {1 / 1e11, 0.9}}},
}};

// On an H100.
constexpr std::array<Terms, 3> kGpuCosts{{
    {3.5e-4, 2e-6, 6.5e-11, 5.1e-15, 1 / 9e9, 1 / 30e9},
    {5e-4, 1e-10, 5.5e-11, 5e-13, 1 / 9e9, 1 / 30e9},
    {5e-5, 0, 1 / 1.5e12, 1 / 600e12, 1 / 9e9, 1 / 30e9},
}};

constexpr std::array kStartSeconds{0.5, 0.25, 0.3};

Terms gpu_costs(Engine engine, const GpuRates& gpu) {
  constexpr GpuRates kH100;
  Terms costs = kGpuCosts.at(static_cast<std::size_t>(engine));
  if (engine == Engine::kSweep) {
    // An H100's sweep does not wait for its FP64 units, but that of a card with few of them does.
    constexpr double kOperationsPerValueBar = 60;
    constexpr double kOperationsPerCombinationBar = 6;
    const double slower = kH100.fp32 / gpu.fp32;
    costs[kMiddleOrder] = std::max(costs[kMiddleOrder] * slower, kOperationsPerValueBar / gpu.fp64);
    costs[kHighOrder] = std::max(costs[kHighOrder] * slower, kOperationsPerCombinationBar / gpu.fp64);
  } else {
    costs[kMiddleOrder] *= kH100.memory / gpu.memory;
    costs[kHighOrder] *= kH100.fp16 / gpu.fp16;
  }
  // The host's copy from pageable memory sets the pace, unless the link is slower still.
  for (const Term copies : {kSmallCopies, kLargeCopies})
    costs[copies] = std::max(costs[copies], 1 / gpu.link);
  return costs;
}

/// Of a card with 132 SMs.
GpuRates rates_of_its_kind(const GpuInfo& gpu) {
  if (!gpu.is_data_centre_chip()) return {.fp16 = 130e12, .fp32 = 42e12, .memory = 1.1e12, .link = 12e9};
  if (gpu.compute_capability >= 90) return {};
  return {.fp16 = 330e12, .fp32 = 23e12, .fp64 = 23e12, .memory = 1.9e12, .link = 22e9};
}

}  // namespace

Work solve_work(const SolveSize& size) {
  const double n = size.order;
  const double parts = size.is_complex ? 2 : 1;
  const double column_bytes = n * parts * (size.is_single ? 4 : 8);
  const double operations = parts * parts * n * n * (2 * n / 3 + 4 * size.right_hand_sides);
  const double entries = parts * parts * n * n;
  // Any solve may climb to FP64 factors, which take the place of the earlier ones.
  constexpr double kWorkSpaceBytes = 2.5e8;
  constexpr double kResiduals = 3;
  Work work{.engine = Engine::kSolve,
            .terms = {1, parts * n, entries, operations},
            .gpu_bytes = n * column_bytes + sizeof(double) * entries + kWorkSpaceBytes,
            .has_fp64_factors = size.has_fp64_factors,
            .fp64_operations =
                size.has_fp64_factors ? operations : kResiduals * 2 * entries * size.right_hand_sides};
  add_copy(work.terms, n * column_bytes);
  for (int way = 0; way < 2; ++way) add_copy(work.terms, size.right_hand_sides * column_bytes);
  return work;
}

Work sweep_work(const SweepSize& size) {
  constexpr double kBytesEachWay = 75;  // A combination's plan goes up, and its metrics come down.
  Work work{.engine = Engine::kSweep,
            .terms = {1, size.bars, size.values * size.bars, size.combinations * size.bars},
            .tasks = size.tasks};
  for (const double bytes :
       {8 * size.bars, kBytesEachWay * size.combinations, kBytesEachWay * size.combinations})
    add_copy(work.terms, bytes);
  return work;
}

Work attend_work(const AttendSize& size) {
  const double bytes = 2 * (size.query_bytes + size.key_bytes);
  Work work{.engine = Engine::kAttend, .terms = {1, 0, bytes, size.operations}, .gpu_bytes = bytes};
  for (const double tensor : {size.query_bytes, size.key_bytes, size.key_bytes, size.query_bytes})
    add_copy(work.terms, tensor);
  return work;
}

std::string_view name_of(Engine engine) {
  constexpr std::array<std::string_view, 3> kNames{"solve", "sweep", "attend"};
  return kNames.at(static_cast<std::size_t>(engine));
}

Module module_of(Engine engine) { return engine == Engine::kSolve ? Module::kCublas : Module::kCuda; }

GpuRates guess_rates(const GpuInfo& gpu) {
  GpuRates rates = rates_of_its_kind(gpu);
  const double sms = gpu.sm_count / 132.0;
  for (double* rate : {&rates.fp16, &rates.fp32, &rates.fp64, &rates.memory}) *rate *= sms;
  // FP32 products reach about three quarters of their peak, and slow FP64 ones all of theirs.
  constexpr int kUsualSlowRatio = 64;
  if (!gpu.has_fast_fp64())
    rates.fp64 = rates.fp32 / 0.75 / (gpu.fp64_ratio > 0 ? gpu.fp64_ratio : kUsualSlowRatio);
  // The bus moves data twice a clock, and a copy reaches nine tenths of that.
  const double peak_bytes = 2 * gpu.memory_clock_hz * gpu.memory_bus_bits / 8;
  if (peak_bytes > 0) rates.memory = 0.9 * peak_bytes;
  return rates;
}

Costs default_costs(Engine engine, int threads, const GpuRates& gpu) {
  const auto index = static_cast<std::size_t>(engine);
  Costs costs{.gpu = gpu_costs(engine, gpu), .start_seconds = kStartSeconds.at(index)};
  std::ranges::transform(kCpuCosts.at(index), costs.cpu.begin(),
                         [&](const CpuCost& cost) { return cost.seconds / std::pow(threads, cost.scaling); });
  return costs;
}

Terms cpu_terms(const Work& work, int threads) {
  const Terms& terms = work.terms;
  if (work.engine == Engine::kSolve) {
    // Its passes wait for memory, so they lose less by having few threads.
    const double idling = static_cast<double>(threads) / solve_threads(terms[kLowOrder], threads);
    // The cost is that of FP32, of which a vector holds twice as many.
    const double width = work.has_fp64_factors ? 2 : 1;
    return {terms[kCall], terms[kLowOrder], std::sqrt(idling) * terms[kMiddleOrder],
            width * idling * terms[kHighOrder]};
  }
  if (work.tasks == 0) return {terms[kCall], terms[kLowOrder], terms[kMiddleOrder], terms[kHighOrder]};
  // Threads with tasks of their own do not wait for each other along the bars.
  const double idling = std::ceil(work.tasks / threads) * threads / work.tasks;
  return {terms[kCall], terms[kLowOrder] / std::sqrt(threads), idling * terms[kMiddleOrder],
          idling * terms[kHighOrder]};
}

Terms gpu_terms(const Work& work) {
  // As on an H100. A smaller card fills sooner, so this errs towards the CPU.
  constexpr int kSms = 132;
  constexpr double kExtraCost = 94;
  constexpr double kGrowth = 0.75;  // In a denser grid, neighbours trade more alike.
  Terms terms = work.terms;
  if (const double bars = terms[kLowOrder]; work.engine == Engine::kSweep && bars > 0)
    terms[kHighOrder] += kExtraCost * bars * std::pow(underfilling(terms[kHighOrder] / bars, kSms), kGrowth);
  return terms;
}

double seconds_of(const Terms& costs, const Terms& terms) {
  return std::inner_product(costs.begin(), costs.end(), terms.begin(), 0.0);
}

double gpu_seconds(const Work& work, const Terms& costs, double fp64_rate) {
  constexpr double kShareOfAProductsRate = 0.6;  // What cuSOLVER's LU reaches on an H100.
  Terms terms = gpu_terms(work);
  if (work.has_fp64_factors) terms[kHighOrder] = 0;
  return seconds_of(costs, terms) + work.fp64_operations / (kShareOfAProductsRate * fp64_rate);
}

}  // namespace headroom
