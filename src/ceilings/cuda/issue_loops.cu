// Loops of mma.sync that touch no memory, counted in the SM's own clocks, so that neither the clock rate nor
// a power limit moves the result. A block of 32 warps fills an SM, and each warp keeps four independent sums,
// so the tensor cores never wait for one.
#include <array>

#include "ceilings/kernels.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::ceilings {
namespace {

constexpr int kWarps = 32;
constexpr int kThreads = 32 * kWarps;
constexpr int kSums = 4;
constexpr int kSteps = 512;

// An accumulator as bits: four FP32 numbers, or four FP16 ones in the first two words.
struct Sum {
  unsigned word[4];
};

#define HEADROOM_MMA_INTO_FP32(shape, type)                                                 \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                      \
               ".f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"                 \
               : "+r"(sum.word[0]), "+r"(sum.word[1]), "+r"(sum.word[2]), "+r"(sum.word[3]) \
               : "r"(operand))

template <Instruction kInstruction>
__device__ void issue(Sum& sum, unsigned operand) {
  if constexpr (kInstruction == Instruction::kFp16IntoFp16) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%2,%2,%2}, {%2,%2}, {%0,%1};"
                 : "+r"(sum.word[0]), "+r"(sum.word[1])
                 : "r"(operand));
  }
  if constexpr (kInstruction == Instruction::kFp16IntoFp32) HEADROOM_MMA_INTO_FP32("m16n8k16", "f16");
  if constexpr (kInstruction == Instruction::kBf16IntoFp32) HEADROOM_MMA_INTO_FP32("m16n8k16", "bf16");
  if constexpr (kInstruction == Instruction::kTf32IntoFp32) HEADROOM_MMA_INTO_FP32("m16n8k8", "tf32");
}

#undef HEADROOM_MMA_INTO_FP32

// The compiler does not know that `zero` is 0, so it can neither merge the sums nor drop them.
template <Instruction kInstruction>
__global__ __launch_bounds__(kThreads) void issue_loop(unsigned zero, float* rates) {
  Sum sums[kSums];
#pragma unroll
  for (unsigned i = 0; i < kSums; ++i) sums[i] = {{zero << i, zero << i, zero << i, zero << i}};
  __syncthreads();
  const long long start = clock64();
#pragma unroll 8
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (Sum& sum : sums) issue<kInstruction>(sum, zero);
  }
  unsigned bits = 0;
#pragma unroll
  for (const Sum& sum : sums) bits |= sum.word[0] | sum.word[1] | sum.word[2] | sum.word[3];
  const bool wrong = __syncthreads_or(bits != 0) != 0;
  const auto clocks = static_cast<float>(clock64() - start);
  constexpr float kMultiplyAdds = 16 * 8 * (kInstruction == Instruction::kTf32IntoFp32 ? 8 : 16);
  if (threadIdx.x == 0) rates[blockIdx.x] = wrong ? 0 : kMultiplyAdds * kWarps * kSums * kSteps / clocks;
}

class CudaIssueLoops final : public IssueLoops {
 public:
  void launch(const GpuQueue& queue, Instruction instruction, float* rates) const override {
    const cuda::DeviceScope scope(queue.device);
    const std::array loops{issue_loop<Instruction::kFp16IntoFp16>, issue_loop<Instruction::kFp16IntoFp32>,
                           issue_loop<Instruction::kBf16IntoFp32>, issue_loop<Instruction::kTf32IntoFp32>};
    const auto loop = loops.at(static_cast<std::size_t>(instruction));
    loop<<<queue.sm_count, kThreads, 0, cuda::stream_of(queue)>>>(0, rates);
    cuda::check_launch("an mma.sync loop");
  }
};

const cuda::Export<IssueLoops, CudaIssueLoops> kIssueLoops;

}  // namespace
}  // namespace headroom::ceilings
