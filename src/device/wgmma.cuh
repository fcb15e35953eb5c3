// Hopper's warpgroup-level matrix multiplication. Operands in shared memory are rows of 128 bytes, swizzled
// as TMA writes them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "device/mma.cuh"

namespace headroom::device {

/// `next_columns` is the distance in bytes to the next 64 columns, which only a transposed operand reads.
__device__ inline std::uint64_t matrix_descriptor(std::uint32_t address, std::uint32_t next_columns = 16) {
  constexpr std::uint64_t kEightRows = 1024;
  constexpr std::uint64_t kSwizzle128 = 1;
  return (address & 0x3ffff) >> 4 | std::uint64_t{next_columns >> 4} << 16 | kEightRows >> 4 << 32 |
         kSwizzle128 << 62;
}

/// A descriptor some bytes on. The address never carries out of the low word.
__device__ inline std::uint64_t advanced(std::uint64_t descriptor, int bytes) {
  return (descriptor & 0xffffffff00000000) | (static_cast<std::uint32_t>(descriptor) + bytes / 16);
}

__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving work on these registers across a wgmma that is still using them. A range
/// loop would put them in local memory.
template <int kCount>
__device__ __forceinline__ void fence_operands(float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(values[i])::"memory");
}

template <int kCount>
__device__ __forceinline__ void fence_operands(std::uint32_t (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(values[i])::"memory");
}

// clang-format off
#define HEADROOM_SUMS8(d, i) \
  "+f"((d)[i]), "+f"((d)[(i) + 1]), "+f"((d)[(i) + 2]), "+f"((d)[(i) + 3]), \
  "+f"((d)[(i) + 4]), "+f"((d)[(i) + 5]), "+f"((d)[(i) + 6]), "+f"((d)[(i) + 7])
#define HEADROOM_SUMS32(d, i) \
  HEADROOM_SUMS8(d, i), HEADROOM_SUMS8(d, (i) + 8), HEADROOM_SUMS8(d, (i) + 16), HEADROOM_SUMS8(d, (i) + 24)
#define HEADROOM_NAMES32 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HEADROOM_NAMES64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

#define HEADROOM_WGMMA_SS(type) \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %66, 0;" \
               "wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type " {" HEADROOM_NAMES64 "}," \
               "%64, %65, p, 1, 1, 0, 0; }" \
               : HEADROOM_SUMS32(d, 0), HEADROOM_SUMS32(d, 32) : "l"(a), "l"(b), "r"(adds))
#define HEADROOM_WGMMA_RS128(type) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type " {" HEADROOM_NAMES64 "}," \
               "{%64, %65, %66, %67}, %68, 1, 1, 1, 1;" \
               : HEADROOM_SUMS32(d, 0), HEADROOM_SUMS32(d, 32) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define HEADROOM_WGMMA_RS64(type) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {" HEADROOM_NAMES32 "}," \
               "{%32, %33, %34, %35}, %36, 1, 1, 1, 1;" \
               : HEADROOM_SUMS32(d, 0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
// clang-format on

// NOLINTBEGIN(bugprone-branch-clone): the check does not compare assembly text.

/// d (64 x 128) = a (64 x 16) * b', plus d unless `adds` is 0. Lane l of warp w holds d[4j] and d[4j + 1] in
/// row 16w + l / 4, from column 8j + 2(l % 4) on, and the next two 8 rows down.
template <Is16Bit Element>
__device__ __forceinline__ void wgmma_ss(float (&d)[64], std::uint64_t a, std::uint64_t b, int adds) {
  if constexpr (std::is_same_v<Element, __half>) {
    HEADROOM_WGMMA_SS("f16");
  } else {
    HEADROOM_WGMMA_SS("bf16");
  }
}

/// d += a (64 x 16, in four registers) * b.
template <Is16Bit Element>
__device__ __forceinline__ void wgmma_rs(float (&d)[64], const std::uint32_t* a, std::uint64_t b) {
  if constexpr (std::is_same_v<Element, __half>) {
    HEADROOM_WGMMA_RS128("f16");
  } else {
    HEADROOM_WGMMA_RS128("bf16");
  }
}

template <Is16Bit Element>
__device__ __forceinline__ void wgmma_rs(float (&d)[32], const std::uint32_t* a, std::uint64_t b) {
  if constexpr (std::is_same_v<Element, __half>) {
    HEADROOM_WGMMA_RS64("f16");
  } else {
    HEADROOM_WGMMA_RS64("bf16");
  }
}

// NOLINTEND(bugprone-branch-clone)

}  // namespace headroom::device
