// The warp-level matrix instructions on 16-bit elements. All exist from sm_80 on.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "headroom/attend.hpp"
#include "headroom/error.hpp"

namespace headroom::device {

/// Calls `visit` with a value of the GPU's type for these elements.
auto with_gpu_element(ElementType type, auto visit) {
  switch (type) {
    case ElementType::kBFloat16:
      return visit(__nv_bfloat16{});
    case ElementType::kFloat16:
      return visit(__half{});
    case ElementType::kFloat32:
      break;
  }
  throw InputError("the GPU takes bf16 and fp16 only");
}

template <class Element>
concept Is16Bit = std::is_same_v<Element, __half> || std::is_same_v<Element, __nv_bfloat16>;

/// Four 8 x 8 matrices of 16-bit elements, two elements of each in every lane.
struct Fragment {
  std::uint32_t part[4];
};

/// Lanes 8i to 8i + 7 give the row addresses of matrix i.
__device__ inline Fragment ldmatrix(std::uint32_t shared) {
  Fragment f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f.part[0]), "=r"(f.part[1]), "=r"(f.part[2]), "=r"(f.part[3])
               : "r"(shared)
               : "memory");
  return f;
}

__device__ inline Fragment ldmatrix_trans(std::uint32_t shared) {
  Fragment f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f.part[0]), "=r"(f.part[1]), "=r"(f.part[2]), "=r"(f.part[3])
               : "r"(shared)
               : "memory");
  return f;
}

/// The reverse of ldmatrix, from sm_90 on.
__device__ inline void stmatrix(std::uint32_t shared, const Fragment& f) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared),
               "r"(f.part[0]), "r"(f.part[1]), "r"(f.part[2]), "r"(f.part[3])
               : "memory");
}

/// c (16 x 8) += a (16 x 16) * b (16 x 8). Lane l holds columns 2(l % 4) and the next of c, for
/// row l / 4 in c[0], c[1] and for row l / 4 + 8 in c[2], c[3].
template <Is16Bit Element>
__device__ void mma_m16n8k16(float* c, const Fragment& a, std::uint32_t b0, std::uint32_t b1) {
  // NOLINTNEXTLINE(bugprone-branch-clone): the check does not compare assembly text.
  if constexpr (std::is_same_v<Element, __half>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.part[0]), "r"(a.part[1]), "r"(a.part[2]), "r"(a.part[3]), "r"(b0), "r"(b1));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.part[0]), "r"(a.part[1]), "r"(a.part[2]), "r"(a.part[3]), "r"(b0), "r"(b1));
  }
}

/// Rounds two floats to nearest and puts the first in the low half.
template <Is16Bit Element>
__device__ std::uint32_t pack(float low, float high) {
  std::uint32_t pair = 0;
  // NOLINTNEXTLINE(bugprone-branch-clone): the check does not compare assembly text.
  if constexpr (std::is_same_v<Element, __half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <Is16Bit Element>
__device__ float2 unpack(std::uint32_t pair) {
  if constexpr (std::is_same_v<Element, __half>) {
    return __half22float2(reinterpret_cast<const __half2&>(pair));
  } else {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000U)};
  }
}

__device__ inline float exp2_approx(float x) {
  float y = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

}  // namespace headroom::device
