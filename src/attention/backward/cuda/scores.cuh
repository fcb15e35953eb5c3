// How a warp turns the two products of its 16 rows into weights and the gradients of the scores.
#pragma once

#include <cstddef>

#include "attention/backward/cuda/cells.cuh"
#include "attention/forward/cuda/bias.cuh"

namespace headroom::attention::gpu::backward {

/// The QueryStats of a block's columns in shared memory, laid out so that one load serves two neighbours.
template <int kPairPitch, int kHalfPitch>
struct ColumnStats {
  static constexpr int kLse = 0;
  static constexpr int kDelta = 1;
  static constexpr int kLog2Sum = 2;
  static constexpr int kSeed = 3;

  const std::byte* memory;

  __device__ static int offset_of(int field, int column) {
    return column / 2 * kPairPitch + field / 2 * kHalfPitch + field % 2 * 8 + column % 2 * 4;
  }

  /// For an entry of the thread's accumulator.
  [[nodiscard]] __device__ __forceinline__ float at(int field, int entry) const {
    const auto pair = *reinterpret_cast<const float2*>(memory + lane_id() % 4 * kPairPitch +
                                                       offset_of(field, entry / 4 * 8));
    return entry % 2 == 0 ? pair.x : pair.y;
  }

  /// Starts the copy of one field. A column outside the batch borrows another's.
  __device__ __forceinline__ void copy(const Launch& launch, int sequence, const Block& block, int field,
                                       int column) const {
    const Packing& queries = launch.job.schedule.queries;
    const EntryToken at = locate(queries, sequence, clamped(block.origin + column, 0, queries.tokens - 1));
    cp_async_word(
        shared_address(memory) + offset_of(field, column),
        reinterpret_cast<const float*>(launch.stats + row_index(launch.job, at, block.head)) + field);
  }
};

/// Calls `visit` with std::true_type for a step that has an edge, and otherwise with std::false_type.
__device__ __forceinline__ void with_edge(unsigned flags, auto visit) {
  if ((flags & kHasEdge) != 0) return visit(std::true_type{});
  visit(std::false_type{});
}

/// What the rows of queries have in its place.
struct NoColumnStats {};

/// `kBlock` is the number of columns in a step. All lanes of a warp call each function together.
template <Side kSide, int kBlock, bool kGeneral>
class WarpScores {
  static constexpr bool kOfQueries = kSide == Side::kQueries;
  static constexpr int kCount = kBlock / 2;
  using Entries = float[kCount];

 public:
  QueryStats stats[2] = {};  ///< Of the thread's rows, if they are queries.
  RowPair weight_sums{};     ///< Over the thread's columns, in a general kernel of the queries.

  /// `first_token` is that of the warp's first row, and `reach` that of a run that holds its rows.
  __device__ __forceinline__ WarpScores(const Launch& launch, const Tile& tile, int first_token,
                                        const Reach& reach)
      : launch_(launch), tile_(tile), first_token_(first_token) {
    if (const int token = first_token + lane_id() % kWarpRows; exists(token))
      columns_ = columns_seen(launch.plan, reach, token);
  }

  [[nodiscard]] __device__ int token_of(int which) const { return thread_row(first_token_, which); }
  [[nodiscard]] __device__ int first_token() const { return first_token_; }
  [[nodiscard]] __device__ bool exists(int token) const {
    return token >= tile_.tokens.begin && token < tile_.tokens.end;
  }

  /// Those that a row of the warp sees; none is {0, 0}.
  [[nodiscard]] __device__ Span columns_of(int row) const {
    return {__shfl_sync(kFullMask, columns_.begin, row), __shfl_sync(kFullMask, columns_.end, row)};
  }

  /// Whether an operand that is not finite may have met a weight of 0.
  [[nodiscard]] __device__ bool may_be_spoilt() const { return any_lane(!isfinite(probe_)); }

  /// An operand that is not finite spoils its column in every row, so half of the rows tell.
  __device__ __forceinline__ void probe(const Entries& entries) {
    float odd = 0;
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      probe_ += entries[i];
      odd += entries[i + 1];
    }
    probe_ += odd;
  }

  /// The lse or the delta of each entry's query.
  struct OfQueries {
    float values[kOfQueries ? 2 : kCount / 2];

    [[nodiscard]] __device__ float at(int entry) const {
      return values[kOfQueries ? row_of_entry(entry) : entry / 4 * 2 + entry % 2];
    }
  };

  [[nodiscard]] __device__ __forceinline__ OfQueries read(const auto& columns,
                                                          float QueryStats::* field) const {
    OfQueries found;
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      found.values[kOfQueries ? row_of_entry(i) : i / 4 * 2 + i % 2] = stat_of(columns, i).*field;
    return found;
  }

  /// A plain kernel's steps, in their order. Only a block with an edge needs the first.
  [[nodiscard]] __device__ __forceinline__ unsigned inside_windows(const Block& block) const {
    const auto seen = [&](int which) {
      const Span columns = intersection(columns_of(thread_row(0, which)), block.columns);
      return static_cast<unsigned>(
                 entries_seen<4>(columns, {block.origin, block.origin + kBlock}, lane_id())) &
             0x33333333;
    };
    return seen(0) | seen(1) << 2;
  }

  template <bool kEdge>
  __device__ __forceinline__ void subtract_lse(const OfQueries& lse, Entries& products) {
    if constexpr (kEdge) probe(products);
#pragma unroll
    for (int i = 0; i < kCount; ++i) products[i] = fmaf(products[i], launch_.log2_scale, -lse.at(i));
  }

  template <bool kEdge>
  __device__ __forceinline__ static void exponentiate(unsigned seen, Entries& weights) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) weights[i] = exp2_approx(weights[i]);
    if constexpr (kEdge) keep_only(seen, weights, 0);
  }

  /// The product dP is added to this.
  __device__ __forceinline__ static void start_from(const OfQueries& delta, Entries& gradients) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) gradients[i] = -delta.at(i);
  }

  /// Turns dP - delta into dS.
  template <bool kEdge>
  __device__ __forceinline__ void differentiate(const Entries& weights, Entries& gradients) {
    if constexpr (kEdge) probe(gradients);
#pragma unroll
    for (int i = 0; i < kCount; ++i) gradients[i] *= weights[i];
  }

  /// All steps of a general kernel. The weights come out as dropout leaves them, without its gain. Unless
  /// `kThroughCap`, the gradients are those of the capped scores, as a bias's are.
  template <bool kThroughCap = true>
  __device__ __forceinline__ void weigh_and_differentiate(const Block& block, unsigned flags,
                                                          const auto& columns, Entries& weights,
                                                          Entries& gradients) {
    const Job& job = launch_.job;
    if (flags != kVisits) {
      probe(weights);
      probe(gradients);
    }
    const unsigned kept = job.dropout.is_on() ? drop(block, columns, gradients) : ~0U;
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      gradients[i] = fmaf(gradients[i], job.dropout.gain, -stat_of(columns, i).delta);
    if (job.scores.is_capped()) {
      cap_scores(job.scores, weights);
#pragma unroll
      for (int i = 0; kThroughCap && i < kCount; ++i) gradients[i] *= fmaf(-weights[i], weights[i], 1);
    }
    scale_rows(weights, {job.scores.factor(), job.scores.factor()});
    if ((flags & kHasBias) != 0) add_biases(block, weights);
    if (job.alibi_slopes != nullptr) add_alibi(block, weights);
    if ((flags & (kHasEdge | kHasBits)) != 0)
      keep_only(inside_windows(block) & ((flags & kHasBits) != 0 ? inside_mask(block) : ~0U), weights,
                -INFINITY);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const QueryStats query = stat_of(columns, i);
      const bool is_hidden = weights[i] == -INFINITY;
      weights[i] = is_hidden ? 0 : exp2_approx(fmaf(weights[i] - query.lse, kLog2E, -query.log2_sum));
      gradients[i] = is_hidden ? 0 : weights[i] * gradients[i];
      if constexpr (kOfQueries) weight_sums.of[row_of_entry(i)] += weights[i];
    }
    if (!kOfQueries && job.dropout.is_on()) keep_only(kept, weights, 0);
  }

 private:
  /// Bit i is for entry i.
  __device__ __forceinline__ static void keep_only(unsigned kept, Entries& entries, float others) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) entries[i] = (kept >> i & 1) != 0 ? entries[i] : others;
  }

  /// The compiler drops the loads of the fields that are not used.
  template <class Columns>
  [[nodiscard]] __device__ __forceinline__ QueryStats stat_of(const Columns& columns, int entry) const {
    if constexpr (kOfQueries) {
      return stats[row_of_entry(entry)];
    } else if constexpr (kGeneral) {
      return {columns.at(Columns::kLse, entry), columns.at(Columns::kDelta, entry),
              columns.at(Columns::kLog2Sum, entry), __float_as_uint(columns.at(Columns::kSeed, entry))};
    } else {
      return {columns.at(Columns::kLse, entry), columns.at(Columns::kDelta, entry)};
    }
  }

  [[nodiscard]] __device__ int query_of(const Block& block, int entry) const {
    return kOfQueries ? token_of(row_of_entry(entry)) : block.origin + column_of_entry(entry);
  }

  [[nodiscard]] __device__ int key_of(const Block& block, int entry) const {
    return kOfQueries ? block.origin + column_of_entry(entry) : token_of(row_of_entry(entry));
  }

  /// A query outside the cell borrows another's bits, and is hidden by its window.
  [[nodiscard]] __device__ __forceinline__ unsigned inside_mask(const Block& block) const {
    const MaskSummary& mask = launch_.mask;
    const int tokens = launch_.job.schedule.queries.tokens;
    const int any_query = kOfQueries ? max(first_token_, tile_.tokens.begin) : block.columns.begin;
    const int first_key = kOfQueries ? block.origin : first_token_;
    const int first_query = max(tokens - round_up(tokens - any_query, kCellTokens), 0);
    const std::int64_t cell =
        strip_at(launch_, tile_.sequence, block.head, any_query) * mask.blocks + first_key / kCellTokens;
    const auto* words =
        reinterpret_cast<const unsigned*>(mask.bits + cell * mask.rows) + first_key % kCellTokens / 32;
    unsigned seen = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int row = clamped(query_of(block, i) - first_query, 0, mask.rows - 1);
      seen |= (__ldg(words + 4 * row + (kOfQueries ? i / 16 : 0)) >> (key_of(block, i) & 31) & 1) << i;
    }
    return seen;
  }

  __device__ __forceinline__ void add_biases(const Block& block, Entries& scores) const {
    const Job& job = launch_.job;
    const MaskView& mask = job.mask;
    const auto add = [&](const auto* entries, auto widen) {
      entries += tile_.sequence * mask.sequence_stride + block.head * mask.head_stride;
      const auto bias_of = [&](int i) {
        return widen(__ldg(
            entries + clamped(query_of(block, i), 0, job.schedule.queries.tokens - 1) * mask.query_stride +
            clamped(key_of(block, i), 0, job.schedule.keys.tokens - 1) * mask.key_stride));
      };
#pragma unroll
      for (int i = 0; i < kCount; i += 2) add_bias(scores + i, {bias_of(i), bias_of(i + 1)});
    };
    if (mask.bias_type == ElementType::kFloat32)
      return add(static_cast<const float*>(mask.data), [](float bias) { return bias; });
    const bool is_half = mask.bias_type == ElementType::kFloat16;
    add(static_cast<const std::uint16_t*>(mask.data), [is_half](std::uint16_t bits) {
      return is_half ? unpack<__half>(bits).x : unpack<__nv_bfloat16>(bits).x;
    });
  }

  __device__ __forceinline__ void add_alibi(const Block& block, Entries& scores) const {
    const Job& job = launch_.job;
    const float slope = job.alibi_slopes[tile_.sequence * job.alibi_stride + block.head];
    const auto corner = static_cast<float>(
        tokens_of(job.schedule, tile_.sequence).place_of(query_of(block, 0)) - key_of(block, 0));
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int down = 8 * row_of_entry(i) - (i / 4 * 8 + i % 2);
      scores[i] = fmaf(-slope, fabsf(corner + static_cast<float>(kOfQueries ? down : -down)), scores[i]);
    }
  }

  /// Returns the entries that are kept.
  __device__ __forceinline__ unsigned drop(const Block& block, const auto& columns,
                                           Entries& gradients) const {
    unsigned kept = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const bool keeps = launch_.job.dropout.keeps(stat_of(columns, i).dropout_seed, key_of(block, i));
      gradients[i] = keeps ? gradients[i] : 0;
      kept |= keeps ? 1U << i : 0;
    }
    return kept;
  }

  const Launch& launch_;
  const Tile& tile_;
  int first_token_;
  Span columns_;  ///< Of row `lane % 16`.
  float probe_ = 0;
};

}  // namespace headroom::attention::gpu::backward
