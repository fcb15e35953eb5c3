// The tile of the mma.sync kernel: its shape, and how it moves through shared memory.
#pragma once

#include <cstdint>

#include "attention/common/softmax.cuh"
#include "device/cp_async.cuh"

namespace headroom::attention::sm80 {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kWarpRows = 16;                  ///< The height of one mma.
constexpr int kHalfRows = kWarps * kWarpRows;  ///< Each warp owns 16 rows of each half of a tile.
constexpr int kTileRows = 2 * kHalfRows;
constexpr int kTileKeys = 64;
constexpr int kElementBytes = 2;
constexpr int kChunkElements = kChunkBytes / kElementBytes;

static_assert(kHalfRows == kTileKeys, "the causal diagonal must cut whole halves off a tile");

/// Q, K and V in shared memory, a token to a row.
template <int kDim>
struct SharedLayout {
  static constexpr int kRowChunks = kDim / kChunkElements;
  /// One chunk of padding spreads the eight rows of an ldmatrix over all banks.
  static constexpr int kRowBytes = (kRowChunks + 1) * kChunkBytes;
  /// The sums of a wide head fill the registers with one half, so its tiles are the later half alone.
  static constexpr int kRows = kDim > 128 ? kHalfRows : kTileRows;
  static constexpr int kKeys = kRows * kRowBytes;
  static constexpr int kValues = kKeys + (kTileKeys * kRowBytes);
  static constexpr int kBytes = kValues + (kTileKeys * kRowBytes);

  static_assert(kDim % 16 == 0 && kWarpSize % kRowChunks == 0, "a warp must copy whole rows");
  static_assert(kBytes <= 99 * 1024, "the smallest cards give a block no more");

  __device__ static constexpr std::uint32_t at(int row, int chunk) {
    return (row * kRowBytes) + (chunk * kChunkBytes);
  }
  __device__ static constexpr std::uint32_t query_at(int tile_row, int chunk) {
    return at(tile_row - (kTileRows - kRows), chunk);
  }
};

/// One thread's share in copying rows of one head of one sequence to shared memory.
template <int kDim>
class RowLoader {
  using Layout = SharedLayout<kDim>;
  static constexpr int kRowsAtOnce = kThreads / Layout::kRowChunks;

 public:
  template <class View>
  __device__ RowLoader(const View& view, int origin, int head)
      : stride_(static_cast<std::uint32_t>(view.token_stride) * kElementBytes),
        inside_head_(chunk() * kChunkElements < view.dim),
        row_zero_(static_cast<const char*>(view.data) +
                  (((origin * view.token_stride) + (head * view.head_stride)) * kElementBytes) +
                  (inside_head_ ? chunk() * kChunkBytes : 0)) {}

  /// Starts copying rows [first, first + 64). Rows below zero and columns past the head become
  /// zeros, so that nothing outside the sequence, a NaN least of all, reaches a product.
  __device__ void start(std::uint32_t shared, int first) const {
    const std::uint32_t target = shared + Layout::at(row(), chunk());
    if (first >= 0) {
      copy_whole(target, first);
    } else {
      copy_partial(target, first);
    }
  }

 private:
  __device__ static int row() { return static_cast<int>(threadIdx.x / Layout::kRowChunks); }
  __device__ static int chunk() { return static_cast<int>(threadIdx.x % Layout::kRowChunks); }

  [[nodiscard]] __device__ const char* address(std::uint32_t source) const {
    return row_zero_ + (std::uint64_t{source} * stride_);
  }

  __device__ void copy_whole(std::uint32_t target, int first) const {
    const char* source = address(first + row());
#pragma unroll
    for (int step = 0; step < kTileKeys; step += kRowsAtOnce) {
      cp_async(target + Layout::at(step, 0), source, inside_head_);
      source += std::uint64_t{stride_} * kRowsAtOnce;
    }
  }

  __device__ void copy_partial(std::uint32_t target, int first) const {
#pragma unroll
    for (int step = 0; step < kTileKeys; step += kRowsAtOnce) {
      const int source = first + row() + step;
      cp_async(target + Layout::at(step, 0), address(max(source, 0)), source >= 0 && inside_head_);
    }
  }

  std::uint32_t stride_;
  bool inside_head_;
  const char* row_zero_;
};

}  // namespace headroom::attention::sm80
