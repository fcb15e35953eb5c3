// The size of a job, as the cost model counts it. cost_model.hpp makes these.
#pragma once

#include <array>
#include <cstdint>

namespace headroom {

enum class Engine : std::uint8_t { kSolve, kSweep, kAttend };

/// One call; three amounts of the engine's own; bytes that cross the link in small copies, and in large ones.
using Terms = std::array<double, 6>;

struct Work {
  Engine engine = Engine::kSolve;
  Terms terms{};
  double tasks = 0;      ///< How many equal pieces the CPU's threads share; 0 if there are plenty.
  double gpu_bytes = 0;  ///< What it must find free in a GPU's memory.
  bool has_fp64_factors = false;
  double fp64_operations = 0;  ///< Of a solve's products.
};

}  // namespace headroom
