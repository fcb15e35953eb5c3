// A consumer warpgroup of the Hopper backward kernel, which owns 64 rows of each tile. The warpgroups share
// the columns and nothing else, so the tensor cores serve one while the others weigh their scores or store
// their rows.
#pragma once

#include "attention/backward/cuda/sm90/shared.cuh"
#include "device/wgmma.cuh"

namespace headroom::attention::gpu::backward::hopper {

template <class Element, Shape kShape>
class Consumer {
  static constexpr bool kOfKeys = kShape.side == Side::kKeys;
  static constexpr int kGradients = kOfKeys ? 2 : 1;
  static constexpr int kWidth = kShape.dim / kShape.halves;
  static constexpr int kBoxBytes = kBlock * kRowBytes;
  using Rows = WarpGradients<Element, kShape.side, kWidth, kGradients, kBlock, kShape.is_general>;
  using Scores = decltype(Rows::scores);
  using Entries = float[kBlock / 2];
  using Packed = std::uint32_t[kBlock / 4];

  static_assert(kBlock == kGroupRows, "rows and columns lie in boxes of one size");

 public:
  /// `warp` counts the consumer warps.
  __device__ Consumer(const Launch& launch, Shared<kShape>& shared, int warp)
      : launch_(launch), shared_(shared), warp_(warp), group_(warp / kGroupWarps / kShape.halves) {}

  __device__ __forceinline__ void run() {
    shared_.plans.for_each([this](const TilePlan<kShape>& plan) { take(plan); });
  }

 private:
  __device__ __forceinline__ void take(const TilePlan<kShape>& plan) {
    // Copies, so that the reads of shared memory do not wait for each other.
    const Tile tile = plan.tile;
    const Reach reach = plan.reaches[group_];
    const int first_token = plan.origins[group_] + warp_row();
    const int visits = __shfl_sync(kFullMask, plan.visits, 0);
    if (any_lane(tile.tokens.size() <= 0)) return;
    Rows rows(launch_, tile, plan.walk, first_token, reach, {first_element()});
    const bool is_used = any_lane(visits > 0 && reach.any.size() > 0);
    if (is_used) shared_.row_pipelines[group_].consumer_wait(rows_);
    if constexpr (!kOfKeys) rows.set_deltas(is_used ? multiply_outputs() : RowPair{});
    walk(visits, is_used, rows);
    if (any_lane(first_token < tile.tokens.end && first_token + kWarpRows > tile.tokens.begin)) {
      rows.store(rows.scores.may_be_spoilt(),
                 [&](const auto& sums, RowPair factors, const TargetRows<Element>& target) {
                   if constexpr (kShape.stages_stores())
                     write(sums, factors, target);
                   else
                     write_rows(sums, factors, target);
                 });
    }
  }

  /// A stage of columns that has arrived, and what this warpgroup needs of it beside the operands.
  struct Turn {
    int stage;
    unsigned flags;
    unsigned seen;  ///< Where a plain step has an edge.
    typename Scores::OfQueries delta;
  };

  [[nodiscard]] __device__ int warp_row() const { return warp_ % kGroupWarps * kWarpRows; }
  [[nodiscard]] __device__ int first_element() const { return warp_ / kGroupWarps % kShape.halves * kWidth; }

  /// dO . O is the diagonal of a product.
  [[nodiscard]] __device__ __forceinline__ RowPair multiply_outputs() const {
    const auto& operands = shared_.rows[group_];
    float upper[4] = {};
    float lower[4] = {};
#pragma unroll
    for (int chunk = 0; chunk < kShape.dim / kChunkElements; chunk += 2) {
      const Fragment d_out =
          ldmatrix(sm90::address_in(operands[1], warp_row() + lane_id() % 16, chunk + lane_id() / 16));
      const Fragment out =
          ldmatrix(sm90::address_in(operands[2], warp_row() + lane_id() % 16, chunk + lane_id() / 16));
      mma_m16n8k16<Element>(upper, d_out, out.part[0], out.part[2]);
      mma_m16n8k16<Element>(lower, d_out, out.part[1], out.part[3]);
    }
    const int row = lane_id() / 4;
    return {__shfl_sync(kFullMask, row % 2 == 0 ? upper[0] : upper[1], 4 * row + row / 2),
            __shfl_sync(kFullMask, row % 2 == 0 ? lower[2] : lower[3], 4 * row + row / 2)};
  }

  /// The shuffles tell the compiler what is the same in every lane, as a descriptor must be.
  __device__ __forceinline__ void await_turn(const Scores& scores, Turn& turn) {
    constexpr unsigned kOwnBits = (1U << kFlagBits) - 1;
    turn.stage = __shfl_sync(kFullMask, columns_.stage, 0);
    shared_.column_pipeline.consumer_wait(columns_);
    const Step step = shared_.steps[columns_.stage];
    columns_.advance();
    turn.flags = __shfl_sync(kFullMask, step.flags, 0) >> kFlagBits * group_ & kOwnBits;
    if constexpr (!kShape.is_general) {
      if ((turn.flags & kHasEdge) != 0) turn.seen = scores.inside_windows(step.block);
    }
  }

  __device__ __forceinline__ void read_delta(const Scores& scores, Turn& turn) const {
    if constexpr (!kShape.is_general)
      turn.delta = scores.read(shared_.stats_of(turn.stage), &QueryStats::delta);
  }

  /// Shared memory hardly answers while wgmma reads both operands from it. So the next turn is read while
  /// this one's sums run, whose factors are in registers.
  __device__ __forceinline__ void walk(int left, bool is_used, Rows& rows) {
    if (left == 0) return;
    Turn turn{};
    await_turn(rows.scores, turn);
    read_delta(rows.scores, turn);
#pragma unroll 1
    for (; left > 0; --left) {
      const int stage = turn.stage;
      const bool is_skipped = turn.flags == 0;
      const auto look_ahead = [&] {
        if (left > 1) await_turn(rows.scores, turn);
        if (left == 1 && is_used) sm90::release(shared_.row_pipelines[group_], rows_);
        // After the last step too, so that the compiler need not keep the old ones.
        read_delta(rows.scores, turn);
      };
      if (is_skipped) {
        look_ahead();
      } else {
        add_step(turn, rows, look_ahead);
      }
      // Every thread has read the step, and arrives for itself, an order that racecheck can follow.
      shared_.column_pipeline.consumer_release({stage});
    }
  }

  /// Leaves dS, and for keys P, as the factors of the sums.
  __device__ __forceinline__ void differentiate(const Turn& turn, Scores& scores, Packed (&packed)[2]) const {
    Entries weights;
    Entries gradients;
    const auto convert_both = [&] {
      convert(gradients, packed[0]);
      if constexpr (kOfKeys) convert(weights, packed[1]);
    };
    if constexpr (kShape.is_general) {
      issue_products<false>(turn.stage, weights, gradients);
      wgmma_wait<0>();
      fence_operands(weights);
      fence_operands(gradients);
      scores.weigh_and_differentiate(shared_.steps[turn.stage].block, turn.flags,
                                     shared_.stats_of(turn.stage), weights, gradients);
      convert_both();
    } else {
      scores.start_from(turn.delta, gradients);
      fence_operands(gradients);
      const auto lse = scores.read(shared_.stats_of(turn.stage), &QueryStats::lse);
      issue_products<true>(turn.stage, weights, gradients);
      // Without a branch inside, the rest of the arithmetic runs between the exponentials.
      with_edge(turn.flags, [&]<bool kEdge>(std::bool_constant<kEdge>) {
        wgmma_wait<1>();
        fence_operands(weights);
        scores.template subtract_lse<kEdge>(lse, weights);
        wgmma_wait<0>();
        fence_operands(weights);
        fence_operands(gradients);
        scores.template exponentiate<kEdge>(turn.seen, weights);
        scores.template differentiate<kEdge>(weights, gradients);
        convert_both();
      });
    }
  }

  /// `meanwhile` may overwrite the turn.
  __device__ __forceinline__ void add_step(const Turn& turn, Rows& rows, auto meanwhile) {
    Packed packed[2];
    differentiate(turn, rows.scores, packed);
#pragma unroll
    for (int operand = 0; operand < kGradients; ++operand) fence_operands(rows.sums[operand]);
    wgmma_fence();
#pragma unroll
    for (int operand = 0; operand < kGradients; ++operand)
      issue_sum(turn.stage, operand, packed[operand], rows.sums[operand]);
    wgmma_commit();
    meanwhile();
    wgmma_wait<0>();
#pragma unroll
    for (int operand = 0; operand < kGradients; ++operand) {
      fence_operands(rows.sums[operand]);
      fence_operands(packed[operand]);
    }
  }

  [[nodiscard]] __device__ std::uint64_t columns_of(int stage, int operand,
                                                    std::uint32_t next_columns) const {
    return advanced(matrix_descriptor(shared_address(shared_.columns), next_columns),
                    stage * sizeof(shared_.columns[0]) + operand * sizeof(shared_.columns[0][0]));
  }

  /// Rows times columns: the scores' product, or dP. The rows stay in shared memory, since ptxas 13.0
  /// overwrites operands that a loop keeps in registers.
  template <int kOperand, bool kAdds>
  __device__ __forceinline__ void issue_product(int stage, Entries& entries) const {
    const std::uint64_t rows = matrix_descriptor(shared_address(shared_.rows[group_][kOperand]));
    const std::uint64_t columns = columns_of(stage, kOperand, 16);
    wgmma_ss<Element, kBlock, kAdds>(entries, rows, columns);
#pragma unroll
    for (int step = 1; step < kShape.dim / 16; ++step) {
      const int offset = step / 4 * kBoxBytes + step % 4 * 32;
      wgmma_ss<Element, kBlock, true>(entries, advanced(rows, offset), advanced(columns, offset));
    }
    wgmma_commit();
  }

  template <bool kAddsToGradients>
  __device__ __forceinline__ void issue_products(int stage, Entries& weights, Entries& gradients) const {
    wgmma_fence();
    issue_product<0, false>(stage, weights);
    issue_product<1, kAddsToGradients>(stage, gradients);
  }

  /// Adds dS times the first operand's columns, or P times the second's.
  __device__ __forceinline__ void issue_sum(int stage, int operand, const Packed& factors,
                                            float* sums) const {
    constexpr int kStride = kWidth < 128 ? kWidth : 128;
    const std::uint64_t columns =
        advanced(columns_of(stage, operand, kBoxBytes), first_element() / kBoxColumns * kBoxBytes);
#pragma unroll
    for (int step = 0; step < kBlock / 16; ++step) {
#pragma unroll
      for (int element = 0; element < kWidth; element += kStride) {
        wgmma_rs<Element, kStride>(
            sums + element / 2, factors + 4 * step,
            advanced(columns, element / kBoxColumns * kBoxBytes + step * 16 * kRowBytes));
      }
    }
  }

  /// A box at a time, through shared memory, which takes half the instructions of a transposition by
  /// shuffles.
  __device__ __forceinline__ void write(const float (&sums)[kWidth / 2], RowPair factors,
                                        const TargetRows<Element>& target) const {
    constexpr int kLoads = kWarpRows * kRowBytes / kChunkBytes / kWarpSize;
    const auto& box = shared_.leaving[warp_];
    const int lane = lane_id();
    uint4 chunks[kWidth / kBoxColumns][kLoads];
#pragma unroll
    for (int index = 0; index < kWidth / kBoxColumns; ++index) {
      __syncwarp();
#pragma unroll
      for (int chunk = 0; chunk < kBoxColumns / kChunkElements; chunk += 2) {
        float scaled[8];
#pragma unroll
        for (int i = 0; i < 8; ++i)
          scaled[i] = sums[index * kBoxColumns / 2 + 4 * chunk + i] * factors.of[row_of_entry(i)];
        stmatrix(sm90::address_in(box, lane % 16, chunk + lane / 16), pack_weights<Element>(scaled));
      }
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        chunks[index][i] = *static_cast<const uint4*>(
            __cvta_shared_to_generic(sm90::address_in(box, 4 * i + lane / 8, lane % 8)));
    }
    Element* row = target.first + lane / 8 * target.stride + lane % 8 * kChunkElements;
#pragma unroll
    for (int i = 0; i < kLoads; ++i, row += 4 * target.stride) {
#pragma unroll
      for (int index = 0; index < kWidth / kBoxColumns; ++index) {
        if (target.has(4 * i + lane / 8) && index * kBoxColumns + lane % 8 * kChunkElements < target.dim)
          st_global(row + index * kBoxColumns, chunks[index][i]);
      }
    }
  }

  __device__ __forceinline__ static void convert(const Entries& entries, Packed& packed) {
#pragma unroll
    for (int i = 0; i < kBlock / 4; ++i) packed[i] = pack<Element>(entries[2 * i], entries[2 * i + 1]);
    fence_operands(packed);
  }

  const Launch& launch_;
  Shared<kShape>& shared_;
  int warp_;
  int group_;
  PipelineState<1> rows_;
  PipelineState<kShape.column_stages> columns_;
};

}  // namespace headroom::attention::gpu::backward::hopper
