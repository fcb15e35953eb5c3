#include "attention/decoding/kernels.hpp"

#include <fmt/format.h>

#include <cstdint>

#include "attention/decoding/cuda/launch.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::attention::decoding {
namespace {

constexpr std::int64_t kVectorBytes = 16;
constexpr std::int64_t kVectorElements = 8;

void require_vector_rows(std::string_view name, const Entries& view) {
  const auto is_whole = [](std::int64_t count, std::int64_t stride) {
    return count == 1 || stride % kVectorElements == 0;
  };
  const bool aligned = reinterpret_cast<std::uintptr_t>(view.data) % kVectorBytes == 0 &&
                       is_whole(view.entries, view.entry_stride) &&
                       is_whole(view.tokens, view.token_stride) && is_whole(view.heads, view.head_stride);
  if (view.entries > 0 && view.tokens > 0 && !aligned) {
    throw InputError(fmt::format("on a GPU every head of {} must start on a 16-byte boundary", name));
  }
}

class GpuKernels final : public Kernels {
 public:
  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    if (!element_traits(job.type).runs_on_gpu)
      throw InputError(fmt::format("the GPU takes bf16 and fp16, not {}", element_name(job.type)));
    if (job.q.dim > kLargestGpuDim || job.q.dim % kVectorElements != 0) {
      throw InputError(fmt::format("the GPU takes head sizes that are multiples of 8 up to {}, not {}",
                                   kLargestGpuDim, job.q.dim));
    }
    require_vector_rows("q", job.q);
    require_vector_rows("k_cache", job.k_cache);
    require_vector_rows("v_cache", job.v_cache);
    require_vector_rows("the new k", job.new_k);
    require_vector_rows("the new v", job.new_v);
    require_vector_rows("out", job.out);
    const cuda::DeviceScope scope(execution.queue.device);
    launch(job, execution.queue);
    return "mma.sync";
  }
};

const cuda::Export<Kernels, GpuKernels> kKernels;

}  // namespace
}  // namespace headroom::attention::decoding
