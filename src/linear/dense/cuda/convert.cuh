// Copies a matrix into another type or layout. For a new layout a block moves one square tile through shared
// memory, so that its reads and its writes are both coalesced.
#pragma once

#include <type_traits>

#include "base/host_device.hpp"
#include "linear/views.hpp"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {

constexpr int kConvertThreads = 256;

template <class To>
constexpr int convert_tile() {
  return sizeof(To) > sizeof(double) ? 32 : 64;
}

template <int kConvertTile, class Entries>
__device__ int2 place_in_tile(const Entries& matrix, int step) {
  const int along = static_cast<int>(threadIdx.x) % kConvertTile;
  const int across = static_cast<int>(threadIdx.x) / kConvertTile + step * (kConvertThreads / kConvertTile);
  return matrix.row_stride == 1 ? int2{along, across} : int2{across, along};
}

constexpr int kLineSteps = 8;

/// Where both have one layout, a block takes a run of one row or column, and needs no shared memory.
template <class Source, class To, class Convert>
__global__ void __launch_bounds__(kConvertThreads)
    convert_lines(Source from, MatrixView<To> to, Convert convert_entry, unsigned runs) {
  const bool by_columns = to.row_stride == 1;
  const Index line = blockIdx.x / runs;
  const Index first = Index{blockIdx.x % runs} * kLineSteps * kConvertThreads + threadIdx.x;
  To entries[kLineSteps];
#pragma unroll
  for (int step = 0; step < kLineSteps; ++step) {
    const Index i = by_columns ? first + step * kConvertThreads : line;
    const Index j = by_columns ? line : first + step * kConvertThreads;
    // A load outside is made inside instead, so that no branch holds up the next.
    const Index near_i = std::min(i, from.rows - 1);
    const Index near_j = std::min(j, from.columns - 1);
    const To entry(convert_entry(from(near_i, near_j), near_i, near_j));
    entries[step] = i == near_i && j == near_j ? entry : To(i == j ? 1.0F : 0.0F);
  }
#pragma unroll
  for (int step = 0; step < kLineSteps; ++step) {
    const Index along = first + step * kConvertThreads;
    if (along < (by_columns ? to.rows : to.columns))
      (by_columns ? to(along, line) : to(line, along)) = entries[step];
  }
}

template <class Source, class To, class Convert>
__global__ void __launch_bounds__(kConvertThreads)
    convert_kernel(Source from, MatrixView<To> to, Convert convert_entry) {
  constexpr int kConvertTile = convert_tile<To>();
  constexpr int kConvertSteps = kConvertTile * kConvertTile / kConvertThreads;
  __shared__ To tile[kConvertTile][kConvertTile + 1];
  const auto tile_rows = static_cast<unsigned>(ceil_div(to.rows, kConvertTile));
  const Index top = Index{blockIdx.x % tile_rows} * kConvertTile;
  const Index left = Index{blockIdx.x / tile_rows} * kConvertTile;
  const auto is_inside = [&](int2 place) {
    return top + place.x < from.rows && left + place.y < from.columns;
  };
  using From = std::remove_cvref_t<decltype(from(0, 0))>;
  From entries[kConvertSteps];
#pragma unroll
  for (int step = 0; step < kConvertSteps; ++step) {
    const int2 place = place_in_tile<kConvertTile>(from, step);
    entries[step] = is_inside(place) ? from(top + place.x, left + place.y) : From{};
  }
#pragma unroll
  for (int step = 0; step < kConvertSteps; ++step) {
    const int2 place = place_in_tile<kConvertTile>(from, step);
    const Index i = top + place.x;
    const Index j = left + place.y;
    tile[place.x][place.y] =
        is_inside(place) ? To(convert_entry(entries[step], i, j)) : To(i == j ? 1.0F : 0.0F);
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kConvertSteps; ++step) {
    const int2 place = place_in_tile<kConvertTile>(to, step);
    if (top + place.x < to.rows && left + place.y < to.columns)
      to(top + place.x, left + place.y) = tile[place.x][place.y];
  }
}

/// to(i, j) = convert_entry(from(i, j), i, j). Where `to` is larger, it continues as the identity.
template <class Source, class To, class Convert>
void convert(cudaStream_t stream, Source from, MatrixView<To> to, Convert convert_entry) {
  constexpr int kConvertTile = convert_tile<To>();
  const Index length = to.row_stride == 1 ? to.rows : to.columns;
  if ((from.row_stride == 1) == (to.row_stride == 1) && length >= kLineSteps * kConvertThreads / 2) {
    const auto runs = static_cast<unsigned>(ceil_div(length, kLineSteps * kConvertThreads));
    convert_lines<<<to.rows * to.columns / length * runs, kConvertThreads, 0, stream>>>(from, to,
                                                                                        convert_entry, runs);
    return cuda::check_launch("converting a matrix");
  }
  const auto tiles =
      static_cast<unsigned>(ceil_div(to.rows, kConvertTile) * ceil_div(to.columns, kConvertTile));
  convert_kernel<<<tiles, kConvertThreads, 0, stream>>>(from, to, convert_entry);
  cuda::check_launch("converting a matrix");
}

}  // namespace headroom::linear::gpu
