// One tile of attention in vector code, for the best instruction set of this processor.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "attention/forward/cpu/schedule.hpp"
#include "attention/forward/job.hpp"

namespace headroom::attention::cpu {

/// A whole number of panels for every vector width.
constexpr int kTileRows = 192;

std::string_view instruction_set();

/// Calls `work` once with each instruction set that this processor has. It changes the whole process's choice
/// meanwhile, so it is for tests.
void with_each_instruction_set(const std::function<void()>& work);

/// The floats of scratch memory that a thread needs.
std::size_t scratch_floats(const Job& job);

/// Writes the tile's rows of `out` and `lse` for one head. `scratch` is aligned to 64 bytes.
/// Gives up, with the rows unwritten, once `cancelled` returns true.
void attend_tile(const Job& job, const Tile& tile, int head, float* scratch,
                 const std::function<bool()>& cancelled);

}  // namespace headroom::attention::cpu
