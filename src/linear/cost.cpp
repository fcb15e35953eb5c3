#include "linear/cost.hpp"

#include <algorithm>
#include <cmath>

#include "linear/refine/ladder.hpp"

namespace headroom::linear {
namespace {

CostTerms solve_gpu_costs(const GpuRates& gpu) {
  constexpr GpuRates kH100;
  return {3.5e-4, 2e-6, 6.5e-11 * kH100.memory / gpu.memory, 5.1e-15 * kH100.fp16 / gpu.fp16};
}

CostTerms solve_cpu_terms(const Work& work, int threads) {
  CostTerms terms = work.terms;
  const double idling = static_cast<double>(threads) / solve_threads(terms[kLowOrder], threads);
  // Passes over the matrix wait for memory, so they lose less by having few threads.
  terms[kMiddleOrder] *= std::sqrt(idling);
  // The cost is for FP32, and a SIMD register holds half as many FP64 numbers.
  terms[kHighOrder] *= (work.is_fp64 ? 2 : 1) * idling;
  return terms;
}

}  // namespace

constexpr CostModel kCostModel{.engine = "solve",
                               .module = Module::kCublas,
                               .start_seconds = 0.5,
                               .cpu_costs = {{{2e-5, 0}, {1e-6, 0}, {8e-9, 0.4}, {1 / 8e10, 0.85}}},
                               .gpu_costs = solve_gpu_costs,
                               .cpu_terms = solve_cpu_terms};

Work solve_work(const SolveSize& size) {
  const double n = size.order;
  const double parts = size.is_complex ? 2 : 1;
  const double column_bytes = n * parts * (size.is_single ? 4 : 8);
  const double operations = parts * parts * n * n * (2 * n / 3 + 4 * size.right_hand_sides);
  const double entries = parts * parts * n * n;
  // Any solve may climb to FP64 factors, which take the place of the earlier ones.
  constexpr double kWorkSpaceBytes = 2.5e8;
  constexpr double kResiduals = 3;
  constexpr double kShareOfFullRate = 0.6;  // What cuSOLVER's LU reaches on an H100.
  const double fp64 = size.has_fp64_factors ? operations : kResiduals * 2 * entries * size.right_hand_sides;
  Work work{.model = &kCostModel,
            .terms = {1, parts * n, entries, operations},
            .gpu_bytes = n * column_bytes + sizeof(double) * entries / parts + kWorkSpaceBytes,
            .is_fp64 = size.has_fp64_factors,
            .fp64_operations = fp64 / kShareOfFullRate};
  add_copy(work.terms, n * column_bytes);
  for (int way = 0; way < 2; ++way) add_copy(work.terms, size.right_hand_sides * column_bytes);
  return work;
}

Work work_of(Index n, EntryType type, Index right_hand_sides, Factor factor) {
  const Evidence evidence{
      .tensor_cores = true, .order = n * type.parts(), .right_hand_sides = right_hand_sides};
  return solve_work({.order = static_cast<double>(n),
                     .right_hand_sides = static_cast<double>(right_hand_sides),
                     .is_complex = type.is_complex,
                     .is_single = type.is_single,
                     .has_fp64_factors = first_rung(factor, evidence).factor == Factor::kFp64});
}

Work lstsq_work(Index rows, Index columns, EntryType type, Index right_hand_sides) {
  constexpr double kPasses = 3;
  const auto parts = static_cast<double>(type.parts());
  const auto n = static_cast<double>(std::min(rows, columns));
  const double entries = parts * static_cast<double>(rows) * static_cast<double>(columns);
  const double operations = parts * entries * (n + 4 * kPasses * static_cast<double>(right_hand_sides));
  // The matrix, its scaled copy and perhaps QR's.
  Work work{.model = &kCostModel,
            .terms = {1, parts * n, entries, operations},
            .gpu_bytes = 3 * sizeof(double) * entries,
            .is_fp64 = true,
            .fp64_operations = operations};
  add_copy(work.terms, sizeof(double) * entries);
  return work;
}

int solve_threads(double order, int threads) {
  constexpr double kRowsOfAThread = 128;
  return static_cast<int>(std::max(1.0, std::min<double>(order / kRowsOfAThread - 1, threads)));
}

}  // namespace headroom::linear
