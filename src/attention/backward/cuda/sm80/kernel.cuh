// Either side of the backward pass on mma.sync. A thread block owns one tile, and each warp one or two slices
// of 16 of its rows. Every gradient has one owner and a fixed order of additions, so results repeat bit for
// bit.
#pragma once

#include <utility>

#include "attention/backward/cuda/sm80/operands.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::gpu::backward::portable {

struct Shape {
  Side side;
  int dim;
  int warps;
  int slices;  ///< Of a warp. Two share each fragment of the columns that is read from shared memory.
  int halves;  ///< The warps that share their rows, and split the elements of their gradients.
  int block;   ///< The columns of a step.
  int stages;
  int blocks_per_sm;  ///< That the registers allow.
  bool is_general = false;
  int kept = 0;  ///< The operands whose rows stay in registers, to spare shared memory's bandwidth.

  [[nodiscard]] constexpr int rows() const { return warps / halves * slices * kWarpRows; }
  [[nodiscard]] constexpr int threads() const { return warps * kWarpSize; }
};

template <class Element, Shape kShape>
class TileRun {
  static constexpr Side kSide = kShape.side;
  static constexpr bool kOfKeys = kSide == Side::kKeys;
  static constexpr int kDim = kShape.dim;
  static constexpr int kBlock = kShape.block;
  static constexpr int kSlices = kShape.slices;
  static constexpr int kWidth = kDim / kShape.halves;
  static constexpr int kRowBytes = offset_of<kDim>(kShape.rows(), 0);
  static constexpr int kBlockBytes = offset_of<kDim>(kBlock, 0);
  using Rows = WarpGradients<Element, kSide, kDim, kWidth, kBlock, kShape.is_general>;
  using Loader = TokenLoader<Element, kDim, kShape.threads()>;
  using Entries = float[kSlices][kBlock / 2];
  using Kept = Fragment[kShape.kept > 0 ? kShape.kept : 1][kSlices][kDim / 16];
  /// They lie in the padding of the first operand's columns.
  using Stats = ColumnStats<offset_of<kDim>(2, 0), offset_of<kDim>(1, 0)>;

 public:
  static constexpr int kSharedBytes = 2 * (kRowBytes + kShape.stages * kBlockBytes);

  __device__ __forceinline__ TileRun(const Launch& launch, const Tile& tile, std::byte* memory)
      : launch_(launch),
        tile_(tile),
        origin_(origin_of<kSide>(launch.plan, tile)),
        walk_(plan_walk<kSide>(launch.plan, tile, launch.job.group,
                               reach_of(launch.plan, tile, tile.tokens).any, kBlock)),
        memory_(memory),
        warp_(__shfl_sync(kFullMask, warp_id(), 0)) {}

  __device__ __forceinline__ void run() {
    const int first_step = next_step(walk_.steps.begin);
    if (first_step < walk_.steps.end) {
      for (int operand = 0; operand < 2; ++operand) {
        Loader::template copy<kShape.rows()>(
            launch_.rows<kSide>(operand), locate(launch_.plan.schedule.queries, tile_.sequence, origin_),
            kOfKeys ? tile_.key_head : walk_.first_head, tile_.tokens, shared(operand * kRowBytes));
        load_columns(block_of(first_step), 0, operand);
      }
    }
    const int first_token = origin_ + first_row();
    const Reach reach = reach_of(launch_.plan, tile_, {first_token, first_token + kSlices * kWarpRows});
    const auto slice_at = [&](int slice) {
      return Rows(launch_, tile_, walk_, first_token + slice * kWarpRows, reach.sequence, first_element());
    };
    [&]<int... kSlice>(std::integer_sequence<int, kSlice...>) {
      Rows rows[] = {slice_at(kSlice)...};
      if (first_step < walk_.steps.end) walk(first_step, reach, rows);
      if (any_lane(first_token < tile_.tokens.end && first_token + kSlices * kWarpRows > tile_.tokens.begin))
        (rows[kSlice].store(), ...);
    }(std::make_integer_sequence<int, kSlices>{});
  }

 private:
  [[nodiscard]] __device__ int first_row() const { return warp_ / kShape.halves * kSlices * kWarpRows; }
  [[nodiscard]] __device__ int first_element() const { return warp_ % kShape.halves * kWidth; }
  [[nodiscard]] __device__ std::uint32_t shared(int offset) const { return shared_address(memory_) + offset; }
  __device__ static int columns_at(int stage, int operand) {
    return 2 * kRowBytes + (2 * stage + operand) * kBlockBytes;
  }
  [[nodiscard]] __device__ Stats stats_of(int stage) const {
    return {memory_ + columns_at(stage, 0) + kDim * sizeof(Element)};
  }

  [[nodiscard]] __device__ Block block_of(int step) const {
    return walk_.block<kSide>(step, kBlock, kShape.is_general && launch_.plan.tiling.aligns_blocks);
  }

  /// The first from this one on that the mask tensor does not hide from the whole tile. Each lane asks about
  /// one.
  [[nodiscard]] __device__ __forceinline__ int next_step(int step) const {
    const bool may_skip = kShape.is_general && launch_.mask.entries != nullptr;
#pragma unroll 1
    for (; may_skip && step < walk_.steps.end; step += kWarpSize) {
      unsigned flags = 0;
#pragma unroll 1
      for (int row = origin_; row < origin_ + kShape.rows() && step + lane_id() < walk_.steps.end;
           row += kCellTokens) {
        if (row < tile_.tokens.end && row + kCellTokens > tile_.tokens.begin)
          flags |= mask_flags<kSide>(launch_, tile_.sequence, max(row, tile_.tokens.begin),
                                     block_of(step + lane_id()));
      }
      if (const unsigned visited = __ballot_sync(kFullMask, flags != 0); visited != 0)
        return step + __ffs(static_cast<int>(visited)) - 1;
    }
    return step;
  }

  __device__ __forceinline__ void load_columns(const Block& block, int stage, int operand) const {
    Loader::template copy<kBlock>(
        launch_.columns<kSide>(operand), locate(launch_.plan.schedule.keys, tile_.sequence, block.origin),
        kOfKeys ? block.head : tile_.key_head, block.columns, shared(columns_at(stage, operand)));
    if (!kOfKeys || operand != 0) return;
    constexpr int kWords = (kShape.is_general ? 4 : 2) * kBlock;
#pragma unroll
    for (int first = 0; first < kWords; first += kShape.threads()) {
      if (const int word = first + static_cast<int>(threadIdx.x); word < kWords)
        stats_of(stage).copy(launch_, tile_.sequence, block, word / kBlock, word % kBlock);
    }
  }

  /// With one stage, each operand's next block arrives while the other is multiplied.
  __device__ __forceinline__ void walk(int step, const Reach& reach, Rows (&rows)[kSlices]) {
    constexpr bool kIsDoubled = kShape.stages == 2;
    Kept kept;
    if constexpr (kShape.kept > 0) {
      await_copies();
#pragma unroll
      for (int i = 0; i < kShape.kept * kSlices * kDim / 16; ++i)
        kept[i % kShape.kept][i / kShape.kept % kSlices][i / kShape.kept / kSlices] =
            read_slice(i % kShape.kept, i / kShape.kept % kSlices, i / kShape.kept / kSlices);
    }
    Block block = block_of(step);
#pragma unroll 1
    for (int turn = 0; step < walk_.steps.end; ++turn) {
      const int stage = kIsDoubled ? turn % 2 : 0;
      const unsigned flags = __shfl_sync(
          kFullMask,
          step_flags<kSide, kShape.is_general>(launch_, tile_, origin_ + first_row(), reach, block, kBlock),
          0);
      step = next_step(step + 1);
      const Block next = block_of(step);
      const auto load_next = [&](int operand) {
        if (step < walk_.steps.end) load_columns(next, kIsDoubled ? 1 - stage : 0, operand);
      };
      Entries weights = {};
      Entries gradients = {};
      await_copies();
      if constexpr (kIsDoubled) {
        load_next(0);
        load_next(1);
        if (flags != 0) {
          multiply<0>(kept, stage, weights);
          multiply<1>(kept, stage, gradients);
          differentiate(block, flags, stage, rows, weights, gradients);
          add<0>(gradients, stage, rows);
        }
      } else {
        if (turn > 0) load_columns(block, 0, 0);
        if (flags != 0) multiply<1>(kept, 0, gradients);
        await_copies();
        if (!kOfKeys) load_next(1);
        if (flags != 0) {
          multiply<0>(kept, 0, weights);
          differentiate(block, flags, 0, rows, weights, gradients);
        }
        if constexpr (kOfKeys) {
          __syncthreads();
          load_next(1);
        }
        if (flags != 0) add<0>(gradients, 0, rows);
      }
      block = next;
    }
  }

  [[nodiscard]] __device__ __forceinline__ Fragment read_slice(int operand, int slice, int step) const {
    return read_rows<kDim>(
        shared(operand * kRowBytes) + offset_of<kDim>(first_row(), 0) + offset_of<kDim>(slice * kWarpRows, 0),
        step);
  }

  template <int kOperand>
  __device__ __forceinline__ void multiply(const Kept& kept, int stage, Entries& entries) const {
    const auto rows_at = [&](int slice, int step) {
      if constexpr (kOperand < kShape.kept) {
        return kept[kOperand][slice][step];
      } else {
        return read_slice(kOperand, slice, step);
      }
    };
    multiply_columns<Element, kDim>(rows_at, shared(columns_at(stage, kOperand)), entries);
  }

  /// It adds to dV too.
  __device__ __forceinline__ void differentiate(const Block& block, unsigned flags, int stage,
                                                Rows (&rows)[kSlices], Entries& weights,
                                                Entries& gradients) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      auto& scores = rows[slice].scores;
      if constexpr (kShape.is_general) {
        scores.weigh_and_differentiate(block, flags, stats_of(stage), weights[slice], gradients[slice]);
      } else if ((flags & kHasEdge) != 0) {
        scores.weigh(block, kHasEdge, stats_of(stage), weights[slice]);
        scores.differentiate(kHasEdge, stats_of(stage), weights[slice], gradients[slice]);
      } else {
        scores.weigh(block, kVisits, stats_of(stage), weights[slice]);
        scores.differentiate(kVisits, stats_of(stage), weights[slice], gradients[slice]);
      }
    }
    if constexpr (kOfKeys) add<1>(weights, stage, rows);
  }

  template <int kOperand>
  __device__ __forceinline__ void add(const Entries& factors, int stage, Rows (&rows)[kSlices]) const {
    add_columns<Element, kDim, kWidth>(
        factors, shared(columns_at(stage, kOperand)) + first_element() * sizeof(Element),
        [&](int slice) { return rows[slice].sums[kOperand]; });
  }

  const Launch& launch_;
  const Tile& tile_;
  int origin_;
  Walk walk_;
  std::byte* memory_;
  int warp_;
};

template <class Element, class Instance>
__global__ void __launch_bounds__(Instance::kShape.threads(), Instance::kShape.blocks_per_sm)
    differentiate_tile(const __grid_constant__ Launch launch) {
  extern __shared__ uint4 shared[];
  const Tile tile = find_rows<Instance::kShape.side>(launch.plan, static_cast<int>(blockIdx.x));
  if (tile.tokens.size() > 0)
    TileRun<Element, Instance::kShape>(launch, tile, reinterpret_cast<std::byte*>(shared)).run();
}

inline void start(const Variant& variant, const Launch& launch, const GpuQueue& queue) {
  void* arguments[] = {const_cast<Launch*>(&launch)};
  cuda::check(cudaLaunchKernel(variant.kernel, launch.plan.tiling.work_items(), variant.threads, arguments,
                               variant.shared_bytes, cuda::stream_of(queue)),
              "the gradients of attention");
}

template <class Element, class Instance>
Variant variant_of(const GpuInfo& gpu) {
  constexpr Shape kShape = Instance::kShape;
  constexpr int kBytes = TileRun<Element, kShape>::kSharedBytes;
  return {.method = "mma.sync",
          .kernel = reinterpret_cast<const void*>(differentiate_tile<Element, Instance>),
          .threads = kShape.threads(),
          .shared_bytes = kBytes,
          .rows = kShape.rows(),
          .block_columns = kShape.block,
          .blocks_per_sm =
              clamped(static_cast<int>(gpu.shared_bytes_per_block / kBytes), 1, kShape.blocks_per_sm),
          .start = start};
}

}  // namespace headroom::attention::gpu::backward::portable
