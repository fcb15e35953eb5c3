// Either side of the backward pass on mma.sync. A thread block owns one tile, and each warp one or two slices
// of 16 of its rows. Every gradient has one owner and a fixed order of additions, so results repeat bit for
// bit.
#pragma once

#include <utility>

#include "attention/backward/cuda/sm80/operands.cuh"
#include "device/named_barrier.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::gpu::backward::portable {

struct Shape {
  Side side;
  int dim;
  int warps;
  int slices;  ///< Of a warp. Two share each fragment of the columns that is read from shared memory.
  /// The warps that share their rows. In a plain kernel one sums dV and the other dK, and in a general one
  /// each sums half the elements of both.
  int halves;
  int block;  ///< The columns of a step.
  int stages;
  int blocks_per_sm;  ///< That the registers allow.
  bool is_general = false;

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
  static constexpr bool kIsPaired = kShape.halves == 2 && !kShape.is_general;
  static constexpr int kWidth = kIsPaired ? kDim : kDim / kShape.halves;
  static constexpr int kRowWarps = kShape.warps / kShape.halves;
  static constexpr int kRowBytes = offset_of<kDim>(kShape.rows(), 0);
  static constexpr int kBlockBytes = offset_of<kDim>(kBlock, 0);
  using Rows =
      WarpGradients<Element, kSide, kWidth, kOfKeys && !kIsPaired ? 2 : 1, kBlock, kShape.is_general>;
  using Loader = TokenLoader<Element, kDim, kShape.threads()>;
  /// Of a pair, the warp of dK loads the columns, while it waits for the weights.
  static constexpr int kLoadingThreads = kShape.threads() / (kIsPaired ? 2 : 1);
  using ColumnLoader = TokenLoader<Element, kDim, kLoadingThreads>;
  using OfQueries = typename decltype(Rows::scores)::OfQueries;
  using Entries = float[kSlices][kBlock / 2];
  /// They lie in the padding of the first operand's columns.
  using Stats = ColumnStats<offset_of<kDim>(2, 0), offset_of<kDim>(1, 0)>;

  static constexpr int kWeightsAt = 2 * (kRowBytes + kShape.stages * kBlockBytes);

 public:
  static constexpr int kSharedBytes = kWeightsAt + (kIsPaired ? kShape.rows() * kBlock * sizeof(Element) : 0);

  __device__ __forceinline__ TileRun(const Launch& launch, const Tile& tile, std::byte* memory)
      : launch_(launch),
        tile_(tile),
        origin_(origin_of<kSide>(launch.plan, tile)),
        walk_(plan_walk<kSide>(launch.plan, tile, launch.job.group,
                               reach_of(launch.plan, tile, tile.tokens).any, kBlock)),
        memory_(memory),
        warp_(__shfl_sync(kFullMask, warp_id(), 0)) {
#pragma unroll
    for (int operand = 0; operand < 2; ++operand) {
      first_columns_[operand] = ColumnLoader::first_of(
          launch.columns<kSide>(operand), locate(launch.plan.schedule.keys, tile.sequence, 0).entry,
          kOfKeys ? 0 : tile.key_head);
    }
  }

  __device__ __forceinline__ void run() {
    const int first_step = next_step(walk_.steps.begin);
    if (first_step < walk_.steps.end) {
#pragma unroll
      for (int operand = 0; operand < 2; ++operand) {
        Loader::template copy<kShape.rows()>(
            launch_.rows<kSide>(operand), locate(launch_.plan.schedule.queries, tile_.sequence, origin_),
            kOfKeys ? tile_.key_head : walk_.first_head, tile_.tokens, shared(operand * kRowBytes));
        if (share().first_gradient == 0) load_columns(block_of(first_step), 0, operand);
      }
    }
    const int first_token = origin_ + first_row();
    const Reach reach = reach_of(launch_.plan, tile_, {first_token, first_token + kSlices * kWarpRows});
    [&]<int... kSlice>(std::integer_sequence<int, kSlice...>) {
      Rows rows[] = {Rows(launch_, tile_, walk_, first_token + kSlice * kWarpRows, reach, share())...};
      if constexpr (!kOfKeys) (rows[kSlice].set_deltas(rows[kSlice].multiply_outputs()), ...);
      if (first_step < walk_.steps.end) walk(first_step, reach, rows);
      bool may_be_spoilt = (rows[kSlice].scores.may_be_spoilt() || ...);
      // Each warp of a pair has probed only one operand.
      if constexpr (kIsPaired) may_be_spoilt = __syncthreads_or(static_cast<int>(may_be_spoilt)) != 0;
      if (any_lane(first_token < tile_.tokens.end && first_token + kSlices * kWarpRows > tile_.tokens.begin))
        (rows[kSlice].store(may_be_spoilt, [](const auto&... arguments) { write_rows(arguments...); }), ...);
    }(std::make_integer_sequence<int, kSlices>{});
  }

 private:
  [[nodiscard]] __device__ int first_row() const { return warp_ % kRowWarps * kSlices * kWarpRows; }

  [[nodiscard]] __device__ Share share() const {
    const int half = kShape.halves == 1 ? 0 : warp_ / kRowWarps;
    return kIsPaired ? Share{.first_gradient = half} : Share{.first_element = half * kWidth};
  }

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
    const Heads& view = launch_.columns<kSide>(operand);
    const char* first =
        first_columns_[operand] + (kOfKeys ? block.head * view.head_stride * sizeof(Element) : 0);
    ColumnLoader::template copy<kBlock>(view, first, block.origin, block.columns,
                                        shared(columns_at(stage, operand)));
    if constexpr (kOfKeys) {
      // A plain kernel needs delta with dP, and the lse with the scores.
      constexpr int kWords = kShape.is_general ? 4 * kBlock : kBlock;
#pragma unroll
      for (int base = 0; base < kWords && (operand == 0 || !kShape.is_general); base += kLoadingThreads) {
        if (const int word = base + static_cast<int>(threadIdx.x); word < kWords)
          stats_of(stage).copy(launch_, tile_.sequence, block, operand + word / kBlock, word % kBlock);
      }
    }
  }

  __device__ __forceinline__ void walk(int step, const Reach& reach, Rows (&rows)[kSlices]) {
    Block block = block_of(step);
#pragma unroll 1
    for (int turn = 0; step < walk_.steps.end; ++turn) {
      const int stage = turn % kShape.stages;
      const unsigned flags = __shfl_sync(
          kFullMask,
          step_flags<kSide, kShape.is_general>(launch_, tile_, origin_ + first_row(), reach, block, kBlock),
          0);
      step = next_step(step + 1);
      const Block next = block_of(step);
      const auto load_next = [&](int operand) {
        if (step < walk_.steps.end) load_columns(next, kShape.stages - 1 - stage, operand);
      };
      Entries gradients;
      await_copies();
      if constexpr (kIsPaired) {
        step_in_pairs(block, flags, stage, rows, load_next);
      } else if constexpr (kShape.stages == 2) {
        load_next(0);
        load_next(1);
        if (flags != 0) {
          multiply_values(stage, rows, gradients);
          differentiate(block, flags, stage, rows, gradients);
          add<0>(gradients, stage, 0, rows);
        }
      } else {
        // Each operand's next block arrives while the other is multiplied.
        if (turn > 0) load_columns(block, 0, 0);
        if (flags != 0) multiply_values(0, rows, gradients);
        await_copies();
        if (!kOfKeys) load_next(1);
        if (flags != 0) differentiate(block, flags, 0, rows, gradients);
        if constexpr (kOfKeys) {
          __syncthreads();
          load_next(1);
        }
        if (flags != 0) add<0>(gradients, 0, 0, rows);
      }
      block = next;
    }
  }

  __device__ __forceinline__ void multiply(int stage, int operand, Entries& entries) const {
    multiply_columns<Element, kDim>(shared(operand * kRowBytes) + offset_of<kDim>(first_row(), 0),
                                    shared(columns_at(stage, operand)), entries);
  }

  template <int kSums>
  __device__ __forceinline__ void add(const Entries& factors, int stage, int operand,
                                      Rows (&rows)[kSlices]) const {
    add_columns<Element, kDim, kWidth>(
        factors, shared(columns_at(stage, operand)) + share().first_element * sizeof(Element),
        [&](int slice) { return rows[slice].sums[kSums]; });
  }

  /// dP, and in a plain kernel less delta.
  __device__ __forceinline__ void multiply_values(int stage, const Rows (&rows)[kSlices],
                                                  Entries& gradients) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const auto& scores = rows[slice].scores;
      scores.start_from(kShape.is_general ? OfQueries{} : scores.read(stats_of(stage), &QueryStats::delta),
                        gradients[slice]);
    }
    multiply(stage, 1, gradients);
  }

  template <bool kEdge>
  __device__ __forceinline__ void weigh(const Block& block, int stage, auto& scores,
                                        float (&weights)[kBlock / 2]) const {
    scores.template subtract_lse<kEdge>(scores.read(stats_of(stage), &QueryStats::lse), weights);
    scores.template exponentiate<kEdge>(kEdge ? scores.inside_windows(block) : 0, weights);
  }

  /// It adds to dV too.
  __device__ __forceinline__ void differentiate(const Block& block, unsigned flags, int stage,
                                                Rows (&rows)[kSlices], Entries& gradients) const {
    Entries weights = {};
    multiply(stage, 0, weights);
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      auto& scores = rows[slice].scores;
      if constexpr (kShape.is_general) {
        scores.weigh_and_differentiate(block, flags, stats_of(stage), weights[slice], gradients[slice]);
      } else {
        with_edge(flags, [&]<bool kEdge>(std::bool_constant<kEdge>) {
          weigh<kEdge>(block, stage, scores, weights[slice]);
          scores.template differentiate<kEdge>(weights[slice], gradients[slice]);
        });
      }
    }
    if constexpr (kOfKeys) add<1>(weights, stage, 1, rows);
  }

  /// One warp takes the scores, the weights and dV, and passes the weights on. The other takes dP, dS and dK.
  /// With the sums of one gradient, each has room for twice the rows, which halves the reads of the columns.
  __device__ __forceinline__ void step_in_pairs(const Block& block, unsigned flags, int stage,
                                                Rows (&rows)[kSlices], auto load_next) const {
    constexpr int kFragments = kBlock / 16;
    const int pair = warp_ % kRowWarps;
    auto* passed =
        reinterpret_cast<uint4*>(memory_ + kWeightsAt) + pair * kSlices * kFragments * kWarpSize + lane_id();
    // One __syncthreads between the halves would join the two paths, whose registers then spill.
    const auto meet = [] { named_barrier_sync(1, kShape.threads()); };
    if (share().first_gradient == 1) {
      if (flags == 0) return meet();
      Entries weights = {};
      multiply(stage, 0, weights);
      with_edge(flags, [&]<bool kEdge>(std::bool_constant<kEdge>) {
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice)
          weigh<kEdge>(block, stage, rows[slice].scores, weights[slice]);
      });
#pragma unroll
      for (int i = 0; i < kSlices * kFragments; ++i) {
        const Fragment pairs = pack_weights<Element>(weights[i / kFragments] + i % kFragments * 8);
        passed[i * kWarpSize] = {pairs.part[0], pairs.part[1], pairs.part[2], pairs.part[3]};
      }
      meet();
      return add<0>(weights, stage, 1, rows);
    }
    load_next(0);
    load_next(1);
    if (flags == 0) return meet();
    Entries gradients;
    multiply_values(stage, rows, gradients);
#pragma unroll
    for (int slice = 0; slice < kSlices && (flags & kHasEdge) != 0; ++slice)
      rows[slice].scores.probe(gradients[slice]);
    meet();
#pragma unroll
    for (int i = 0; i < kSlices * kFragments; ++i) {
      const uint4 words = passed[i % kSlices * kFragments * kWarpSize + i / kSlices * kWarpSize];
      float* own = gradients[i % kSlices] + i / kSlices * 8;
      for (const unsigned word : {words.x, words.y, words.z, words.w}) {
        *own++ *= unpack<Element>(word).x;
        *own++ *= unpack<Element>(word).y;
      }
    }
    add<0>(gradients, stage, 0, rows);
  }

  const Launch& launch_;
  const Tile& tile_;
  int origin_;
  Walk walk_;
  std::byte* memory_;
  int warp_;
  const char* first_columns_[2];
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
