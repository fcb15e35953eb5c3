// How the GPU cuts up a backward pass. One kernel gives dQ and another dK and dV, and each is the other's
// transpose: a tile owns rows of one side, and walks the columns of the other a block at a time. No sum is
// then shared between thread blocks, at the price of taking the scores and dP twice.
#pragma once

#include <cstdint>

#include "attention/forward/tiling.hpp"

namespace headroom::attention::gpu::backward {

/// Whose rows a kernel owns.
enum class Side : std::uint8_t { kQueries, kKeys };

/// A mask tensor is summarised in cells of so many queries and keys, from the last query and the first key
/// on.
inline constexpr int kCellTokens = 64;

struct Plan {
  Schedule schedule;  ///< Its "queries" are the rows, and its "keys" the columns.
  Tiling tiling;
  int column_heads = 1;  ///< A tile of keys walks the queries of each head in its group.
};

/// Throws InputError if the work items are too many to count in 32 bits.
Plan plan_side(const Job& job, Side side, int rows, int block_columns, int blocks_per_sm, int sm_count);

template <Side kSide>
HEADROOM_HOST_DEVICE Tile find_rows(const Plan& plan, int work) {
  return find_tile<kSide == Side::kKeys>(plan.schedule, plan.tiling, work);
}

/// The token of a tile's first row. A partial tile keeps the others' alignment, and so may start before its
/// tokens.
template <Side kSide>
HEADROOM_HOST_DEVICE int origin_of(const Plan& plan, const Tile& tile) {
  return kSide == Side::kKeys || plan.tiling.spans_sequences ? tile.tokens.begin
                                                             : tile.tokens.end - plan.tiling.tile_tokens;
}

/// The sequence of one of a tile's rows. `from` is that of an earlier row.
HEADROOM_HOST_DEVICE inline int sequence_of_row(const Plan& plan, int token, int from) {
  return plan.tiling.spans_sequences ? sequence_of(plan.schedule.queries, token, from) : from;
}

/// The columns of a run of rows.
struct Reach {
  int sequence = 0;       ///< Of its first row.
  SequenceTokens tokens;  ///< That sequence's.
  Span any;               ///< Those that some row sees.
  Span all;               ///< Those that every real row sees.
};

HEADROOM_HOST_DEVICE inline Reach reach_of(const Plan& plan, const Tile& tile, Span tokens) {
  const Schedule& schedule = plan.schedule;
  tokens = intersection(tokens, tile.tokens);
  if (tokens.size() <= 0) return {.sequence = tile.sequence};
  Reach reach{.sequence = sequence_of_row(plan, tokens.begin, tile.sequence)};
  const SequenceTokens sequence = reach.tokens = tokens_of(schedule, reach.sequence);
  reach.any = plan.tiling.spans_sequences ? keys_of_run(schedule, reach.sequence, tokens)
                                          : keys_of_tokens(sequence, schedule.window, tokens);
  const Span real = intersection(tokens, sequence.queries);
  if (real.size() > 0 && !(plan.tiling.spans_sequences && real.end < tokens.end))
    reach.all = intersection(sequence.keys_seen(schedule.window, real.begin),
                             sequence.keys_seen(schedule.window, real.end - 1));
  return reach;
}

/// The columns that one row of the run sees; none is {0, 0}.
HEADROOM_HOST_DEVICE inline Span columns_seen(const Plan& plan, const Reach& reach, int token) {
  SequenceTokens own = reach.tokens;
  if (plan.tiling.spans_sequences && token >= own.queries.end)
    own = tokens_of(plan.schedule, sequence_of_row(plan, token, reach.sequence));
  return own.keys_seen(plan.schedule.window, token);
}

/// One step of a walk.
struct Block {
  int origin = 0;  ///< A whole block is loaded from here on.
  Span columns;    ///< Those of it that count.
  int head = 0;    ///< Of the queries.
};

/// It starts at a causal diagonal: keys are walked backwards, and queries forwards.
struct Walk {
  Span columns;
  int anchor = 0;  ///< The edge of the first block.
  int blocks = 1;  ///< Of one head.
  int first_head = 0;
  Span steps;  ///< Those of this split.

  /// A partial block overlaps its neighbour, and not someone else's tokens, unless blocks are aligned.
  template <Side kSide>
  [[nodiscard]] HEADROOM_HOST_DEVICE Block block(int step, int size, bool is_aligned) const {
    const int head = kSide == Side::kKeys && step >= blocks ? step / blocks : 0;
    const int index = step - head * blocks;
    const int origin = kSide == Side::kKeys ? anchor + index * size : anchor - (index + 1) * size;
    const int inside = origin < columns.begin ? columns.begin : origin;
    return {is_aligned                    ? origin
            : inside < columns.end - size ? inside
                                          : columns.end - size,
            intersection({origin, origin + size}, columns), first_head + head};
  }
};

template <Side kSide>
HEADROOM_HOST_DEVICE Walk plan_walk(const Plan& plan, const Tile& tile, int group, Span columns, int size) {
  Walk walk{.columns = columns, .first_head = tile.key_head * group + tile.first_in_group};
  if (columns.size() <= 0) return walk;
  const int tokens = plan.schedule.keys.tokens;
  if (kSide == Side::kKeys) {
    walk.anchor = plan.tiling.aligns_blocks ? tokens - round_up(tokens - columns.begin, size) : columns.begin;
    walk.blocks = ceil_div(columns.end - walk.anchor, size);
  } else {
    walk.anchor = plan.tiling.aligns_blocks ? round_up(columns.end, size) : columns.end;
    walk.blocks = ceil_div(walk.anchor - columns.begin, size);
  }
  walk.steps = {0, walk.blocks * plan.column_heads};
  if (tile.part < 0) return walk;
  const int share = (walk.steps.end + plan.tiling.splits - 1) / plan.tiling.splits;
  const int first = tile.part / plan.tiling.part_stride * share;
  walk.steps = {first, clamped(walk.steps.end, first, first + share)};
  return walk;
}

/// What a run of rows must do in a step. They are bits, and a step that it skips has none.
enum StepFlag : std::uint8_t {
  kVisits = 1,
  kHasEdge = 2,  ///< Some row's window leaves out some column.
  kHasBits = 4,  ///< As for BlockKind.
  kHasBias = 8,
};

HEADROOM_HOST_DEVICE inline unsigned window_flags(const Reach& reach, const Block& block, int size) {
  if (intersection(reach.any, block.columns).size() <= 0) return 0;
  return intersection(reach.all, block.columns).size() == size ? kVisits : kVisits | kHasEdge;
}

}  // namespace headroom::attention::gpu::backward
