// Copies a matrix into another type or layout. A block moves one 64 x 64 tile through shared memory, so that
// its reads and its writes are both coalesced.
#pragma once

#include <type_traits>

#include "base/host_device.hpp"
#include "linear/views.hpp"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {

constexpr int kConvertTile = 64;
constexpr int kConvertThreads = 256;
constexpr int kConvertSteps = kConvertTile * kConvertTile / kConvertThreads;

template <class Entries>
__device__ int2 place_in_tile(const Entries& matrix, int step) {
  const int along = static_cast<int>(threadIdx.x) % kConvertTile;
  const int across = static_cast<int>(threadIdx.x) / kConvertTile + step * (kConvertThreads / kConvertTile);
  return matrix.row_stride == 1 ? int2{along, across} : int2{across, along};
}

template <class Source, class To, class Convert>
__global__ void __launch_bounds__(kConvertThreads)
    convert_kernel(Source from, MatrixView<To> to, Convert convert_entry) {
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
    const int2 place = place_in_tile(from, step);
    entries[step] = is_inside(place) ? from(top + place.x, left + place.y) : From{};
  }
#pragma unroll
  for (int step = 0; step < kConvertSteps; ++step) {
    const int2 place = place_in_tile(from, step);
    const Index i = top + place.x;
    const Index j = left + place.y;
    tile[place.x][place.y] =
        is_inside(place) ? To(convert_entry(entries[step], i, j)) : To(i == j ? 1.0F : 0.0F);
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kConvertSteps; ++step) {
    const int2 place = place_in_tile(to, step);
    if (top + place.x < to.rows && left + place.y < to.columns)
      to(top + place.x, left + place.y) = tile[place.x][place.y];
  }
}

/// to(i, j) = convert_entry(from(i, j), i, j). Where `to` is larger, it continues as the identity.
template <class Source, class To, class Convert>
void convert(cudaStream_t stream, Source from, MatrixView<To> to, Convert convert_entry) {
  const auto tiles =
      static_cast<unsigned>(ceil_div(to.rows, kConvertTile) * ceil_div(to.columns, kConvertTile));
  convert_kernel<<<tiles, kConvertThreads, 0, stream>>>(from, to, convert_entry);
  cuda::check_launch("converting a matrix");
}

}  // namespace headroom::linear::gpu
