// One tile of attention in vector code, for the best instruction set of this processor.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "attention/forward/cpu/mask_summary.hpp"
#include "attention/forward/cpu/schedule.hpp"
#include "attention/forward/job.hpp"

namespace headroom::attention::cpu {

std::string_view instruction_set();

/// Calls `work` once with each instruction set that this processor has. It changes the whole process's choice
/// meanwhile, so it is for tests.
void with_each_instruction_set(const std::function<void()>& work);

/// The floats from one widened head to the next. The padding keeps them from sharing a few cache sets.
inline std::int64_t pitch_of(const Heads& view) { return round_up(view.dim, 16) + 16; }

/// What all tiles of a job share.
struct TileContext {
  const Job& job;
  const MaskSummary& mask;
  float* partials;  ///< [partial rows][key heads][partial_width]
  const std::function<bool()>& cancelled;
};

/// A partial row is the weighted sum of values, then the row's max, then its sum.
inline std::int64_t partial_width(const Job& job) { return job.v.dim + 2; }

/// The floats of scratch memory that a thread needs for tiles of up to so many rows.
std::size_t scratch_floats(const Job& job, int rows);

/// Writes the tile's rows of `out` and `lse`, or its partial rows. `scratch` is aligned to 64 bytes. Gives
/// up, with the rows unwritten, once the job is cancelled.
void attend_tile(const TileContext& context, const Tile& tile, int key_head, float* scratch);

/// Writes the tile's rows of `out` and `lse` from the partial rows of its splits.
void join_splits(const TileContext& context, const SplitTile& tile, int key_head, float* scratch);

}  // namespace headroom::attention::cpu
