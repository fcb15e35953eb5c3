#include "attention/cost.hpp"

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
  const double bytes = 2 * (size.query_bytes + size.key_bytes);
  Work work{.model = &kCostModel, .terms = {1, 0, bytes, size.operations}, .gpu_bytes = bytes};
  for (const double tensor : {size.query_bytes, size.key_bytes, size.key_bytes, size.query_bytes})
    add_copy(work.terms, tensor);
  return work;
}

Work work_of(const AttendBatch& batch, const AttendOptions& options) {
  const auto bytes = [&](const Heads& view) {
    return static_cast<double>(element_count(view) * element_bytes(batch.type));
  };
  return attend_work({.query_bytes = bytes(batch.q),
                      .key_bytes = bytes(batch.k),
                      .operations = count_operations(batch, options.causal, options.window)});
}

}  // namespace headroom::attention
