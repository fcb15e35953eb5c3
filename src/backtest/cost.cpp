#include "backtest/cost.hpp"

#include <algorithm>
#include <cmath>

#include "backtest/driver.hpp"
#include "backtest/job.hpp"

namespace headroom::backtest {
namespace {

CostTerms sweep_gpu_costs(const GpuRates& gpu) {
  // An H100's sweep does not wait for its FP64 units, but that of a card with few of them does.
  constexpr double kOperationsPerValueBar = 60;
  constexpr double kOperationsPerCombinationBar = 6;
  const double slower = GpuRates{}.fp32 / gpu.fp32;
  return {5e-4, 1e-10, std::max(5.5e-11 * slower, kOperationsPerValueBar / gpu.fp64),
          std::max(5e-13 * slower, kOperationsPerCombinationBar / gpu.fp64)};
}

CostTerms sweep_cpu_terms(const Work& work, int threads) {
  const CostTerms& terms = work.terms;
  if (work.tasks == 0) return terms;
  // Threads with tasks of their own do not wait for each other along the bars.
  const double idling = std::ceil(work.tasks / threads) * threads / work.tasks;
  return {terms[kCall], terms[kLowOrder] / std::sqrt(threads), idling * terms[kMiddleOrder],
          idling * terms[kHighOrder]};
}

CostTerms sweep_gpu_terms(const Work& work) {
  // These are an H100's figures. A smaller card fills sooner, so this errs towards the CPU.
  constexpr int kSms = 132;
  constexpr double kExtraCost = 94;
  constexpr double kGrowth = 0.75;  // In a denser grid, neighbours trade more alike.
  CostTerms terms = work.terms;
  if (const double bars = terms[kLowOrder]; bars > 0)
    terms[kHighOrder] += kExtraCost * bars * std::pow(underfilling(terms[kHighOrder] / bars, kSms), kGrowth);
  return terms;
}

}  // namespace

constexpr CostModel kCostModel{.engine = "sweep",
                               .start_seconds = 0.25,
                               .cpu_costs = {{{1e-4, 0}, {2.4e-8, -0.5}, {3.6e-9, 0.9}, {0.95e-9, 0.9}}},
                               .gpu_costs = sweep_gpu_costs,
                               .cpu_terms = sweep_cpu_terms,
                               .gpu_terms = sweep_gpu_terms};

Work sweep_work(const SweepSize& size) {
  constexpr double kBytesEachWay = 75;  // A combination's plan goes up, and its metrics come down.
  Work work{.model = &kCostModel,
            .terms = {1, size.bars, size.values * size.bars, size.combinations * size.bars},
            .tasks = size.tasks};
  for (const double bytes :
       {8 * size.bars, kBytesEachWay * size.combinations, kBytesEachWay * size.combinations})
    add_copy(work.terms, bytes);
  return work;
}

Work work_of(const Job& job) {
  SweepSize size{.bars = static_cast<double>(job.prices().close.size()),
                 .combinations = static_cast<double>(job.grid().size())};
  for (const Parameter& parameter : job.grid().parameters())
    size.values += static_cast<double>(parameter.values.size());
  if (runs_apart(job, Device::cpu())) {
    // Along a single parameter each combination brings both sides of its comparison, and threads take whole
    // ones.
    size.values = 2 * size.combinations;
    size.tasks = std::ceil(size.combinations / kRowsOfATask);
  }
  return sweep_work(size);
}

int side_by_side_jobs(double size, std::size_t gpu_bytes) {
  constexpr double kMostStreams = 16;
  constexpr double kFillingSize = 2e9;
  constexpr double kBytesOfACombinationBar = 256;  // At most, where no series are shared.
  const double bytes =
      std::min(kBytesOfACombinationBar * size, 2 * static_cast<double>(tile_bytes_of(gpu_bytes)));
  return static_cast<int>(std::clamp(
      std::min(kFillingSize / size, static_cast<double>(gpu_bytes) / 2 / bytes), 1.0, kMostStreams));
}

double underfilling(double combinations, int sm_count) {
  return std::min(combinations, 0.5 * kWalksOfAnSm * sm_count);
}

}  // namespace headroom::backtest
