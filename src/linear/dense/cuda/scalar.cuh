// What the factorization's kernels need of their scalar type.
#pragma once

#include <concepts>
#include <type_traits>

#include "linear/dense/cuda/scalar.hpp"

namespace headroom::linear::gpu {

using ComplexFloat = Complex<float>;

template <class T>
struct alignas(16) FourScalars {
  T x, y, z, w;
};

/// Four neighbours in a row, moved by vector loads and stores.
template <class T>
using Vec4 = std::conditional_t<std::is_same_v<T, float>, float4, FourScalars<T>>;

/// Loads by sixteen bytes, with a cache hint such as __ldg.
template <class T>
__device__ Vec4<T> load_vector(const T* first, auto load) {
  Vec4<T> vector;
#pragma unroll
  for (int i = 0; i < static_cast<int>(sizeof(T)) / 4; ++i)
    reinterpret_cast<float4*>(&vector)[i] = load(reinterpret_cast<const float4*>(first) + i);
  return vector;
}

__device__ inline ComplexFloat operator-(ComplexFloat z) { return {-z.re, -z.im}; }
__device__ inline ComplexFloat operator+(ComplexFloat a, ComplexFloat b) {
  return {a.re + b.re, a.im + b.im};
}
__device__ inline ComplexFloat operator-(ComplexFloat a, ComplexFloat b) {
  return {a.re - b.re, a.im - b.im};
}
__device__ inline ComplexFloat operator*(ComplexFloat a, ComplexFloat b) {
  return {fmaf(a.re, b.re, -a.im * b.im), fmaf(a.re, b.im, a.im * b.re)};
}

/// a b + c
template <std::floating_point T>
__device__ T multiply_add(T a, T b, T c) {
  return fma(a, b, c);
}
__device__ inline ComplexFloat multiply_add(ComplexFloat a, ComplexFloat b, ComplexFloat c) {
  return {fmaf(a.re, b.re, fmaf(-a.im, b.im, c.re)), fmaf(a.re, b.im, fmaf(a.im, b.re, c.im))};
}

__device__ auto conjugate(std::floating_point auto x) { return x; }
__device__ inline ComplexFloat conjugate(ComplexFloat z) { return {z.re, -z.im}; }
__device__ auto real_part(std::floating_point auto x) { return x; }
__device__ inline float real_part(ComplexFloat z) { return z.re; }

/// A complex number counts as |re| + |im|, as in LAPACK.
__device__ auto magnitude(std::floating_point auto x) { return fabs(x); }
__device__ inline float magnitude(ComplexFloat z) { return fabsf(z.re) + fabsf(z.im); }

/// Refinement makes up for the approximate FP32 division.
__device__ inline float reciprocal(float x) { return __fdividef(1, x); }
__device__ inline double reciprocal(double x) { return __drcp_rn(x); }
__device__ inline ComplexFloat reciprocal(ComplexFloat z) {
  const float square = reciprocal(fmaf(z.re, z.re, z.im * z.im));
  return {z.re * square, -z.im * square};
}

/// 31 bits that order as the magnitudes do, to six digits, and are 0 for zero alone.
__device__ inline unsigned pivot_key(float x) { return __float_as_uint(x) & 0x7fffffffU; }
__device__ inline unsigned pivot_key(double x) {
  return (__double2hiint(x) & 0x7fffffffU) | (__double2loint(x) != 0 ? 1U : 0U);
}
__device__ inline unsigned pivot_key(ComplexFloat z) { return pivot_key(magnitude(z)); }

__device__ auto shuffle(std::floating_point auto x, int lane) { return __shfl_sync(~0U, x, lane); }
__device__ inline ComplexFloat shuffle(ComplexFloat z, int lane) {
  return {shuffle(z.re, lane), shuffle(z.im, lane)};
}
__device__ auto shuffle_xor(std::floating_point auto x, int distance) {
  return __shfl_xor_sync(~0U, x, distance);
}
__device__ inline ComplexFloat shuffle_xor(ComplexFloat z, int distance) {
  return {shuffle_xor(z.re, distance), shuffle_xor(z.im, distance)};
}

/// Each exchange halves the sums that a warp lane keeps. Neighbouring lanes end with the same total, and the
/// totals lie in their order across the warp.
template <int kDistance = 16, class T, int kCount>
__device__ __forceinline__ T warp_reduce_scatter(const T (&sums)[kCount]) {
  if constexpr (kCount == 1) {
    T total = sums[0];
#pragma unroll
    for (int distance = kDistance; distance > 0; distance /= 2) total = total + shuffle_xor(total, distance);
    return total;
  } else {
    const bool upper = (threadIdx.x & kDistance) != 0;
    T kept[kCount / 2];
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      const T first = sums[i];
      const T second = sums[i + kCount / 2];
      kept[i] = (upper ? T(second) : T(first)) + shuffle_xor(upper ? T(first) : T(second), kDistance);
    }
    return warp_reduce_scatter<kDistance / 2>(kept);
  }
}

}  // namespace headroom::linear::gpu
