// Hopper's warpgroup-level matrix multiplication. Operands in shared memory are rows of 128 bytes, swizzled
// as TMA writes them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "device/mma.cuh"

namespace headroom::device {

/// `next_columns` is the distance in bytes to the next 64 columns, which only a transposed operand reads. The
/// address is one of a block outside any cluster.
__device__ inline std::uint64_t matrix_descriptor(std::uint32_t address, std::uint32_t next_columns = 16) {
  constexpr std::uint64_t kEightRows = 1024;
  constexpr std::uint64_t kSwizzle128 = 1;
  return address >> 4 | std::uint64_t{next_columns >> 4} << 16 | kEightRows >> 4 << 32 | kSwizzle128 << 62;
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
#define HEADROOM_D8(c, i) c(d[i]), c(d[(i) + 1]), c(d[(i) + 2]), c(d[(i) + 3]), c(d[(i) + 4]), c(d[(i) + 5]), c(d[(i) + 6]), c(d[(i) + 7])
#define HEADROOM_D32(c) HEADROOM_D8(c, 0), HEADROOM_D8(c, 8), HEADROOM_D8(c, 16), HEADROOM_D8(c, 24)
#define HEADROOM_D40(c) HEADROOM_D32(c), HEADROOM_D8(c, 32)
#define HEADROOM_D48(c) HEADROOM_D40(c), HEADROOM_D8(c, 40)
#define HEADROOM_D56(c) HEADROOM_D48(c), HEADROOM_D8(c, 48)
#define HEADROOM_D64(c) HEADROOM_D56(c), HEADROOM_D8(c, 56)
#define HEADROOM_D72(c) HEADROOM_D64(c), HEADROOM_D8(c, 64)
#define HEADROOM_D80(c) HEADROOM_D72(c), HEADROOM_D8(c, 72)
#define HEADROOM_D88(c) HEADROOM_D80(c), HEADROOM_D8(c, 80)
#define HEADROOM_D96(c) HEADROOM_D88(c), HEADROOM_D8(c, 88)
#define HEADROOM_NAMES16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define HEADROOM_NAMES32 HEADROOM_NAMES16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HEADROOM_NAMES40 HEADROOM_NAMES32 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define HEADROOM_NAMES48 HEADROOM_NAMES40 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define HEADROOM_NAMES56 HEADROOM_NAMES48 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define HEADROOM_NAMES64 HEADROOM_NAMES56 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define HEADROOM_NAMES72 HEADROOM_NAMES64 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define HEADROOM_NAMES80 HEADROOM_NAMES72 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define HEADROOM_NAMES88 HEADROOM_NAMES80 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define HEADROOM_NAMES96 HEADROOM_NAMES88 ", %88, %89, %90, %91, %92, %93, %94, %95"

// `count` accumulators, under the constraint `c`, and then the operands that `rest` names.
#define HEADROOM_WGMMA(n, count, c, rest, ...) \
  if constexpr (kN == (n) && std::is_same_v<Element, __half>) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" HEADROOM_NAMES##count "}, " rest ";" \
                 : HEADROOM_D##count(c) : __VA_ARGS__); \
  } else if constexpr (kN == (n)) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" HEADROOM_NAMES##count "}, " rest ";" \
                 : HEADROOM_D##count(c) : __VA_ARGS__); \
  }
#define HEADROOM_WGMMA_SS(n, count, operands) \
  if constexpr (kAdds) { \
    HEADROOM_WGMMA(n, count, "+f", operands ", 1, 1, 1, 0, 0", "l"(a), "l"(b)) \
  } else { \
    HEADROOM_WGMMA(n, count, "=f", operands ", 0, 1, 1, 0, 0", "l"(a), "l"(b)) \
  }
#define HEADROOM_WGMMA_RS(n, count, operands) \
  HEADROOM_WGMMA(n, count, "+f", operands ", 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
// clang-format on

// NOLINTBEGIN(bugprone-branch-clone, bugprone-macro-parentheses): the checks do not read assembly text.

/// d (64 x kN) = a (64 x 16) * b', plus d if `kAdds`. Lane l of warp w holds d[4j] and d[4j + 1] in row
/// 16w + l / 4, from column 8j + 2(l % 4) on, and the next two 8 rows down.
template <Is16Bit Element, int kN, bool kAdds>
__device__ __forceinline__ void wgmma_ss(float* d, std::uint64_t a, std::uint64_t b) {
  static_assert(kN % 16 == 0 && kN >= 64 && kN <= 192);
  HEADROOM_WGMMA_SS(64, 32, "%32, %33")
  HEADROOM_WGMMA_SS(80, 40, "%40, %41")
  HEADROOM_WGMMA_SS(96, 48, "%48, %49")
  HEADROOM_WGMMA_SS(112, 56, "%56, %57")
  HEADROOM_WGMMA_SS(128, 64, "%64, %65")
  HEADROOM_WGMMA_SS(144, 72, "%72, %73")
  HEADROOM_WGMMA_SS(160, 80, "%80, %81")
  HEADROOM_WGMMA_SS(176, 88, "%88, %89")
  HEADROOM_WGMMA_SS(192, 96, "%96, %97")
}

/// d (64 x kN) += a (64 x 16, in four registers) * b.
template <Is16Bit Element, int kN>
__device__ __forceinline__ void wgmma_rs(float* d, const std::uint32_t* a, std::uint64_t b) {
  static_assert(kN == 64 || kN == 96 || kN == 128);
  HEADROOM_WGMMA_RS(64, 32, "{%32, %33, %34, %35}, %36")
  HEADROOM_WGMMA_RS(96, 48, "{%48, %49, %50, %51}, %52")
  HEADROOM_WGMMA_RS(128, 64, "{%64, %65, %66, %67}, %68")
}

// NOLINTEND(bugprone-branch-clone, bugprone-macro-parentheses)

}  // namespace headroom::device
