#include "cuda/divergence_kernel.hpp"

#include <cuda_bf16.h>

#include "divergence_thread.hpp"
#include "runtime/cuda/calls.hpp"

namespace headroom::bench {
namespace {

constexpr int kThreads = 128;

// divergence.py knows this kernel by its name.
__global__ void __launch_bounds__(kThreads)
    thread_per_query(attention::Job job, const Query* order, int threads, int longest) {
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  const int head = blockIdx.y;
  if (thread >= threads) return;
  const Query query = order[thread];
  const StudyAnswer answer = attend_query(job, query, head, longest);
  if (query.keys == 0) return;
  auto* out = static_cast<__nv_bfloat162*>(job.out.data) +
              (query.token * job.out.token_stride + head * job.out.head_stride) / 2;
#pragma unroll
  for (int d = 0; d < kStudyDim; d += 2) {
    out[d / 2] = __floats2bfloat162_rn(answer.out.values[d], answer.out.values[d + 1]);
  }
  job.lse[head * job.q.tokens + query.token] = answer.lse;
}

}  // namespace

void launch_thread_per_query(const attention::Job& job, std::span<const Query> order, int longest,
                             const GpuQueue& queue) {
  const cuda::DeviceScope scope(queue.device);
  const int threads = static_cast<int>(order.size());
  const dim3 grid(ceil_div(threads, kThreads), job.q.heads);
  thread_per_query<<<grid, kThreads, 0, cuda::stream_of(queue)>>>(job, order.data(), threads, longest);
  cuda::check_launch("attention with one thread a query");
}

}  // namespace headroom::bench
