#include "attention/cost.hpp"

#include <array>
#include <numeric>

#include "attention/forward/job.hpp"

namespace headroom::attention {

constexpr CostModel kCostModel{.engine = "attend",
                               .start_seconds = 0.3,
                               .cpu_costs = {{{4e-5, -0.85}, {0, 0}, {2e-10, 0.7}, {1 / 1e11, 0.9}}},
                               .gpu_costs = [](const GpuRates& gpu) {
                                 constexpr GpuRates kH100;
                                 return CostTerms{5e-5, 0, kH100.memory / gpu.memory / 1.5e12,
                                                  kH100.fp16 / gpu.fp16 / 600e12};
                               }};

Work attend_work(const AttendSize& size) {
  const std::array tensors{size.query_bytes, size.key_bytes, size.value_bytes, size.output_bytes,
                           size.mask_bytes};
  const double bytes = std::accumulate(tensors.begin(), tensors.end(), 0.0);
  Work work{.model = &kCostModel, .terms = {1, 0, bytes, size.operations}, .gpu_bytes = bytes};
  for (const double tensor : tensors) add_copy(work.terms, tensor);
  return work;
}

namespace {

/// `copies` of each tensor are moved, and so many `products` are taken for each of the forward pass's two.
Work scaled_work(const AttendBatch& batch, const AttendOptions& options, double copies, double products) {
  const auto bytes = [&](const Heads& view) {
    return copies * static_cast<double>(packed_bytes(batch.type, view));
  };
  AttendBatch unmasked = batch;
  unmasked.mask = {};
  return attend_work({.query_bytes = bytes(batch.q),
                      .key_bytes = bytes(batch.k),
                      .value_bytes = bytes(batch.v),
                      .output_bytes = bytes(packed_output(batch, nullptr)),
                      .mask_bytes = static_cast<double>(mask_bytes(batch)),
                      .operations = products * count_operations(unmasked, options.causal, options.window)});
}

}  // namespace

Work work_of(const AttendBatch& batch, const AttendOptions& options) {
  return scaled_work(batch, options, 1, 1);
}

Work backward_work_of(const AttendBatch& batch, const AttendOptions& options) {
  return scaled_work(batch, options, 2, kBackwardOperations);
}

}  // namespace headroom::attention
