// The size of a job, as its engine's cost model counts it. Each engine's cost.hpp makes these.
#pragma once

#include <array>

namespace headroom {

struct CostModel;

/// Cost terms: one call, three amounts that the engine defines, and the bytes of small and of large copies.
using CostTerms = std::array<double, 6>;

struct Work {
  const CostModel* model = nullptr;  ///< Null for a job that `auto` always leaves on the CPU.
  CostTerms terms{};
  double tasks = 0;            ///< How many equal pieces the CPU's threads share; 0 if there are plenty.
  double gpu_bytes = 0;        ///< The free GPU memory that the job needs.
  bool is_fp64 = false;        ///< The highest term is FP64 work, which `fp64_operations` prices on a GPU.
  double fp64_operations = 0;  ///< A GPU takes as long for them as for this many at its full FP64 rate.
};

}  // namespace headroom
