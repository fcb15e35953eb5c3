// How a warp applies a mask tensor, ALiBi and dropout to the scores of its 16 rows.
#pragma once

#include "attention/common/softmax.cuh"
#include "attention/forward/cuda/launch.hpp"
#include "device/cp_async.cuh"

namespace headroom::attention::gpu {

inline constexpr int kWarpRows = 16;

/// Which query a row of a tile is.
struct Row {
  int token;
  int head;
  bool exists;
};

__device__ inline Row row_of_tile(const Launch& launch, const Tile& tile, int row) {
  const int shift = launch.tiling.pack_shift;
  const int token = tile.tokens.begin + (row >> shift);
  const int in_group = tile.first_in_group + (row & ((1 << shift) - 1));
  return {token, tile.key_head * launch.job.group + in_group,
          token < tile.tokens.end && in_group < launch.job.group};
}

/// Of the tile, for the first row of the warp.
__device__ inline int thread_row(int warp_row, int which) { return warp_row + 8 * which + lane_id() / 4; }

/// Where a row of the mask starts, in elements. A row that does not exist borrows its tile's first.
__device__ inline std::int64_t mask_row(const Launch& launch, const Tile& tile, int row) {
  Row query = row_of_tile(launch, tile, row);
  if (!query.exists) query = row_of_tile(launch, tile, 0);
  const MaskView& mask = launch.job.mask;
  return tile.sequence * mask.sequence_stride + query.head * mask.head_stride +
         query.token * mask.query_stride;
}

/// Calls `visit` with a pointer to the bias in its own type.
__device__ __forceinline__ void with_bias(const MaskView& mask, auto visit) {
  switch (*mask.bias_type) {
    case ElementType::kBFloat16:
      return visit(static_cast<const __nv_bfloat16*>(mask.data));
    case ElementType::kFloat16:
      return visit(static_cast<const __half*>(mask.data));
    case ElementType::kFloat32:
      return visit(static_cast<const float*>(mask.data));
  }
}

/// What the mask, if there is one, adds to a score: -infinity for a key that it hides.
__device__ __forceinline__ float bias_at(const MaskView& mask, std::int64_t offset) {
  if (mask.data == nullptr) return 0;
  if (!mask.bias_type) return static_cast<const std::uint8_t*>(mask.data)[offset] == 0 ? -INFINITY : 0;
  float bias = 0;
  with_bias(mask, [&](const auto* entries) { bias = static_cast<float>(entries[offset]); });
  return bias;
}

__device__ inline std::uint32_t dropout_seed_of(const Launch& launch, const Tile& tile, Row row) {
  if (!launch.job.dropout.is_on() || !row.exists) return 0;
  const int sequence = launch.tiling.spans_sequences
                           ? sequence_of(launch.job.schedule.queries, row.token, tile.sequence)
                           : tile.sequence;
  return dropout_seed_of(launch.job, sequence, row.token, row.head);
}

__device__ inline float alibi_slope(const Job& job, const Tile& tile, Row row) {
  const bool is_real = row.exists && tile.sequence < job.schedule.queries.sequences;
  return is_real ? job.alibi_slopes[tile.sequence * job.alibi_stride + row.head] : 0;
}

/// A bias of -infinity hides even a score that is NaN.
__device__ __forceinline__ void add_bias(float* pair, float2 bias) {
  pair[0] = bias.x == -INFINITY ? bias.x : pair[0] + bias.x;
  pair[1] = bias.y == -INFINITY ? bias.y : pair[1] + bias.y;
}

/// The warp has shared memory of its own, through which the next block's bias arrives while
/// this block is computed.
template <class Element, int kKeys>
class WarpBias {
  static constexpr int kScores = kKeys / 2;
  static constexpr int kRowChunks = kKeys / kChunkElements;
  /// One chunk of padding spreads the eight rows of an ldmatrix over all banks.
  static constexpr int kRowBytes = (kRowChunks + 1) * kChunkBytes;

  static_assert(kKeys % 32 == 0 && kKeys <= 128, "a row's bits for one block are whole words of a uint4");

 public:
  static constexpr int kStagingBytes = kWarpRows * kRowBytes;

  __device__ __forceinline__ WarpBias(const Launch& launch, const Tile& tile, int warp_row,
                                      std::uint32_t staging)
      : launch_(launch), tile_(tile), warp_row_(warp_row), staging_(staging) {
#pragma unroll
    for (int which = 0; which < 2; ++which)
      dropout_seeds_[which] =
          dropout_seed_of(launch, tile, row_of_tile(launch, tile, thread_row(warp_row, which)));
    if (launch.job.alibi_slopes == nullptr) return;
    const SequenceTokens sequence = tokens_of(launch.job.schedule, tile.sequence);
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const Row row = row_of_tile(launch, tile, thread_row(warp_row, which));
      slopes_.of[which] = alibi_slope(launch.job, tile, row);
      places_[which] = static_cast<int>(sequence.place_of(row.token)) - column_of_entry(0);
    }
  }

  /// Starts the loads that `apply` needs for this block. The block before it must have been applied.
  __device__ __forceinline__ void prefetch(KeyBlock block) {
    if (block.kind == BlockKind::kBits) load_bits(block);
    if (block.kind == BlockKind::kBias && is_staged()) stage_bias(block);
  }

  /// Turns products into scores.
  __device__ __forceinline__ void apply(KeyBlock block, float (&scores)[kScores]) const {
    const Job& job = launch_.job;
    if (job.scores.is_capped()) cap_scores(job.scores, scores);
    scale_rows(scores, {job.scores.factor(), job.scores.factor()});
    if (block.kind == BlockKind::kBias && is_staged()) add_staged_bias(scores);
    if (block.kind == BlockKind::kBias && !is_staged()) add_any_bias(block, scores);
    if (job.alibi_slopes != nullptr) add_alibi(block, scores);
    if (block.kind == BlockKind::kBits) {
      hide_entries(bits_[0], bits_[1], scores);
    }
  }

  [[nodiscard]] __device__ bool drops() const { return launch_.job.dropout.is_on(); }

  /// For the weights of the keys from `first_key` on, once they have been summed.
  template <int kCount>
  __device__ __forceinline__ void drop(int first_key, float* weights) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (!launch_.job.dropout.keeps(dropout_seeds_[row_of_entry(i)], first_key + column_of_entry(i)))
        weights[i] = 0;
    }
  }

 private:
  [[nodiscard]] __device__ bool is_staged() const { return launch_.mask.is_stageable; }

  __device__ __forceinline__ void load_bits(KeyBlock block) {
    const MaskSummary& mask = launch_.mask;
    const std::int64_t cell = mask.strip_of(launch_.job, tile_) * mask.blocks + block.begin / kKeys;
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const int row = min(thread_row(warp_row_, which) >> launch_.tiling.pack_shift, mask.rows - 1);
      const uint4 words = __ldg(mask.bits + cell * mask.rows + row);
      // The lane's two bits of each byte are gathered by a multiplication.
      const auto own = [](unsigned word) {
        return (word >> column_of_entry(0) & 0x03030303U) * 0x01041040U >> 24;
      };
      bits_[which] = own(words.x) | own(words.y) << 8 | own(words.z) << 16 | own(words.w) << 24;
    }
  }

  __device__ __forceinline__ void stage_bias(KeyBlock block) const {
    const auto* bias = static_cast<const Element*>(launch_.job.mask.data);
    const int keys = launch_.job.schedule.keys.tokens;
    __syncwarp();
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const Element* row = bias + mask_row(launch_, tile_, thread_row(warp_row_, which));
#pragma unroll
      for (int step = 0; step < kRowChunks; step += 4) {
        const int chunk = step + lane_id() % 4;
        const int key = block.begin + chunk * kChunkElements;
        cp_async(staging_ + thread_row(0, which) * kRowBytes + chunk * kChunkBytes,
                 key < keys ? row + key : row, key < keys);
      }
    }
  }

  __device__ __forceinline__ void add_staged_bias(float (&scores)[kScores]) const {
    cp_async_wait_all();
    __syncwarp();
    const std::uint32_t own = staging_ + lane_id() % 16 * kRowBytes + lane_id() / 16 * kChunkBytes;
#pragma unroll
    for (int chunk = 0; chunk < kRowChunks; chunk += 2) {
      const Fragment pairs = ldmatrix(own + chunk * kChunkBytes);
#pragma unroll
      for (int part = 0; part < 4; ++part)
        add_bias(scores + 4 * chunk + 2 * part, unpack<Element>(pairs.part[part]));
    }
  }

  /// Any type and any strides, half a block at a time. It passes through shared memory as FP32, so that the
  /// loop which reads it can stay rolled.
  __device__ __forceinline__ void add_any_bias(KeyBlock block, float (&scores)[kScores]) const {
    constexpr int kHalf = kKeys / 2;
    const MaskView& mask = launch_.job.mask;
    const int last_key = launch_.job.schedule.keys.tokens - 1;
    const auto staged_row = [&](int which) {
      return static_cast<float*>(__cvta_shared_to_generic(staging_ + thread_row(0, which) * kRowBytes));
    };
#pragma unroll
    for (int first = 0; first < kKeys; first += kHalf) {
      __syncwarp();
#pragma unroll 1
      for (int which = 0; which < 2; ++which) {
        const std::int64_t row = mask_row(launch_, tile_, thread_row(warp_row_, which));
        with_bias(mask, [&](const auto* bias) {
#pragma unroll 4
          for (int column = 0; column < kHalf; column += 4) {
            const int key = min(block.begin + first + column + lane_id() % 4, last_key);
            staged_row(which)[column + lane_id() % 4] =
                static_cast<float>(__ldg(bias + row + key * mask.key_stride));
          }
        });
      }
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kHalf / 2; i += 2)
        add_bias(scores + first / 2 + i,
                 *reinterpret_cast<const float2*>(staged_row(row_of_entry(i)) + column_of_entry(i)));
    }
  }

  __device__ __forceinline__ void add_alibi(KeyBlock block, float (&scores)[kScores]) const {
    const RowPair distance{static_cast<float>(places_[0] - block.begin),
                           static_cast<float>(places_[1] - block.begin)};
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      const auto column = static_cast<float>(i / 4 * 8 + i % 2);  // NOLINT(bugprone-integer-division)
      scores[i] = fmaf(-slopes_.of[row_of_entry(i)], fabsf(distance.of[row_of_entry(i)] - column), scores[i]);
    }
  }

  const Launch& launch_;
  const Tile& tile_;
  int warp_row_;
  std::uint32_t staging_;
  RowPair slopes_{};
  int places_[2] = {};  ///< Less the lane's first column.
  std::uint32_t bits_[2] = {};
  std::uint32_t dropout_seeds_[2] = {};
};

/// What the plain kernels have in its place.
struct NoBias {
  static constexpr int kStagingBytes = 0;

  __device__ NoBias(const Launch& /*launch*/, const Tile& /*tile*/, int /*warp_row*/,
                    std::uint32_t /*staging*/) {}
  __device__ void prefetch(KeyBlock /*block*/) const {}
  __device__ void apply(KeyBlock /*block*/, auto& /*scores*/) const {}
};

}  // namespace headroom::attention::gpu
