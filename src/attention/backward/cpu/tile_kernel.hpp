// One tile of the backward pass in vector code, for the best instruction set of this processor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "attention/backward/job.hpp"
#include "attention/forward/cpu/tile_kernel.hpp"

namespace headroom::attention::cpu {

/// The sums of dK and dV for the keys of one sequence and key head.
struct KeySums {
  /// Products are added four keys at a time.
  static constexpr int kSpareKeys = 3;

  Span keys;
  float* dk = nullptr;  ///< [keys and spare ones][pitch_of(k)], aligned to 64 bytes.
  float* dv = nullptr;

  KeySums(const Job& job, Span own_keys, float* memory)
      : keys(own_keys), dk(memory), dv(memory + (keys.size() + kSpareKeys) * pitch_of(job.k)) {}

  static std::int64_t floats_for(const Job& job, std::int64_t keys) {
    return (keys + kSpareKeys) * (pitch_of(job.k) + pitch_of(job.v));
  }
};

/// The sums of a part of the bias's gradient. Its strides count floats, and its indices are the batch's.
struct BiasSums {
  float* data = nullptr;
  int first_head = 0;
  int first_query = 0;
  BiasGradient strides;
};

std::size_t backward_scratch_floats(const Job& job, int rows);

/// Writes the tile's rows of dQ and, unless that is null, their `deltas`, and adds to `sums`.
void differentiate_tile(const BackwardJob& job, const TileContext& context, const Tile& tile, int key_head,
                        const KeySums& sums, float* deltas, float* scratch);

void add_bias_gradient(const BackwardJob& job, const TileContext& context, const Tile& tile, int key_head,
                       const BiasSums& sums, float* scratch);

/// Writes rows of dK and dV. It spoils the sums.
void store_key_sums(const BackwardJob& job, int sequence, int key_head, const KeySums& sums);

}  // namespace headroom::attention::cpu
