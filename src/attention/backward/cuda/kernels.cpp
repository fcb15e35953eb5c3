// Queues the kernels of a backward pass: that of the queries, which leaves each query's statistics, and then
// those that read them.
#include "attention/backward/kernels.hpp"

#include <optional>

#include "attention/backward/cuda/variants.hpp"
#include "attention/forward/cuda/chunks.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::attention::gpu::backward {
namespace {

Variant prepared_variant(const BackwardJob& job, Side side, int device) {
  const std::optional<Variant> on_hopper = hopper::variant_for(job, side, device);
  const Variant variant = on_hopper ? *on_hopper : portable::variant_for(job, side, device);
  cuda::allow_shared_bytes(variant.kernel, variant.shared_bytes);
  return variant;
}

DeviceBuffer<uint4> summarise_cells(Launch& launch, const GpuQueue& queue) {
  if (launch.job.mask.data == nullptr) return {};
  gpu::Launch forward{launch.job, {.tile_tokens = kCellTokens}};
  DeviceBuffer<uint4> memory = summarise_mask(forward, kCellTokens, queue);
  launch.mask = forward.mask;
  return memory;
}

std::string_view run_side(Launch& launch, Side side, const GpuQueue& queue) {
  const BackwardJob& job = launch.job;
  const Variant variant = prepared_variant(job, side, queue.device);
  // For the whole card, so that a lane's answer has the same bits.
  launch.plan = plan_side(job, side, variant.rows, variant.block_columns, variant.blocks_per_sm,
                          gpu_info(queue.device).sm_count);
  const Tiling& tiling = launch.plan.tiling;
  if (element_count(side == Side::kQueries ? job.q : job.k) == 0) return variant.method;
  DeviceBuffer<float> partial;
  if (tiling.split_items() > 0)
    partial = {queue, static_cast<std::size_t>(tiling.work_items() * (job.k.dim + job.v.dim) * variant.rows)};
  launch.partial = partial.data();
  variant.start(variant, launch, queue);
  if (tiling.split_items() > 0) join_key_splits(launch, queue);
  return variant.method;
}

class GpuBackwardKernels final : public BackwardKernels {
 public:
  [[nodiscard]] std::string obstacle(const BackwardJob& job) const override { return obstacle_to(job); }

  void prepare(const BackwardJob& job, const Execution& execution) const override {
    const cuda::DeviceScope scope(execution.queue.device);
    for (const Side side : {Side::kQueries, Side::kKeys}) prepared_variant(job, side, execution.queue.device);
  }

  [[nodiscard]] std::string_view run(const BackwardJob& given, const Execution& execution) const override {
    const GpuQueue& queue = execution.queue;
    const cuda::DeviceScope scope(queue.device);
    Launch launch{given};
    BackwardJob& job = launch.job;
    ChunkedTensors copies(queue);
    for (Heads* input : {&job.q, &job.k, &job.v, &job.d_out}) copies.read(*input);
    copies.read(job.out);
    for (HeadsView<void>* gradient : {&job.dq, &job.dk, &job.dv}) copies.write(*gradient);
    const DeviceBuffer<QueryStats> stats(queue, token_count(job.q) * job.q.heads);
    launch.stats = stats.data();
    const auto summary = summarise_cells(launch, queue);
    const std::string_view method = run_side(launch, Side::kQueries, queue);
    if (job.d_bias.data != nullptr) sum_bias_gradient(launch, queue);
    if (job.d_sinks != nullptr) sum_sink_gradients(launch, queue);
    run_side(launch, Side::kKeys, queue);
    copies.deliver();
    return method;
  }
};

const cuda::Export<BackwardKernels, GpuBackwardKernels> kKernels;

}  // namespace
}  // namespace headroom::attention::gpu::backward
