// FlashAttention-2 (Dao, 2023) on mma.sync. A thread block owns one tile, and each warp one or two slices of
// 16 of its rows. V arrives while K is multiplied, and the next K while V is. Every output has one owner and
// a fixed order of additions, so results repeat bit for bit.
#pragma once

#include "attention/forward/cuda/sm80/loader.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::attention::sm80 {

struct Shape {
  int dim;
  int value_dim;
  int warps;
  int slices;  ///< Of a warp. Two share each fragment of K and V that is read from shared memory.
  int block_keys;
  int blocks_per_sm;  ///< That the registers allow.
  bool is_general = false;
  /// Copies are started between the products, and not before them, where they would hold up a wide head's
  /// warps.
  bool spreads_copies = false;
  int kept_columns = 0;  ///< Of Q, in registers, to spare shared memory's bandwidth.

  [[nodiscard]] constexpr int rows() const { return warps * slices * kWarpRows; }
  [[nodiscard]] constexpr int threads() const { return warps * kWarpSize; }
};

template <class Element, Shape kShape>
class TileRun {
  static constexpr int kKeys = kShape.block_keys;
  static constexpr int kSlices = kShape.slices;
  using Rows = WarpRows<Element, kShape.value_dim, kShape.is_general>;
  using Bias = std::conditional_t<kShape.is_general, WarpBias<Element, kKeys>, NoBias>;
  using Queries = Fragment[kShape.kept_columns > 0 ? kShape.kept_columns / 16 : 1][kSlices];
  template <int kDim>
  using Loader = RowLoader<Element, kDim, kShape.threads()>;
  using Scores = float[kSlices][kKeys / 2];

  static constexpr int kKeysAt = offset_of<kShape.dim>(kShape.rows(), 0);
  static constexpr int kValuesAt = kKeysAt + offset_of<kShape.dim>(kKeys, 0);
  static constexpr int kBiasAt = kValuesAt + offset_of<kShape.value_dim>(kKeys, 0);

  static_assert(!kShape.is_general || kSlices == 1, "a bias needs the second slice's registers");
  static_assert(!kShape.is_general || !kShape.spreads_copies, "pages are copied all at once");

 public:
  static constexpr int kSharedBytes = kBiasAt + kShape.warps * Bias::kStagingBytes;

  __device__ __forceinline__ TileRun(const Launch& launch, const Tile& tile, std::uint32_t shared)
      : launch_(launch),
        tile_(tile),
        sequence_(tokens_of(launch.job.schedule, tile.sequence)),
        walk_(plan_walk(launch.tiling, kKeys, keys_of_rows(0, kShape.rows()), tile.part,
                        kShape.is_general ? launch.mask.list_of(launch.job, tile) : BlockList{})),
        shared_(shared),
        warp_(__shfl_sync(kFullMask, warp_id(), 0)) {}

  __device__ __forceinline__ void run() {
    Rows rows[kSlices];
    if (walk_.blocks > 0) walk(rows);
    if (any_lane(first_row(0) >> launch_.tiling.pack_shift >= tile_.tokens.size())) return;
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice)
      rows[slice].store(launch_, tile_, walk_, first_row(slice), keys_of());
  }

 private:
  [[nodiscard]] __device__ int first_row(int slice) const { return (warp_ * kSlices + slice) * kWarpRows; }

  [[nodiscard]] __device__ Span keys_of_rows(int begin, int end) const {
    const int shift = launch_.tiling.pack_shift;
    const Span tokens{tile_.tokens.begin + (begin >> shift), tile_.tokens.begin + ((end - 1) >> shift) + 1};
    return keys_of_tokens(sequence_, launch_.job.schedule.window, intersection(tokens, tile_.tokens));
  }

  [[nodiscard]] __device__ auto keys_of() const {
    return [this](int row) {
      const int token = tile_.tokens.begin + (row >> launch_.tiling.pack_shift);
      return token < tile_.tokens.end ? sequence_.keys_seen(launch_.job.schedule.window, token) : Span{};
    };
  }

  __device__ __forceinline__ void walk(Rows (&rows)[kSlices]) {
    const Job& job = launch_.job;
    KeyBlock block = walk_.block<kShape.is_general>(0, kKeys);
    load_queries();
    const char* const keys = first_of<kShape.dim>(job.k);
    const char* const values = first_of<kShape.value_dim>(job.v);
    load_block<kShape.dim>(job.k, keys, kKeysAt, block);
    load_block<kShape.value_dim>(job.v, values, kValuesAt, block);
    const Span own_blocks = walk_.blocks_of(keys_of_rows(first_row(0), first_row(kSlices)), kKeys);
    Span in_common = Rows::keys_in_common(first_row(0), keys_of());
    if constexpr (kSlices == 2)
      in_common = intersection(in_common, Rows::keys_in_common(first_row(1), keys_of()));
    Bias bias(launch_, tile_, first_row(0), shared_ + kBiasAt + warp_ * Bias::kStagingBytes);
    if (own_blocks.size() > 0) bias.prefetch(block);
    const float scale = job.scores.scale * kLog2E;
    Queries queries;
    if constexpr (kShape.kept_columns > 0) {
      await_copies();
#pragma unroll
      for (int i = 0; i < kShape.kept_columns / 16 * kSlices; ++i)
        queries[i / kSlices][i % kSlices] = read_queries(i % kSlices, i / kSlices * 2);
    }
#pragma unroll 1
    for (int index = 0; index < walk_.blocks; ++index) {
      const bool takes_part = any_lane(index >= own_blocks.begin && index < own_blocks.end);
      const KeyBlock next = walk_.block<kShape.is_general>(min(index + 1, walk_.blocks - 1), kKeys);
      await_copies();
      const auto load_values = [&](int step, int steps) {
        if (index > 0) load_block<kShape.value_dim>(job.v, values, kValuesAt, block, step, steps);
      };
      const auto load_keys = [&](int step, int steps) {
        if (index + 1 < walk_.blocks) load_block<kShape.dim>(job.k, keys, kKeysAt, next, step, steps);
      };
      Scores scores = {};
      if (!kShape.spreads_copies || !takes_part) load_values(0, 1);
      if (takes_part) {
        multiply_keys(queries, scores, load_values);
        bias.apply(block, scores[0]);
      }
      await_copies();
      if (!kShape.spreads_copies || !takes_part) load_keys(0, 1);
      if (takes_part) {
        if (index + 1 < walk_.blocks) bias.prefetch(next);
        if (any_lane(Rows::reaches_an_edge(block, kKeys, in_common))) {
#pragma unroll
          for (int slice = 0; slice < kSlices; ++slice)
            Rows::mask_edges(block, first_row(slice), keys_of(), scores[slice]);
        }
        raise_max(rows, scores, scale);
        drop_and_multiply(bias, block, rows, scores, scale, load_keys);
      }
      block = next;
    }
  }

  /// After this every copy has landed, and every warp is done with the buffer that it last read.
  __device__ static void await_copies() {
    cp_async_wait_all();
    __syncthreads();
  }

  __device__ __forceinline__ void load_queries() const {
    const Job& job = launch_.job;
    const int shift = launch_.tiling.pack_shift;
    // Each thread keeps to one head, since its rows are whole packs apart.
    const Row row = row_of_tile(launch_, tile_, Loader<kShape.dim>::first_row());
    const char* first = Loader<kShape.dim>::start_of(
        job.q, element_offset(job.q, locate(job.schedule.queries, tile_.sequence, row.token), row.head));
    Loader<kShape.dim>::template copy<kShape.rows()>(
        job.q, shared_, {0, row.exists ? tile_.tokens.size() << shift : 0},
        [&](int step, bool /*exists*/) { return first + bytes_to(job.q, step >> shift); });
  }

  __device__ static std::int64_t bytes_to(const Heads& view, int tokens) {
    return std::int64_t{tokens} * static_cast<int>(view.token_stride * sizeof(Element));
  }

  /// Where this thread's share would start in a block from key 0 on.
  template <int kDim>
  [[nodiscard]] __device__ const char* first_of(const Heads& view) const {
    const EntryToken at = locate(launch_.job.schedule.keys, tile_.sequence, Loader<kDim>::first_row());
    return Loader<kDim>::start_of(view, element_offset(view, at, tile_.key_head));
  }

  template <int kDim>
  __device__ __forceinline__ void load_block(const Heads& view, const char* first, int place, KeyBlock block,
                                             int part = 0, int parts = 1) const {
    if (part >= parts) return;
    constexpr int kPieces = Loader<kDim>::pieces_of(kKeys);
    const Job& job = launch_.job;
    const Span existing{walk_.keys.begin - block.begin, walk_.keys.end - block.begin};
    if (kShape.is_general && job.pages.pages != nullptr) {
      Loader<kDim>::template copy<kKeys>(view, shared_ + place, existing, [&](int step, bool exists) {
        const int key = exists ? block.begin + Loader<kDim>::first_row() + step : walk_.keys.begin;
        return Loader<kDim>::start_of(
            view,
            element_offset(view, locate(job.schedule.keys, tile_.sequence, key, job.pages), tile_.key_head));
      });
    } else {
      Loader<kDim>::template copy<kKeys>(
          view, shared_ + place, existing,
          [&](int step, bool /*exists*/) { return first + bytes_to(view, block.begin + step); },
          {ceil_div(kPieces * part, parts), ceil_div(kPieces * (part + 1), parts)});
    }
  }

  [[nodiscard]] __device__ __forceinline__ Fragment read_queries(int slice, int chunk) const {
    return ldmatrix(shared_ + offset_of<kShape.dim>(first_row(0) + lane_id() % 16, lane_id() / 16) +
                    offset_of<kShape.dim>(slice * kWarpRows, chunk));
  }

  __device__ __forceinline__ void multiply_keys(const Queries& queries, Scores& scores, auto load) const {
    const int lane = lane_id();
    const std::uint32_t keys =
        shared_ + kKeysAt + offset_of<kShape.dim>(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
    for (int chunk = 0; chunk < kShape.dim / kChunkElements; chunk += 2) {
      Fragment q[kSlices];
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice)
        q[slice] = chunk * kChunkElements < kShape.kept_columns ? queries[chunk / 2][slice]
                                                                : read_queries(slice, chunk);
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        const Fragment k = ldmatrix(keys + offset_of<kShape.dim>(key, chunk));
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          mma_m16n8k16<Element>(scores[slice] + key / 2, q[slice], k.part[0], k.part[1]);
          mma_m16n8k16<Element>(scores[slice] + key / 2 + 4, q[slice], k.part[2], k.part[3]);
        }
        if constexpr (kShape.spreads_copies)
          load(chunk / 2 * (kKeys / 16) + key / 16, kShape.dim / 16 * (kKeys / 16) / 2);
      }
    }
  }

  __device__ __forceinline__ static void raise_max(Rows (&rows)[kSlices], const Scores& scores, float scale) {
    RowPair row_max[kSlices];
    bool rises = false;
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      row_max[slice] = rows[slice].softmax.max_of(scores[slice], scale);
      rises |= rows[slice].softmax.is_below(row_max[slice]);
    }
    if (!any_lane(rises)) return;
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice)
      scale_rows(rows[slice].out, rows[slice].softmax.raise_to(row_max[slice]));
  }

  /// It branches once, so that the exponentials and the products stay interleaved.
  __device__ __forceinline__ void drop_and_multiply(const Bias& bias, KeyBlock block, Rows (&rows)[kSlices],
                                                    Scores& scores, float scale, auto load) const {
    if constexpr (kShape.is_general) {
      if (bias.drops()) {
        return multiply_values(rows, scores, scale, load, [&](int key, float* weights) {
          bias.template drop<8>(block.begin + key, weights);
        });
      }
    }
    multiply_values(rows, scores, scale, load, [](int /*key*/, float* /*weights*/) {});
  }

  /// The exponentials of 16 keys run beside the products of the 16 before.
  __device__ __forceinline__ void multiply_values(Rows (&rows)[kSlices], Scores& scores, float scale,
                                                  auto load, auto drop) const {
    const std::uint32_t values =
        shared_ + kValuesAt + offset_of<kShape.value_dim>(lane_id() % 16, lane_id() / 16);
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      Fragment p[kSlices];
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        rows[slice].softmax.template exponentiate<8>(scores[slice] + key / 2, scale);
        drop(key, scores[slice] + key / 2);
        p[slice] = pack_weights<Element>(scores[slice] + key / 2);
      }
#pragma unroll
      for (int chunk = 0; chunk < kShape.value_dim / kChunkElements; chunk += 2) {
        const Fragment v = ldmatrix_trans(values + offset_of<kShape.value_dim>(key, chunk));
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          mma_m16n8k16<Element>(rows[slice].out + 4 * chunk, p[slice], v.part[0], v.part[1]);
          mma_m16n8k16<Element>(rows[slice].out + 4 * chunk + 4, p[slice], v.part[2], v.part[3]);
        }
        if constexpr (kShape.spreads_copies)
          load(key / 16 * (kShape.value_dim / 16) + chunk / 2, kShape.value_dim / 16 * (kKeys / 16) / 2);
      }
    }
  }

  const Launch& launch_;
  const Tile& tile_;
  SequenceTokens sequence_;
  KeyWalk walk_;
  std::uint32_t shared_;
  int warp_;
};

template <class Element, class Instance>
__global__ void __launch_bounds__(Instance::kShape.threads(), Instance::kShape.blocks_per_sm)
    attend_tile(const __grid_constant__ Launch launch) {
  extern __shared__ uint4 shared[];
  const Tile tile = find_tile(launch.job.schedule, launch.tiling, static_cast<int>(blockIdx.x));
  if (tile.tokens.size() > 0) TileRun<Element, Instance::kShape>(launch, tile, shared_address(shared)).run();
}

inline void start(const Variant& variant, const Launch& launch, const GpuQueue& queue) {
  void* arguments[] = {const_cast<Launch*>(&launch)};
  cuda::check(cudaLaunchKernel(variant.kernel, launch.tiling.work_items(), variant.threads, arguments,
                               variant.shared_bytes, cuda::stream_of(queue)),
              "attention");
}

template <class Element, class Instance>
Variant variant_of(const GpuInfo& gpu) {
  constexpr Shape kShape = Instance::kShape;
  constexpr int kBytes = TileRun<Element, kShape>::kSharedBytes;
  const int resident =
      clamped(static_cast<int>(gpu.shared_bytes_per_block / kBytes), 1, kShape.blocks_per_sm);
  return {.method = "mma.sync",
          .kernel = reinterpret_cast<const void*>(attend_tile<Element, Instance>),
          .threads = kShape.threads(),
          .shared_bytes = kBytes,
          .shape = {.rows = kShape.rows(),
                    .block_keys = kShape.block_keys,
                    .largest_pack = 16,
                    .blocks_per_sm = resident},
          .start = start};
}

}  // namespace headroom::attention::sm80
