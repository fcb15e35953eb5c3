// How the operands of the mma.sync backward kernels reach shared memory, and their products from there.
#pragma once

#include "attention/backward/cuda/rows.cuh"
#include "attention/forward/cuda/sm80/loader.cuh"

namespace headroom::attention::gpu::backward::portable {

using sm80::offset_of;

/// Where a thread's share of one head's rows starts, and how it copies them.
template <class Element, int kDim, int kThreads>
struct TokenLoader {
  using Loader = sm80::RowLoader<Element, kDim, kThreads>;

  /// Where the thread's share would start in a block from token 0 on.
  __device__ static const char* first_of(const Heads& view, int entry, int head) {
    return Loader::start_of(view, element_offset(view, {entry, Loader::first_row()}, head));
  }

  /// Starts the copy of `kRows` tokens from `origin` on. Those outside `existing` become zeros.
  template <int kRows>
  __device__ __forceinline__ static void copy(const Heads& view, const char* first, int origin, Span existing,
                                              std::uint32_t shared) {
    const auto stride = static_cast<int>(view.token_stride * sizeof(Element));
    const auto source_of = [&](int step, bool /*exists*/) {
      return first + std::int64_t{origin + step} * stride;
    };
    if (existing.size() == kRows && static_cast<int>(view.dim) == kDim)
      return Loader::template copy_whole<kRows>(shared, source_of);
    Loader::template copy<kRows>(view, shared, {existing.begin - origin, existing.end - origin}, source_of);
  }

  template <int kRows>
  __device__ __forceinline__ static void copy(const Heads& view, EntryToken at, int head, Span existing,
                                              std::uint32_t shared) {
    copy<kRows>(view, first_of(view, at.entry, head), at.token, existing, shared);
  }
};

/// Slices of 16 rows times columns.
template <class Element, int kDim, int kSlices, int kCount>
__device__ __forceinline__ void multiply_columns(std::uint32_t first_row, std::uint32_t columns,
                                                 float (&entries)[kSlices][kCount]) {
  const int lane = lane_id();
  first_row += offset_of<kDim>(lane % 16, lane / 16);
  columns += offset_of<kDim>(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
  for (int step = 0; step < kDim / 16; ++step) {
    Fragment rows[kSlices];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice)
      rows[slice] = ldmatrix(first_row + offset_of<kDim>(slice * kWarpRows, 2 * step));
#pragma unroll
    for (int column = 0; column < 2 * kCount; column += 16) {
      const Fragment b = ldmatrix(columns + offset_of<kDim>(column, 2 * step));
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        mma_m16n8k16<Element>(entries[slice] + column / 2, rows[slice], b.part[0], b.part[1]);
        mma_m16n8k16<Element>(entries[slice] + column / 2 + 4, rows[slice], b.part[2], b.part[3]);
      }
    }
  }
}

/// Adds the factors times `kWidth` elements of the columns to `sums_of(slice)`.
template <class Element, int kDim, int kWidth, int kSlices, int kCount>
__device__ __forceinline__ void add_columns(const float (&factors)[kSlices][kCount], std::uint32_t columns,
                                            auto sums_of) {
  columns += offset_of<kDim>(lane_id() % 16, lane_id() / 16);
#pragma unroll
  for (int column = 0; column < 2 * kCount; column += 16) {
    Fragment a[kSlices];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice)
      a[slice] = pack_weights<Element>(factors[slice] + column / 2);
#pragma unroll
    for (int chunk = 0; chunk < kWidth / kChunkElements; chunk += 2) {
      const Fragment b = ldmatrix_trans(columns + offset_of<kDim>(column, chunk));
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        mma_m16n8k16<Element>(sums_of(slice) + 4 * chunk, a[slice], b.part[0], b.part[1]);
        mma_m16n8k16<Element>(sums_of(slice) + 4 * chunk + 4, a[slice], b.part[2], b.part[3]);
      }
    }
  }
}

/// After this every copy has landed, and every warp is done with the buffer that it last read.
__device__ inline void await_copies() {
  cp_async_wait_all();
  __syncthreads();
}

}  // namespace headroom::attention::gpu::backward::portable
