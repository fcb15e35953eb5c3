// What a dense solve costs on each device.
#pragma once

#include "base/any_view.hpp"
#include "headroom/solve.hpp"
#include "runtime/cost/cost_model.hpp"

namespace headroom::linear {

extern const CostModel kCostModel;

struct SolveSize {
  double order = 0;
  double right_hand_sides = 1;
  bool is_complex = false;
  bool is_single = false;
  bool has_fp64_factors = false;  ///< Whether the first attempt already factors in FP64.
};

/// Cost terms: columns, matrix entries and FLOPs.
Work solve_work(const SolveSize& size);
Work work_of(std::int64_t n, EntryType type, std::int64_t right_hand_sides, Factor factor);

/// A fit costs about as much as a solve with as many entries and FLOPs.
Work lstsq_work(std::int64_t rows, std::int64_t columns, EntryType type, std::int64_t right_hand_sides);

/// How many threads a solve on the CPU uses. With fewer rows each, they would mostly wait for each other.
int solve_threads(double order, int threads);

}  // namespace headroom::linear
