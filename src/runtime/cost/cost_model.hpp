// A job's time on each device as a sum of terms: an amount of work, times the seconds that one unit costs.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/cost/work.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom {

/// Indices into CostTerms. The engine's three amounts are in the order of how fast they grow with the job.
enum Term : std::uint8_t { kCall, kLowOrder, kMiddleOrder, kHighOrder, kSmallCopies, kLargeCopies };

/// Counts a copy between host and GPU in the term for its size.
void add_copy(CostTerms& terms, double bytes);

/// The seconds that one unit of each term costs, for a job whose data is in host memory.
struct Costs {
  CostTerms cpu{};
  CostTerms gpu{};
  double start_seconds = 0;  ///< What the engine's first GPU job adds, in a process without CUDA.
};

/// Operations or bytes a second. The defaults are an H100's.
struct GpuRates {
  double fp16 = 672e12;  ///< Of tensor cores, into FP32.
  double fp32 = 51e12;
  double fp64 = 62e12;
  double memory = 3e12;
  double link = 28e9;
};

/// Estimates them from what the driver says of the card.
GpuRates guess_rates(const GpuInfo& gpu);

/// A term costs `seconds / pow(threads, scaling)`. The power is negative where threads wait for each other.
struct CpuCost {
  double seconds = 0;
  double scaling = 0;
};

/// An engine's formulas and default costs.
struct CostModel {
  std::string_view engine;  ///< The name that its calibration files carry.
  Module module = Module::kCuda;
  double start_seconds = 0;
  std::array<CpuCost, kSmallCopies> cpu_costs;
  /// The costs of all terms but the copies, on a card with these rates.
  CostTerms (*gpu_costs)(const GpuRates& gpu);
  /// The work's terms, raised by the time that some threads stand idle.
  CostTerms (*cpu_terms)(const Work& work, int threads) = [](const Work& work, int) { return work.terms; };
  /// The work's terms, raised where it is too small to fill a GPU.
  CostTerms (*gpu_terms)(const Work& work) = [](const Work& work) { return work.terms; };
};

/// The costs on a machine that has no calibration.
Costs default_costs(const CostModel& model, int threads, const GpuRates& gpu = {});

/// The model's terms for the CPU, which copies nothing.
CostTerms cpu_terms(const Work& work, int threads);

double seconds_of(const CostTerms& costs, const CostTerms& terms);

/// Calibration does not time FP64 matrix multiplication, so that is priced at the card's `fp64_rate`.
double gpu_seconds(const Work& work, const CostTerms& costs, double fp64_rate);

}  // namespace headroom
