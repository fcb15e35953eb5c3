// A job's time on each device as a sum of terms: an amount of work, times the seconds that one unit costs.
#pragma once

#include <string_view>

#include "runtime/cost/work.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom {

struct SolveSize {
  double order = 0;
  double right_hand_sides = 1;
  bool is_complex = false;
  bool is_single = false;
  bool has_fp64_factors = false;  ///< From the start.
};

struct SweepSize {
  double bars = 0;
  double values = 0;  ///< Of all parameters together: each brings series of its own.
  double combinations = 0;
  double tasks = 0;
};

struct AttendSize {
  double query_bytes = 0;
  double key_bytes = 0;
  double operations = 0;
};

/// Where each amount lies in Terms. An engine's three grow ever faster with its job.
enum Term : std::uint8_t { kCall, kLowOrder, kMiddleOrder, kHighOrder, kSmallCopies, kLargeCopies };

/// Columns, entries and floating-point operations.
Work solve_work(const SolveSize& size);
/// Bars, value-bars and combination-bars.
Work sweep_work(const SweepSize& size);
/// Nothing, the tensors' bytes, and the unmasked operations.
Work attend_work(const AttendSize& size);

std::string_view name_of(Engine engine);
Module module_of(Engine engine);

/// Seconds for one unit of each term, from host data.
struct Costs {
  Terms cpu{};
  Terms gpu{};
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

/// From what the driver says of the card.
GpuRates guess_rates(const GpuInfo& gpu);

/// For a machine that has no calibration.
Costs default_costs(Engine engine, int threads, const GpuRates& gpu = {});

/// The work's terms, with those that threads share raised by the time that some of them stand idle.
Terms cpu_terms(const Work& work, int threads);

double seconds_of(const Terms& costs, const Terms& terms);

/// No calibration times FP64 products, so they go by the card's rate.
double gpu_seconds(const Work& work, const Terms& costs, double fp64_rate);

}  // namespace headroom
