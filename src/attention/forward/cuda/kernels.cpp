// Chooses a kernel for the job, and queues it between whatever must run before and after it.
#include "attention/forward/kernels.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <optional>

#include "attention/forward/cuda/sm80/variants.hpp"
#include "attention/forward/cuda/sm90/variants.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::attention::gpu {
namespace {

/// So that it fits in an int as bytes.
constexpr std::int64_t kLargestTokenStride = (1 << 30) - 1;

bool lies_in_chunks(const Heads& view) {
  const auto is_whole = [](std::int64_t count, std::int64_t stride) {
    return count <= 1 || stride % kChunkElements == 0;
  };
  return reinterpret_cast<std::uintptr_t>(view.data) % sizeof(uint4) == 0 && view.dim % kChunkElements == 0 &&
         is_whole(view.entries, view.entry_stride) && is_whole(view.tokens, view.token_stride) &&
         is_whole(view.heads, view.head_stride) &&
         (view.tokens <= 1 || view.token_stride <= kLargestTokenStride);
}

/// A job whose tensors lie in whole chunks: those that did not are replaced by padded copies.
class ChunkedJob {
 public:
  ChunkedJob(const Job& job, const GpuQueue& queue) : job_(job), out_(job.out), queue_(queue) {
    for (Heads* input : {&job_.q, &job_.k, &job_.v}) {
      if (lies_in_chunks(*input)) continue;
      const HeadsView<void> copy = allocate_like(*input);
      copy_heads(*input, copy, queue);
      *input = copy;
    }
    if (!lies_in_chunks(out_)) job_.out = allocate_like(out_);
  }

  [[nodiscard]] const Job& job() const { return job_; }

  void deliver() const {
    if (job_.out.data != out_.data) copy_heads(job_.out, out_, queue_);
  }

 private:
  HeadsView<void> allocate_like(Heads view) {
    view.dim = round_up(view.dim, kChunkElements);
    DeviceBuffer<std::uint16_t>& copy = copies_.at(used_++);
    if (element_count(view) > 0) copy = {queue_, static_cast<std::size_t>(element_count(view))};
    return packed_like(view, copy.data());
  }

  Job job_;
  HeadsView<void> out_;
  const GpuQueue& queue_;
  std::array<DeviceBuffer<std::uint16_t>, 4> copies_;
  std::size_t used_ = 0;
};

// The limit on shared memory belongs to the current context, so it is raised on every call and not
// remembered.
Variant prepared_variant(const Job& job, int device) {
  const std::optional<Variant> hopper = sm90::variant_for(job, device);
  const Variant variant = hopper ? *hopper : sm80::variant_for(job, device);
  cuda::check(
      cudaFuncSetAttribute(variant.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, variant.shared_bytes),
      "reserving shared memory for attention");
  return variant;
}

DeviceBuffer<float> allocate_partial_rows(Launch& launch, const GpuQueue& queue) {
  const Tiling& tiling = launch.tiling;
  if (tiling.split_items() == 0) return {};
  const int rows = std::min<int>(tiling.tile_tokens, launch.job.schedule.queries.tokens) << tiling.pack_shift;
  const std::int64_t all_rows = std::int64_t{rows} * (tiling.work_items() - tiling.whole_items);
  const std::int64_t values = all_rows * launch.job.out.dim;
  DeviceBuffer<float> memory(queue, values + 2 * all_rows);
  launch.partial = {memory.data(), reinterpret_cast<float2*>(memory.data() + values), rows};
  return memory;
}

class GpuKernels final : public Kernels {
 public:
  [[nodiscard]] std::string obstacle(const Job& job) const override {
    if (!element_traits(job.type).runs_on_gpu)
      return fmt::format("the GPU takes bf16 and fp16, not {}", element_name(job.type));
    if (const std::int64_t dim = std::max(job.q.dim, job.v.dim); dim > kLargestDim)
      return fmt::format("the GPU takes head sizes up to {}, not {}", kLargestDim, dim);
    return {};
  }

  void prepare(const Job& job, const Execution& execution) const override {
    const cuda::DeviceScope scope(execution.queue.device);
    prepared_variant(job, execution.queue.device);
  }

  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    const GpuQueue& queue = execution.queue;
    const cuda::DeviceScope scope(queue.device);
    const ChunkedJob chunked(job, queue);
    const Variant variant = prepared_variant(chunked.job(), queue.device);
    if (element_count(job.q) == 0) return variant.method;
    // For the whole card, so that a lane's answer has the same bits.
    Launch launch{chunked.job(), plan_tiling(job, variant.shape, gpu_info(queue.device).sm_count)};
    const auto summary = summarise_mask(launch, variant.shape.block_keys, queue);
    const auto partial = allocate_partial_rows(launch, queue);
    variant.start(variant, launch, queue);
    if (launch.tiling.split_items() > 0) combine_splits(launch, queue);
    chunked.deliver();
    return variant.method;
  }
};

const cuda::Export<Kernels, GpuKernels> kKernels;

}  // namespace
}  // namespace headroom::attention::gpu
