#include "runtime/cost/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/memory/staging.hpp"

namespace headroom {
namespace {

/// The rates of a card of the same class that has 132 SMs.
GpuRates rates_of_its_kind(const GpuInfo& gpu) {
  if (!gpu.is_data_centre_chip()) return {.fp16 = 130e12, .fp32 = 42e12, .memory = 1.1e12, .link = 12e9};
  if (gpu.compute_capability >= 90) return {};
  return {.fp16 = 330e12, .fp32 = 23e12, .fp64 = 23e12, .memory = 1.9e12, .link = 22e9};
}

}  // namespace

void add_copy(CostTerms& terms, double bytes) {
  terms[bytes < static_cast<double>(kSmallestStagedCopy) ? kSmallCopies : kLargeCopies] += bytes;
}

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

Costs default_costs(const CostModel& model, int threads, const GpuRates& gpu) {
  Costs costs{.gpu = model.gpu_costs(gpu), .start_seconds = model.start_seconds};
  // The host's copy from pageable memory sets the pace, unless the link is slower still.
  costs.gpu[kSmallCopies] = 1 / std::min(9e9, gpu.link);
  costs.gpu[kLargeCopies] = 1 / std::min(30e9, gpu.link);
  std::ranges::transform(model.cpu_costs, costs.cpu.begin(),
                         [&](const CpuCost& cost) { return cost.seconds / std::pow(threads, cost.scaling); });
  return costs;
}

CostTerms cpu_terms(const Work& work, int threads) {
  CostTerms terms = work.model->cpu_terms(work, threads);
  terms[kSmallCopies] = terms[kLargeCopies] = 0;
  return terms;
}

double seconds_of(const CostTerms& costs, const CostTerms& terms) {
  return std::inner_product(costs.begin(), costs.end(), terms.begin(), 0.0);
}

double gpu_seconds(const Work& work, const CostTerms& costs, double fp64_rate) {
  CostTerms terms = work.model->gpu_terms(work);
  if (work.is_fp64) terms[kHighOrder] = 0;
  return seconds_of(costs, terms) + work.fp64_operations / fp64_rate;
}

}  // namespace headroom
