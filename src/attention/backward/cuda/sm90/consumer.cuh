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
  static constexpr int kWidth = kShape.dim / kShape.halves;
  static constexpr int kBoxBytes = kBlock * kRowBytes;
  using Rows = WarpGradients<Element, kShape.side, kShape.dim, kWidth, kBlock, kShape.is_general>;
  using Entries = float[kBlock / 2];
  using Packed = std::uint32_t[kBlock / 4];
  using Kept = std::uint32_t[kShape.kept > 0 ? kShape.kept : 1][kShape.dim / 4];

  static_assert(kBlock == kGroupRows, "rows and columns lie in boxes of one size");

 public:
  /// `warp` counts the consumer warps.
  __device__ Consumer(const Launch& launch, Shared<kShape>& shared, int warp)
      : launch_(launch), shared_(shared), warp_(warp), group_(warp / kGroupWarps / kShape.halves) {}

  __device__ __forceinline__ void take(const TilePlan<kShape>& plan) {
    const int first_token = plan.origins[group_] + warp_ % kGroupWarps * kWarpRows;
    Rows rows(launch_, plan.tile, plan.walk, first_token, plan.reaches[group_].sequence, first_element());
    const bool is_used = any_lane(plan.is_used_by(group_));
    if constexpr (kShape.row_stages > 1) row_stage_ = __shfl_sync(kFullMask, rows_.stage, 0);
    Kept kept;
    if (is_used) shared_.row_pipelines[group_].consumer_wait(rows_);
    if constexpr (kShape.kept > 0) keep_rows(kept);
    if (is_used && kShape.kept == 2) sm90::release(shared_.row_pipelines[group_], rows_);
#pragma unroll 1
    for (int left = __shfl_sync(kFullMask, plan.visits, 0); left > 0; --left) {
      shared_.column_pipeline.consumer_wait(columns_);
      // The shuffles tell the compiler what is the same in every lane, as a descriptor must be.
      stage_ = __shfl_sync(kFullMask, columns_.stage, 0);
      const Step& step = shared_.steps[columns_.stage];
      const unsigned flags =
          __shfl_sync(kFullMask, step.flags, 0) >> kFlagBits * group_ & (1U << kFlagBits) - 1;
      const auto release_rows = [&] {
        if (kShape.kept < 2 && left == 1 && is_used) sm90::release(shared_.row_pipelines[group_], rows_);
      };
      if (flags == 0) {
        release_rows();
      } else {
        add_step(step.block, flags, kept, rows, release_rows);
      }
      sm90::release(shared_.column_pipeline, columns_);
    }
    if (any_lane(first_token < plan.tile.tokens.end && first_token + kWarpRows > plan.tile.tokens.begin))
      rows.store();
  }

 private:
  [[nodiscard]] __device__ int first_element() const { return warp_ / kGroupWarps % kShape.halves * kWidth; }

  __device__ __forceinline__ void keep_rows(Kept& kept) const {
#pragma unroll
    for (int operand = 0; operand < kShape.kept; ++operand) {
#pragma unroll
      for (int step = 0; step < kShape.dim / 16; ++step) {
        const Fragment fragment = ldmatrix(sm90::address_in(shared_.rows[group_][rows_.stage][operand],
                                                            warp_ % kGroupWarps * kWarpRows + lane_id() % 16,
                                                            2 * step + lane_id() / 16));
#pragma unroll
        for (int part = 0; part < 4; ++part) kept[operand][4 * step + part] = fragment.part[part];
      }
      fence_operands(kept[operand]);
    }
    __syncwarp();
  }

  __device__ __forceinline__ void add_step(const Block& block, unsigned flags, const Kept& kept, Rows& rows,
                                           auto release_rows) {
    const StageStats stats = shared_.stats_of(stage_);
    Entries weights;
    Entries gradients;
    Packed packed[2];
    wgmma_fence();
    issue_product<0>(kept, weights);
    issue_product<1>(kept, gradients);
    constexpr bool kIsEarly = kOfKeys && kShape.early_values;
    if constexpr (kShape.is_general) {
      wgmma_wait<0>();
      fence_operands(weights);
      fence_operands(gradients);
      release_rows();
      rows.scores.weigh_and_differentiate(block, flags, stats, weights, gradients);
    } else {
      wgmma_wait<1>();
      fence_operands(weights);
      rows.scores.weigh(block, flags, stats, weights);
      if constexpr (kIsEarly) {
        convert(weights, packed[1]);
        issue_sum<1>(packed[1], rows);
      }
      fence_operands(weights);
      wgmma_wait<kIsEarly ? 1 : 0>();
      fence_operands(gradients);
      release_rows();
      rows.scores.differentiate(flags, stats, weights, gradients);
    }
    convert(gradients, packed[0]);
    if constexpr (kOfKeys && !kIsEarly) convert(weights, packed[1]);
    issue_sum<0>(packed[0], rows);
    if constexpr (kOfKeys && !kIsEarly) issue_sum<1>(packed[1], rows);
    wgmma_wait<0>();
#pragma unroll
    for (int operand = 0; operand < (kOfKeys ? 2 : 1); ++operand) {
      fence_operands(rows.sums[operand]);
      fence_operands(packed[operand]);
    }
  }

  [[nodiscard]] __device__ std::uint64_t columns_of(int operand, std::uint32_t next_columns) const {
    return advanced(matrix_descriptor(shared_address(shared_.columns), next_columns),
                    stage_ * sizeof(shared_.columns[0]) + operand * sizeof(shared_.columns[0][0]));
  }

  /// Rows times columns: the scores' product, or dP.
  template <int kOperand>
  __device__ __forceinline__ void issue_product(const Kept& kept, Entries& entries) const {
    const std::uint64_t rows = matrix_descriptor(shared_address(shared_.rows[group_][row_stage_][kOperand]));
    const std::uint64_t columns = columns_of(kOperand, 16);
    const auto multiply = [&]<bool kAdds>(int step) {
      const int offset = step / 4 * kBoxBytes + step % 4 * 32;
      if constexpr (kOperand < kShape.kept) {
        wgmma_rs_transposed<Element, kAdds>(entries, kept[kOperand] + 4 * step, advanced(columns, offset));
      } else {
        wgmma_ss<Element, kBlock, kAdds>(entries, advanced(rows, offset), advanced(columns, offset));
      }
    };
    multiply.template operator()<false>(0);
#pragma unroll
    for (int step = 1; step < kShape.dim / 16; ++step) multiply.template operator()<true>(step);
    wgmma_commit();
  }

  /// Adds dS times the first operand's columns, or P times the second's.
  template <int kOperand>
  __device__ __forceinline__ void issue_sum(Packed& factors, Rows& rows) const {
    constexpr int kStride = kWidth < 128 ? kWidth : 128;
    const std::uint64_t columns =
        advanced(columns_of(kOperand, kBoxBytes), first_element() / kBoxColumns * kBoxBytes);
    fence_operands(rows.sums[kOperand]);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kBlock / 16; ++step) {
#pragma unroll
      for (int element = 0; element < kWidth; element += kStride) {
        wgmma_rs<Element, kStride>(
            rows.sums[kOperand] + element / 2, factors + 4 * step,
            advanced(columns, element / kBoxColumns * kBoxBytes + step * 16 * kRowBytes));
      }
    }
    wgmma_commit();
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
  int row_stage_ = 0;
  int stage_ = 0;  ///< Of the columns.
  PipelineState<kShape.row_stages> rows_;
  PipelineState<kShape.column_stages> columns_;
};

}  // namespace headroom::attention::gpu::backward::hopper
