#include "attention/decoding/cuda/launch.hpp"

#include "attention/decoding/cuda/piece.cuh"
#include "attention/decoding/plan.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::attention::decoding {
namespace {

constexpr int kThreads = 256;
constexpr int kMostBlocks = 1 << 16;

/// For one block, whose threads each take a run of sequences.
__device__ void count_steps(const Job& job, const Plan& plan) {
  __shared__ std::int64_t run_steps[kThreads];
  const auto sequences = static_cast<int>(job.q.entries);
  const std::int64_t run = ceil_div(sequences, kThreads);
  const int begin = clamped(threadIdx.x * run, 0, sequences);
  const int end = clamped(begin + run, 0, sequences);
  std::int64_t steps = 0;
  for (int sequence = begin; sequence < end; ++sequence) steps += steps_of(job, sequence);
  run_steps[threadIdx.x] = steps;
  __syncthreads();
  if (threadIdx.x == 0) plan.starts[0] = 0;
  if (begin == end) return;
  steps = 0;
  for (unsigned earlier = 0; earlier < threadIdx.x; ++earlier) steps += run_steps[earlier];
  for (int sequence = begin; sequence < end; ++sequence) {
    steps += steps_of(job, sequence);
    plan.starts[sequence + 1] = steps;
  }
}

__device__ void append_token(const Job& job, std::int64_t sequence, std::int64_t token) {
  const Slot slot = slot_of(job, sequence, cached_keys(job, sequence) + token);
  if (slot.page < 0) return;
  const auto chunks = static_cast<unsigned>(job.q.dim / kChunkElements);
  for (unsigned i = threadIdx.x; i < job.new_k.heads * chunks; i += kThreads) {
    const auto copy = [&](const Entries& source, const EntriesView<void>& cache) {
      reinterpret_cast<uint4*>(row_at(job.type, cache, slot.page, slot.token, i / chunks))[i % chunks] =
          reinterpret_cast<const uint4*>(row_at(job.type, source, sequence, token, i / chunks))[i % chunks];
    };
    copy(job.new_k, job.k_cache);
    copy(job.new_v, job.v_cache);
  }
}

/// Block 0 plans while the others append.
__global__ void __launch_bounds__(kThreads) plan_and_append(const __grid_constant__ Job job, Plan plan) {
  if (blockIdx.x == 0) {
    count_steps(job, plan);
    return;
  }
  for (std::int64_t i = blockIdx.x - 1; i < job.q.entries * job.new_k.tokens; i += gridDim.x - 1) {
    append_token(job, i / job.new_k.tokens, i % job.new_k.tokens);
  }
}

template <class Element, int kDim>
__global__ void __launch_bounds__(kWarpSize) attend_pieces(const __grid_constant__ Job job, Plan plan) {
  extern __shared__ uint4 shared[];
  const auto ring = shared_address(shared);
  for_each_piece(job, plan, static_cast<int>(blockIdx.x),
                 [&](const Piece& piece) { attend_piece<Element, kDim>(job, piece, ring); });
}

/// Each thread merges two elements of a row.
template <class Element>
__global__ void __launch_bounds__(kThreads) merge_rows(const __grid_constant__ Job job, Plan plan) {
  const std::int64_t row_pairs = job.q.dim / 2;
  for (std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x; i < row_count(job) * row_pairs;
       i += std::int64_t{gridDim.x} * kThreads) {
    const auto pair = static_cast<int>(i % row_pairs);
    float values[2];
    const MergedRow merged = merge_row(job, plan, i / row_pairs, 2 * pair, 2, values);
    reinterpret_cast<std::uint32_t*>(merged.out)[pair] = pack<Element>(values[0], values[1]);
    if (pair == 0 && job.lse != nullptr) job.lse[i / row_pairs] = merged.lse;
  }
}

/// A warp takes one head of one token.
__global__ void __launch_bounds__(kThreads) prepare_heads(const __grid_constant__ Job job, Scratch scratch) {
  const std::int64_t thread = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const std::int64_t threads = std::int64_t{gridDim.x} * kThreads;
  for (std::int64_t sequence = thread; scratch.key_counts != nullptr && sequence < job.q.entries;
       sequence += threads)
    scratch.key_counts[sequence] = key_count(job, sequence);
  const std::int64_t each = heads_to_prepare(job);
  for (std::int64_t i = thread / kWarpSize; i < job.q.entries * each; i += threads / kWarpSize)
    prepare_head(job, scratch, i / each, i % each, lane_id(), kWarpSize);
}

/// A block takes one sequence.
__global__ void __launch_bounds__(kThreads)
    finish_sequences(const __grid_constant__ Job job, Scratch scratch) {
  const auto lane = static_cast<int>(threadIdx.x);
  for (std::int64_t sequence = blockIdx.x; sequence < job.q.entries; sequence += gridDim.x) {
    const bool is_faulty =
        __syncthreads_or(static_cast<int>(finds_fault(job, sequence, lane, kThreads))) != 0;
    finish_sequence(job, scratch, sequence, is_faulty, lane, kThreads);
  }
}

struct Variant {
  void (*kernel)(Job, Plan);
  void (*merge)(Job, Plan);
  int shared_bytes;
};

template <int kDim>
Variant variant_for(ElementType type) {
  return with_gpu_element(type, []<class Element>(Element) {
    return Variant{attend_pieces<Element, kDim>, merge_rows<Element>, Ring<kDim>::kBytes};
  });
}

Variant variant_for(const Job& job) {
  if (job.q.dim <= 64) return variant_for<64>(job.type);
  return job.q.dim <= 128 ? variant_for<128>(job.type) : variant_for<256>(job.type);
}

// The limit belongs to the current context, so it is raised on every call and not remembered.
int reserve_workers(const Variant& variant) {
  cuda::check(
      cudaFuncSetAttribute(variant.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, variant.shared_bytes),
      "reserving shared memory for decoding");
  int per_sm = 0;
  cuda::check(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, variant.kernel, kWarpSize, variant.shared_bytes),
      "sizing the grid for decoding");
  return per_sm;
}

}  // namespace

void launch_preparation(const Job& job, const Scratch& scratch, const GpuQueue& queue) {
  const std::int64_t threads = job.q.entries * std::max<std::int64_t>(heads_to_prepare(job) * kWarpSize, 1);
  const int blocks = clamped(ceil_div(threads, kThreads), 1, kMostBlocks);
  prepare_heads<<<blocks, kThreads, 0, cuda::stream_of(queue)>>>(job, scratch);
  cuda::check_launch("appending to the cache");
}

void launch_finish(const Job& job, const Scratch& scratch, const GpuQueue& queue) {
  finish_sequences<<<clamped(job.q.entries, 1, kMostBlocks), kThreads, 0, cuda::stream_of(queue)>>>(job,
                                                                                                    scratch);
  cuda::check_launch("finishing decoded rows");
}

void launch_pieces(const Job& step, const Scratch& scratch, const GpuQueue& queue) {
  Job job = step;
  const bool rotates = job.rotary.pairs > 0;
  if (rotates) {
    launch_preparation(step, scratch, queue);
    job.q = rotated_queries(step, scratch);
  }
  const Variant variant = variant_for(job);
  const int shares = share_count(job, queue.sm_count * reserve_workers(variant));
  const std::int64_t start_count = job.q.entries + 1;
  const DeviceBuffer<std::int64_t> memory(queue, start_count + partial_floats(job, shares) / 2);
  const Plan plan{.shares = shares,
                  .starts = memory.data(),
                  .partials = reinterpret_cast<float*>(memory.data() + start_count)};
  cudaStream_t stream = cuda::stream_of(queue);
  const int appending = rotates ? 0 : clamped(job.q.entries * job.new_k.tokens, 0, kMostBlocks);
  plan_and_append<<<1 + appending, kThreads, 0, stream>>>(job, plan);
  cuda::check_launch("appending to the cache");
  if (row_count(job) == 0) return;
  variant.kernel<<<shares * workers_per_share(job), kWarpSize, variant.shared_bytes, stream>>>(job, plan);
  cuda::check_launch("decoding");
  const int merging = clamped(ceil_div(row_count(job) * job.q.dim / 2, kThreads), 1, kMostBlocks);
  variant.merge<<<merging, kThreads, 0, stream>>>(job, plan);
  cuda::check_launch("merging decoded rows");
}

}  // namespace headroom::attention::decoding
