// How the mma.sync kernel's operands reach shared memory, where they lie a row after another.
#pragma once

#include <cstdint>

#include "attention/forward/cuda/rows.cuh"

namespace headroom::attention::sm80 {

using namespace gpu;

/// One chunk of padding spreads the eight rows of an ldmatrix over all banks.
template <int kDim>
__host__ __device__ constexpr std::uint32_t offset_of(int row, int chunk) {
  return (row * (kDim / kChunkElements + 1) + chunk) * kChunkBytes;
}

/// One thread's share in copying rows of a head. Missing rows, and columns past the head, become zeros, so that
/// nothing outside the sequence, a NaN least of all, reaches a product.
template <class Element, int kDim, int kThreads>
class RowLoader {
  static constexpr int kRowChunks = kDim / kChunkElements;
  static constexpr int kRowThreads = kRowChunks % 8 == 0 ? 8 : 4;
  static constexpr int kRowsAtOnce = kThreads / kRowThreads;

 public:
  /// `offset_in(row)` is where a row starts in the tensor, or negative if it is missing.
  template <int kRows>
  __device__ __forceinline__ static void copy_any(const Heads& view, std::uint32_t shared, auto offset_in) {
    static_assert(kRows % kRowsAtOnce == 0);
#pragma unroll 1
    for (int row = first_row(); row < kRows; row += kRowsAtOnce) {
      const std::int64_t offset = offset_in(row);
      copy_row(view, shared + offset_of<kDim>(row, first_chunk()), start_of(view, offset < 0 ? 0 : offset), offset >= 0);
    }
  }

  /// For rows that all exist, and are consecutive tokens from `offset` on.
  template <int kRows>
  __device__ __forceinline__ static void copy_whole(const Heads& view, std::uint32_t shared, std::int64_t offset) {
    const Element* source = start_of(view, offset + first_row() * view.token_stride);
    shared += offset_of<kDim>(first_row(), first_chunk());
#pragma unroll
    for (int row = 0; row < kRows; row += kRowsAtOnce, source += kRowsAtOnce * view.token_stride)
      copy_row(view, shared + offset_of<kDim>(row, 0), source, true);
  }

 private:
  __device__ static int first_row() { return static_cast<int>(threadIdx.x / kRowThreads); }
  __device__ static int first_chunk() { return static_cast<int>(threadIdx.x % kRowThreads); }

  __device__ static const Element* start_of(const Heads& view, std::int64_t offset) {
    return static_cast<const Element*>(view.data) + offset + first_chunk() * kChunkElements;
  }

  __device__ __forceinline__ static void copy_row(const Heads& view, std::uint32_t shared, const Element* source,
                                                  bool exists) {
    const int room = static_cast<int>(view.dim) - first_chunk() * kChunkElements;
#pragma unroll
    for (int chunk = 0; chunk < kRowChunks; chunk += kRowThreads)
      cp_async(shared + chunk * kChunkBytes, source + chunk * kChunkElements, exists && chunk * kChunkElements < room);
  }
};

}  // namespace headroom::attention::sm80
