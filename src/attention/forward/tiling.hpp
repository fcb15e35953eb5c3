// How both GPU kernels cut up a job. A tile is a run of query tokens times a few heads that share their keys,
// and it walks those keys a block at a time. Each thread block finds its own tile, so the host never needs
// the lengths.
#pragma once

#include <cstdint>

#include "attention/forward/job.hpp"
#include "base/divisor.hpp"
#include "device/warp.hpp"

namespace headroom::attention::gpu {

/// What a kernel offers.
struct TileShape {
  int rows = 0;
  int block_keys = 0;
  int largest_pack = 1;
  int blocks_per_sm = 1;
  bool can_span = false;  ///< Whether a tile can hold several sequences.
  bool can_split = true;
};

/// An item is one tile of tokens for one pack of heads. The packs are taken in sets: few at once, so that
/// their keys stay in L2.
struct Tiling {
  /// Row r of a tile is token r / 2^pack_shift, and head r % 2^pack_shift of the tile's pack.
  int pack_shift = 0;
  Divisor tile_tokens;
  Divisor tiles_each;  ///< Of a sequence, where they are not packed.
  int tiles = 0;       ///< In a packed batch some may turn out to be empty.
  int packs = 1;
  Divisor packs_per_group;
  Divisor set_packs;
  Divisor last_set_packs;
  Divisor set_items;
  /// The items after these would leave SMs idle, so each shares its keys among several thread blocks, as in
  /// Flash-Decoding.
  int whole_items = 0;
  Divisor splits;
  /// From a part of an item to its next. Neighbouring thread blocks then read the same keys, and keep in
  /// step.
  Divisor part_stride;
  /// A tile is consecutive tokens, whichever sequences they belong to, so that short ones fill it together.
  bool spans_sequences = false;
  /// Blocks of keys start at multiples of their size, as masks and pages need. Otherwise they end with the
  /// keys.
  bool aligns_blocks = false;

  [[nodiscard]] HEADROOM_HOST_DEVICE int split_items() const { return tiles * packs - whole_items; }
  [[nodiscard]] HEADROOM_HOST_DEVICE int work_items() const { return whole_items + split_items() * splits; }
};

/// Throws InputError if the work items are too many to count in 32 bits.
Tiling plan_tiling(const Job& job, const TileShape& shape, int sm_count);

std::int64_t mean_length(const Packing& packing);

/// The keys that a tile of an average sequence walks, at most.
std::int64_t mean_reach(const Schedule& schedule, int tile_tokens);

/// The query rows that one key head of an average sequence has.
std::int64_t rows_per_key_head(const Job& job);

/// Whether an average sequence has far more keys than queries, as against a cache.
bool has_many_keys(const Job& job);

struct Tile {
  int sequence =
      0;  ///< The first, if it holds several. Tokens after the last offset have one that does not exist.
  Span tokens;
  int place = 0;  ///< Among its sequence's tiles.
  int key_head = 0;
  int first_in_group = 0;  ///< Among the query heads of that key head.
  int part = -1;           ///< Among the parts of all split items; negative if its keys are not split.
};

/// The last sequence from `from` on that starts at or before the token; past them all, `sequences`.
HEADROOM_HOST_DEVICE inline int sequence_of(const Packing& packing, int token, int from) {
  int low = from;
  int high = packing.sequences;
  // Near ones first, which is where the next row of a tile mostly lies.
  for (int step = 1; low < high; step = step < 8 ? 2 * step : packing.sequences) {
    const int half = (high - low + 1) / 2;
    const int middle = low + (step < half ? step : half);
    if (packing.offsets[middle] <= token) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/// The last index up to `high` that passes a test which 0 passes. On a GPU a warp calls it together, and
/// tests 32 indices at once.
HEADROOM_HOST_DEVICE inline int last_passing(int high, auto passes) {
  int low = 0;
  while (low < high) {
    const int step = static_cast<int>(ceil_div(static_cast<unsigned>(high - low), device::kWarpSize));
    const auto passes_at = [&](int lane) {
      return (lane + 1) * step <= high - low && passes(low + (lane + 1) * step);
    };
#ifdef __CUDA_ARCH__
    const int passed =
        __popc(__ballot_sync(~0U, passes_at(static_cast<int>(threadIdx.x % device::kWarpSize))));
#else
    int passed = 0;
    for (int lane = 0; lane < device::kWarpSize; ++lane) passed += passes_at(lane) ? 1 : 0;
#endif
    low += passed * step;
    high = low + step - 1 < high ? low + step - 1 : high;
  }
  return low;
}

/// Later tiles come first, since within a causal sequence they are the longest work. Tiles are cut from the
/// end of their sequence, so that the partial one sees the fewest keys. `kFromFront` mirrors both, for tiles
/// of keys.
template <bool kFromFront = false>
HEADROOM_HOST_DEVICE inline Tile find_tile(const Schedule& schedule, const Tiling& tiling, int work) {
  const Packing& queries = schedule.queries;
  const int part = work - tiling.whole_items;
  // Counting backwards puts a smaller last set first, where it cannot leave SMs idle.
  const int item =
      tiling.tiles * tiling.packs - 1 - (part < 0 ? work : tiling.whole_items + part % tiling.part_stride);
  const int first_pack = item / tiling.set_items * tiling.set_packs;
  const Divisor packs =
      first_pack + tiling.set_packs > tiling.packs ? tiling.last_set_packs : tiling.set_packs;
  const int within = item - first_pack * tiling.tiles;
  const int number = kFromFront ? tiling.tiles - 1 - within / packs : within / packs;
  const int pack = first_pack + within % packs;
  Tile tile{.key_head = pack / tiling.packs_per_group,
            .first_in_group = pack % tiling.packs_per_group << tiling.pack_shift,
            .part = part};
  const int size = tiling.tile_tokens;
  const auto start_of = [&](int sequence) { return clamped(queries.offsets[sequence], 0, queries.tokens); };
  if (tiling.spans_sequences) {
    tile.tokens = intersection({number * size, (number + 1) * size}, {0, queries.tokens});
    tile.sequence =
        last_passing(queries.sequences, [&](int sequence) { return start_of(sequence) <= number * size; });
    return tile;
  }
  Span all{0, queries.tokens};
  if (queries.is_packed) {
    // Each sequence's tiles are numbered from here on, which leaves room for a partial one.
    const auto first_tile_of = [&](int sequence) {
      return start_of(sequence) / tiling.tile_tokens + sequence;
    };
    tile.sequence =
        last_passing(queries.sequences, [&](int sequence) { return first_tile_of(sequence) <= number; });
    tile.place = number - first_tile_of(tile.sequence);
    all = tile.sequence < queries.sequences ? all_tokens(queries, tile.sequence)
                                            : Span{start_of(tile.sequence), queries.tokens};
  } else {
    tile.sequence = number / tiling.tiles_each;
    tile.place = number % tiling.tiles_each;
  }
  const int count = (all.size() + size - 1) / tiling.tile_tokens;
  if (tile.place < 0 || tile.place >= count) return tile;
  const int end =
      kFromFront ? all.begin + (tile.place + 1) * size : all.end - (count - 1 - tile.place) * size;
  tile.tokens = intersection({end - size, end}, all);
  return tile;
}

/// The keys that a run of one sequence's queries see between them.
HEADROOM_HOST_DEVICE inline Span keys_of_tokens(const SequenceTokens& sequence, AttendWindow window,
                                                Span tokens) {
  const Span real = intersection(tokens, sequence.queries);
  if (real.size() <= 0) return {};
  return {keys_in_window(window, sequence.keys, sequence.place_of(real.begin)).begin,
          keys_in_window(window, sequence.keys, sequence.place_of(real.end - 1)).end};
}

/// The same for a run that starts in sequence `first` and may go on through others, in a packed batch.
HEADROOM_HOST_DEVICE inline Span keys_of_run(const Schedule& schedule, int first, Span tokens) {
  const SequenceTokens earliest = tokens_of(schedule, first);
  const Span early = keys_of_tokens(earliest, schedule.window, tokens);
  const int last = sequence_of(schedule.queries, tokens.end - 1, first);
  if (last == first) return early;
  const Span late = keys_of_tokens(tokens_of(schedule, last), schedule.window, tokens);
  return {early.size() > 0 ? early.begin : earliest.keys.end,
          late.size() > 0 ? late.end : clamped(schedule.keys.offsets[last], 0, schedule.keys.tokens)};
}

/// What a block of keys needs of the mask tensor. Blocks that it hides wholly are never visited.
enum class BlockKind : std::uint8_t { kOpen, kBits, kBias };

struct KeyBlock {
  int begin = 0;  ///< A whole block is loaded from here on, but only the keys before `end` count.
  int end = 0;
  BlockKind kind = BlockKind::kOpen;
};

/// The blocks that a mask tensor leaves to one tile.
struct BlockList {
  const std::int32_t* entries = nullptr;  ///< Rising: four times the block's number, plus its kind.
  const std::int32_t* before = nullptr;   ///< For each block, and for the end, how many entries precede it.
};

/// A tile's keys are walked backwards, so that a causal diagonal falls in the first block.
struct KeyWalk {
  Span keys;   ///< What its rows see of this split.
  Span cover;  ///< The same, widened to whole blocks where those are aligned.
  int blocks = 0;
  const std::int32_t* last_entry = nullptr;

  /// A partial block overlaps the one before it, and not someone else's keys.
  template <bool kMayBeListed>
  [[nodiscard]] HEADROOM_HOST_DEVICE KeyBlock block(int index, int block_keys) const {
    if (kMayBeListed && last_entry != nullptr) {
      const int entry = last_entry[-index];
      return {(entry >> 2) * block_keys, ((entry >> 2) + 1) * block_keys, static_cast<BlockKind>(entry & 3)};
    }
    const int end = cover.end - index * block_keys;
    return {index > 0 && end - block_keys < cover.begin ? cover.begin : end - block_keys, end};
  }

  /// The indices of the blocks that hold some of those keys.
  [[nodiscard]] HEADROOM_HOST_DEVICE Span blocks_of(Span wanted, int block_keys) const {
    wanted = intersection(wanted, keys);
    if (wanted.size() <= 0) return {};
    if (last_entry != nullptr) return {0, blocks};
    return {(cover.end - wanted.end) / block_keys, ceil_div(cover.end - wanted.begin, block_keys)};
  }

  /// The indices of the whole blocks that lie inside those keys, unless the blocks are listed.
  [[nodiscard]] HEADROOM_HOST_DEVICE Span blocks_inside(Span inner, int block_keys) const {
    inner = intersection(inner, cover);
    if (inner.size() <= 0) return {};
    return {ceil_div(cover.end - inner.end, block_keys), (cover.end - inner.begin) / block_keys};
  }
};

HEADROOM_HOST_DEVICE inline KeyWalk plan_walk(const Tiling& tiling, int block_keys, Span keys, int part,
                                              BlockList list = {}) {
  if (keys.size() <= 0) return {};
  Span cover = keys;
  if (tiling.aligns_blocks) cover = {keys.begin / block_keys * block_keys, round_up(keys.end, block_keys)};
  const bool is_listed = list.entries != nullptr;
  const int last = is_listed ? list.before[cover.end / block_keys] : ceil_div(cover.size(), block_keys);
  const int count = last - (is_listed ? list.before[cover.begin / block_keys] : 0);
  const int share = part < 0 ? count : (count + tiling.splits - 1) / tiling.splits;
  const int skipped = part < 0 ? 0 : part / tiling.part_stride * share;
  const int blocks = clamped(count - skipped, 0, share);
  if (blocks == 0) return {};
  const std::int32_t* entry = is_listed ? list.entries + last - 1 - skipped : nullptr;
  if (is_listed) {
    cover = {(entry[1 - blocks] >> 2) * block_keys, ((entry[0] >> 2) + 1) * block_keys};
  } else {
    cover.end -= skipped * block_keys;
    cover.begin = clamped(cover.end - blocks * block_keys, cover.begin, cover.end);
  }
  return {.keys = intersection(keys, cover), .cover = cover, .blocks = blocks, .last_entry = entry};
}

/// Of a block's keys, a warp lane holds two neighbours in every eight. Each pair gets the low two of
/// `kPairBits` bits, and the others are undefined.
template <int kPairBits = 2>
HEADROOM_HOST_DEVICE inline std::uint64_t entries_seen(Span keys, KeyBlock block, int lane) {
  const auto entries_before = [&](int key) {
    const unsigned columns = clamped(key, block.begin, block.end) - block.begin + 6 - 2 * (lane % 4);
    return (std::uint64_t{1} << (columns / 8 * kPairBits + (columns % 8 + 1) / 8)) - 1;
  };
  return entries_before(keys.end) & ~entries_before(keys.begin);
}

}  // namespace headroom::attention::gpu
