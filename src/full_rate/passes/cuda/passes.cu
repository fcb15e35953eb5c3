// The passes before and after the FP16 products. Both move 16 bytes a thread at a time.
//
// Scaling: a team of 32 to 512 threads owns a row. It reads the row for its norm, and again from the cache to
// write it. Summing: a warp owns 4 rows of 256 outputs, and the 4 warps of a block share their columns'
// scales.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "device/warp.cuh"
#include "full_rate/kernels.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::full_rate {
namespace {

using device::kWarpSize;

constexpr int kWidth = kVectorElements;

template <class T>
struct alignas(16) Vector {
  T at[kWidth];
};

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, __half>;

template <class T>
using Pair = std::conditional_t<kIsHalf<T>, __half2, __nv_bfloat162>;

template <class T>
__device__ Pair<T> rounded_pair(float a, float b) {
  if constexpr (kIsHalf<T>) {
    return __floats2half2_rn(a, b);
  } else {
    return __floats2bfloat162_rn(a, b);
  }
}

template <class T>
__device__ bool is_aligned(const T* from) {
  return reinterpret_cast<std::uintptr_t>(from) % sizeof(Vector<T>) == 0;
}

/// What is read for the last time leaves the cache first, so that what is still to be read stays.
template <class T>
__device__ Vector<T> load_whole(const T* from, bool is_last = false) {
  const auto* words = reinterpret_cast<const uint4*>(from);
  Vector<T> values;
  *reinterpret_cast<uint4*>(&values) = is_last ? __ldcs(words) : __ldg(words);
  return values;
}

/// Only the first `count` exist, and zeros follow.
template <class T>
__device__ Vector<T> load_some(const T* from, int count) {
  Vector<T> values;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) values.at[i] = i < count ? from[i] : T(0.0F);
  return values;
}

template <class T>
__device__ Vector<T> load(const T* from, int count) {
  return count >= kWidth && is_aligned(from) ? load_whole(from) : load_some(from, count);
}

template <int kTeam>
__device__ float team_sum(float value) {
  value = device::warp_sum(value);
  if constexpr (kTeam == kWarpSize) return value;
  __shared__ float of_warps[kWarpSize];
  __syncthreads();
  if (device::lane_id() == 0) of_warps[device::warp_id()] = value;
  __syncthreads();
  return device::warp_sum(device::lane_id() < kTeam / kWarpSize ? of_warps[device::lane_id()] : 0.0F);
}

template <int kTeam>
constexpr int kTeams = kTeam == kWarpSize ? 4 : 1;

/// On an SM. With fewer, too few loads are in flight.
constexpr int kResidentThreads = 1536;

template <class T, int kTeam>
__global__ void __launch_bounds__(kTeam* kTeams<kTeam>, kResidentThreads / (kTeam * kTeams<kTeam>))
    scale_rows(const __grid_constant__ Scaling x, const __grid_constant__ Scaling weight) {
  const std::int64_t index = std::int64_t{blockIdx.x} * kTeams<kTeam> + threadIdx.x / kTeam;
  const Scaling& job = index < x.padded_rows ? x : weight;
  const std::int64_t row = index < x.padded_rows ? index : index - x.padded_rows;
  if (row >= job.padded_rows) return;
  const int member = static_cast<int>(threadIdx.x % kTeam);
  const int inputs = row < job.rows ? static_cast<int>(job.inputs) : 0;
  const T* from = static_cast<const T*>(job.from) + row * job.stride;
  const int whole = is_aligned(from) ? inputs - inputs % kWidth : 0;
  const auto for_each_vector = [&](int end, bool is_last, const auto& use) {
    constexpr int kStep = kTeam * kWidth;
    constexpr int kInFlight = 4;
    for (int first = member * kWidth; first < whole; first += kInFlight * kStep) {
      Vector<T> values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        values[i] = load_whole(from + min(first + i * kStep, whole - kWidth), is_last);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kStep < whole) use(first + i * kStep, values[i]);
      }
    }
    for (int first = whole + member * kWidth; first < end; first += kStep)
      use(first, load_some(from + first, inputs - first));
  };
  const auto squares_times = [&](float factor) {
    float sum = 0;
    for_each_vector(inputs, false, [&](int /*first*/, const Vector<T>& values) {
#pragma unroll
      for (const T value : values.at) {
        const float scaled = static_cast<float>(value) * factor;
        sum += scaled * scaled;
      }
    });
    return team_sum<kTeam>(sum);
  };
  float squares = squares_times(1);
  const int rescue = rescuing_exponent(squares);
  if (rescue != 0) squares = squares_times(ldexpf(1, rescue));
  const int exponent = scaling_exponent(squares, rescue);
  const float factor = ldexpf(1, exponent);
  // Below this, FP16 has fewer bits than the type.
  const float smallest_exact = ldexpf(kIsHalf<T> ? 0x1p-14F : 0x1p-17F, -exponent);

  float small_entries = 0;
  __half* to = static_cast<__half*>(job.to) + row * job.depth;
  for_each_vector(static_cast<int>(job.depth), true, [&](int first, const Vector<T>& values) {
    uint4 scaled;
#pragma unroll
    for (int i = 0; i < kWidth; i += 2) {
      const auto a = static_cast<float>(values.at[i]);
      const auto b = static_cast<float>(values.at[i + 1]);
      if (a != 0 && fabsf(a) < smallest_exact) small_entries += 1;
      if (b != 0 && fabsf(b) < smallest_exact) small_entries += 1;
      reinterpret_cast<__half2*>(&scaled)[i / 2] = __floats2half2_rn(a * factor, b * factor);
    }
    *reinterpret_cast<uint4*>(to + first) = scaled;
  });
  small_entries = team_sum<kTeam>(small_entries);
  if (member == 0) job.scales[row] = scale_of(squares, exponent, small_entries);
}

constexpr int kWarpRows = 4;
constexpr int kSumWarps = 4;
constexpr int kStretchesAhead = 3;

/// The whole warp takes one output from the layer's own operands, in FP32.
template <class T>
__device__ void sum_plainly(const LinearLayer& layer, std::int64_t row, std::int64_t column) {
  const T* x = static_cast<const T*>(layer.x) + row * layer.x_stride;
  const T* weight = static_cast<const T*>(layer.weight) + column * layer.weight_stride;
  float sum = 0;
#pragma unroll 2
  for (int first = device::lane_id() * kWidth; first < layer.inputs; first += kWarpSize * kWidth) {
    const Vector<T> left = load(x + first, static_cast<int>(layer.inputs) - first);
    const Vector<T> right = load(weight + first, static_cast<int>(layer.inputs) - first);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sum += static_cast<float>(left.at[i]) * static_cast<float>(right.at[i]);
  }
  sum = device::warp_sum(sum);
  if (layer.bias != nullptr) sum += static_cast<float>(static_cast<const T*>(layer.bias)[column]);
  if (device::lane_id() == 0) static_cast<T*>(layer.out)[row * layer.out_stride + column] = T(sum);
}

/// Writes a thread's outputs, and returns a bit for each that cannot be trusted: one that is near overflow or
/// beyond, and one whose stretches are all too small for FP16.
template <class T>
__device__ unsigned sum_patch(const Summing& job, int first_row, int column) {
  constexpr float kNearOverflow = kIsHalf<T> ? 0x1p15F : 0x1p127F;
  const LinearLayer& layer = job.band;
  const int rows = static_cast<int>(layer.rows);
  const int count = min(static_cast<int>(layer.outputs) - column, kWidth);
  const __half* from = static_cast<const __half*>(job.sums) + column;
  const auto row_of = [&](int r) { return from + min(first_row + r, rows - 1) * job.columns; };
  const auto load_stretch = [&](Vector<__half>(&parts)[kWarpRows]) {
#pragma unroll
    for (int r = 0; r < kWarpRows; ++r) parts[r] = load_whole(row_of(r), true);
    from += rows * job.columns;
  };
  // Everything is asked for before anything is used, so that the loads wait together.
  Vector<__half> next[kWarpRows];
  load_stretch(next);
  for (int ahead = 0; ahead < min(static_cast<int>(job.stretches) - 1, kStretchesAhead); ++ahead) {
#pragma unroll
    for (int r = 0; r < kWarpRows; ++r)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(row_of(r) + ahead * rows * job.columns));
  }
  RowScale scales[kWarpRows];
#pragma unroll
  for (int r = 0; r < kWarpRows; ++r) scales[r] = job.x_scales[min(first_row + r, rows - 1)];
  float4 pairs[kWidth / 2];
#pragma unroll
  for (int i = 0; i < kWidth / 2; ++i)
    pairs[i] = __ldg(reinterpret_cast<const float4*>(job.weight_scales + column) + i);
  const Vector<T> bias = load(static_cast<const T*>(layer.bias) + column, layer.bias == nullptr ? 0 : count);
  float lost = 0;
#pragma unroll
  for (const float4& pair : pairs) lost = fmaxf(lost, fmaxf(pair.y, pair.w));

  float sums[kWarpRows][kWidth] = {};
  __half2 largest[kWarpRows][kWidth / 2] = {};
  for (int left = static_cast<int>(job.stretches); left-- > 0;) {
#pragma unroll
    for (int r = 0; r < kWarpRows; ++r) {
#pragma unroll
      for (int i = 0; i < kWidth; i += 2) {
        const __half2 two = __halves2half2(next[r].at[i], next[r].at[i + 1]);
        sums[r][i] += __low2float(two);
        sums[r][i + 1] += __high2float(two);
        largest[r][i / 2] = __hmax2(largest[r][i / 2], __habs2(two));
      }
    }
    if (left > 0) load_stretch(next);
  }

  unsigned doubted = 0;
#pragma unroll
  for (int r = 0; r < kWarpRows; ++r) {
    if (first_row + r >= rows) break;
    const float least = least_trusted_sum(scales[r].lost + lost);
    const auto factor_of = [&](int i) {
      return scales[r].factor * (i % 2 == 0 ? pairs[i / 2].x : pairs[i / 2].z);
    };
    Vector<T> out;
    float values[kWidth];
    float total = 0;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      values[i] = sums[r][i] * factor_of(i) + static_cast<float>(bias.at[i]);
      total += fabsf(values[i]);
    }
#pragma unroll
    for (int i = 0; i < kWidth; i += 2)
      *reinterpret_cast<Pair<T>*>(&out.at[i]) = rounded_pair<T>(values[i], values[i + 1]);
    // One test of all eight is nearly always enough.
    const __half2 smallest =
        __hmin2(__hmin2(largest[r][0], largest[r][1]), __hmin2(largest[r][2], largest[r][3]));
    if (!(total < kNearOverflow) || fminf(__low2float(smallest), __high2float(smallest)) < least) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        const float size = i % 2 == 0 ? __low2float(largest[r][i / 2]) : __high2float(largest[r][i / 2]);
        // A NaN among the operands has already made the right answer.
        const bool may_overflow = !(fabsf(values[i]) < kNearOverflow) && factor_of(i) >= 0;
        if (i < count && (may_overflow || (size < least && factor_of(i) > 0)))
          doubted |= 1U << (r * kWidth + i);
      }
    }
    T* to = static_cast<T*>(layer.out) + (first_row + r) * layer.out_stride + column;
    if (count == kWidth && is_aligned(to)) {
      *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(&out);
    } else {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (i < count) to[i] = out.at[i];
      }
    }
  }
  return doubted;
}

template <class T>
__global__ void __launch_bounds__(kSumWarps* kWarpSize, 4)
    sum_stretches(const __grid_constant__ Summing job) {
  // The last rows go first, since the product has just written them.
  const int first_row =
      (static_cast<int>(gridDim.y - 1 - blockIdx.y) * kSumWarps + device::warp_id()) * kWarpRows;
  if (first_row >= job.band.rows) return;
  const int first_column = static_cast<int>(blockIdx.x) * kWarpSize * kWidth;
  const int column = first_column + device::lane_id() * kWidth;
  const unsigned doubted = column < job.band.outputs ? sum_patch<T>(job, first_row, column) : 0;
  __syncwarp();
  for (unsigned lanes = __ballot_sync(device::kFullMask, doubted != 0); lanes != 0; lanes &= lanes - 1) {
    const int lane = __ffs(static_cast<int>(lanes)) - 1;
    for (unsigned bits = __shfl_sync(device::kFullMask, doubted, lane); bits != 0; bits &= bits - 1) {
      const int bit = __ffs(static_cast<int>(bits)) - 1;
      sum_plainly<T>(job.band, first_row + bit / kWidth, first_column + lane * kWidth + bit % kWidth);
    }
  }
}

template <int kTeam>
void launch_scaling(const GpuQueue& queue, ElementType type, const Scaling& x, const Scaling& weight) {
  auto* kernel = type == ElementType::kFloat16 ? scale_rows<__half, kTeam> : scale_rows<__nv_bfloat16, kTeam>;
  const auto blocks = static_cast<unsigned>(ceil_div(x.padded_rows + weight.padded_rows, kTeams<kTeam>));
  kernel<<<blocks, kTeam * kTeams<kTeam>, 0, cuda::stream_of(queue)>>>(x, weight);
  cuda::check_launch("scaling rows");
}

class GpuPasses final : public Passes {
 public:
  void scale(const GpuQueue& queue, ElementType type, const Scaling& x,
             const Scaling& weight) const override {
    const cuda::DeviceScope scope(queue.device);
    if (x.depth <= 1024) return launch_scaling<kWarpSize>(queue, type, x, weight);
    if (x.depth <= 2048) return launch_scaling<64>(queue, type, x, weight);
    if (x.depth <= 4096) return launch_scaling<128>(queue, type, x, weight);
    if (x.depth <= 8192) return launch_scaling<256>(queue, type, x, weight);
    launch_scaling<512>(queue, type, x, weight);
  }

  void sum(const GpuQueue& queue, const Summing& job) const override {
    const cuda::DeviceScope scope(queue.device);
    auto* kernel =
        job.band.type == ElementType::kFloat16 ? sum_stretches<__half> : sum_stretches<__nv_bfloat16>;
    const dim3 blocks(ceil_div(static_cast<int>(job.columns), kWarpSize * kWidth),
                      ceil_div(static_cast<int>(job.band.rows), kSumWarps * kWarpRows));
    kernel<<<blocks, kSumWarps * kWarpSize, 0, cuda::stream_of(queue)>>>(job);
    cuda::check_launch("summing stretches");
  }
};

const cuda::Export<Passes, GpuPasses> kPasses;

}  // namespace
}  // namespace headroom::full_rate
