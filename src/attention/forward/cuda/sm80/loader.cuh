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

/// One thread's share in copying rows of a head. Missing rows, and columns past the head, become zeros, so
/// that nothing outside the sequence, a NaN least of all, reaches a product.
template <class Element, int kDim, int kThreads>
class RowLoader {
  static constexpr int kRowChunks = kDim / kChunkElements;
  static constexpr int kRowThreads = kRowChunks % 8 == 0 ? 8 : 4;
  static constexpr int kRowPieces = kRowChunks / kRowThreads;

 public:
  static constexpr int kRowsAtOnce = kThreads / kRowThreads;

  __device__ static int first_row() { return static_cast<int>(threadIdx.x / kRowThreads); }

  /// Where the thread's first chunk lies in the row that starts at this offset.
  __device__ static const char* start_of(const Heads& view, std::int64_t offset) {
    return reinterpret_cast<const char*>(static_cast<const Element*>(view.data) + offset +
                                         first_chunk() * kChunkElements);
  }

  __device__ static constexpr int pieces_of(int rows) { return rows / kRowsAtOnce * kRowPieces; }

  /// Starts some of the thread's pieces, each one chunk. `source_of(step, exists)` is start_of() for the row
  /// `step` below the thread's first.
  template <int kRows>
  __device__ __forceinline__ static void copy(const Heads& view, std::uint32_t shared, Span existing,
                                              auto source_of, Span pieces = {0, pieces_of(kRows)}) {
    static_assert(kRows % kRowsAtOnce == 0);
    const int room = static_cast<int>(view.dim) - first_chunk() * kChunkElements;
    shared += offset_of<kDim>(first_row(), first_chunk());
#pragma unroll
    for (int step = 0; step < kRows; step += kRowsAtOnce) {
      const bool exists =
          static_cast<unsigned>(first_row() + step - existing.begin) < static_cast<unsigned>(existing.size());
      const char* source = source_of(step, exists);
#pragma unroll
      for (int chunk = 0; chunk < kRowChunks; chunk += kRowThreads) {
        if (const int piece = pieces_of(step) + chunk / kRowThreads;
            piece >= pieces.begin && piece < pieces.end)
          cp_async(shared + offset_of<kDim>(step, chunk), source + chunk * kChunkBytes,
                   exists && chunk * kChunkElements < room);
      }
    }
  }

  /// The same where all the rows exist and fill their room.
  template <int kRows>
  __device__ __forceinline__ static void copy_whole(std::uint32_t shared, auto source_of) {
    shared += offset_of<kDim>(first_row(), first_chunk());
#pragma unroll
    for (int piece = 0; piece < pieces_of(kRows); ++piece) {
      const int step = piece / kRowPieces * kRowsAtOnce;
      const int chunk = piece % kRowPieces * kRowThreads;
      cp_async(shared + offset_of<kDim>(step, chunk), source_of(step, true) + chunk * kChunkBytes, true);
    }
  }

 private:
  __device__ static int first_chunk() { return static_cast<int>(threadIdx.x % kRowThreads); }
};

}  // namespace headroom::attention::sm80
