// What the factorization's kernels need of their scalar type.
#pragma once

#include <type_traits>

namespace headroom::linear::gpu {

template <class T>
struct alignas(16) FourScalars {
  T x, y, z, w;
};

/// Four neighbours in a row, moved by vector loads and stores.
template <class T>
using Vec4 = std::conditional_t<std::is_same_v<T, float>, float4, FourScalars<T>>;

__device__ inline float4 load_read_only(const float4* vector) { return __ldg(vector); }
__device__ auto load_read_only(const auto* vector) { return *vector; }

/// Refinement makes up for the approximate FP32 division.
__device__ inline float reciprocal(float x) { return __fdividef(1, x); }
__device__ auto reciprocal(auto x) { return 1 / x; }

}  // namespace headroom::linear::gpu
