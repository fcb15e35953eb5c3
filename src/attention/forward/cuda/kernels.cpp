// Chooses a kernel for the job, and queues it between whatever must run before and after it.
#include "attention/forward/kernels.hpp"

#include <cstdint>
#include <optional>

#include "attention/forward/cuda/chunks.hpp"
#include "attention/forward/cuda/sm80/variants.hpp"
#include "attention/forward/cuda/sm90/variants.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::attention::gpu {
namespace {

Variant prepared_variant(const Job& job, int device) {
  const std::optional<Variant> hopper = sm90::variant_for(job, device);
  const Variant variant = hopper ? *hopper : sm80::variant_for(job, device);
  cuda::allow_shared_bytes(variant.kernel, variant.shared_bytes);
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
  [[nodiscard]] std::string obstacle(const Job& job) const override { return obstacle_to(job); }

  void prepare(const Job& job, const Execution& execution) const override {
    const cuda::DeviceScope scope(execution.queue.device);
    prepared_variant(job, execution.queue.device);
  }

  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    const GpuQueue& queue = execution.queue;
    const cuda::DeviceScope scope(queue.device);
    Job chunked = job;
    ChunkedTensors copies(queue);
    for (Heads* input : {&chunked.q, &chunked.k, &chunked.v}) copies.read(*input);
    copies.write(chunked.out);
    const Variant variant = prepared_variant(chunked, queue.device);
    if (element_count(job.q) == 0) return variant.method;
    // For the whole card, so that a lane's answer has the same bits.
    Launch launch{chunked, plan_tiling(job, variant.shape, gpu_info(queue.device).sm_count)};
    const auto summary = summarise_mask(launch, variant.shape.block_keys, queue);
    const auto partial = allocate_partial_rows(launch, queue);
    variant.start(variant, launch, queue);
    if (launch.tiling.split_items() > 0) combine_splits(launch, queue);
    copies.deliver();
    return variant.method;
  }
};

const cuda::Export<Kernels, GpuKernels> kKernels;

}  // namespace
}  // namespace headroom::attention::gpu
