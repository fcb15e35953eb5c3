#include "attention/forward/kernels.hpp"

#include <fmt/format.h>

#include <cstdint>
#include <limits>

#include "attention/forward/cuda/sm80/launch.hpp"
#include "attention/forward/cuda/sm90/launch.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::attention {
namespace {

constexpr std::int64_t kVectorBytes = 16;
constexpr std::int64_t kVectorElements = 8;
constexpr std::int64_t kLargestCount = std::numeric_limits<std::int32_t>::max();

void require_vector_rows(std::string_view name, const Heads& view) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(view.data) % kVectorBytes == 0 &&
                       (view.tokens == 1 || view.token_stride % kVectorElements == 0) &&
                       (view.heads == 1 || view.head_stride % kVectorElements == 0);
  if (view.tokens > 0 && !aligned) {
    throw InputError(
        fmt::format("on a GPU every head of {} must start on a 16-byte boundary: pass a copy", name));
  }
  if (view.tokens > 1 && view.token_stride > kLargestCount) {
    throw InputError(fmt::format("on a GPU the token stride of {} must be below 2^31", name));
  }
}

class GpuKernels final : public Kernels {
 public:
  [[nodiscard]] std::string obstacle(const Job& job) const override {
    if (!element_traits(job.type).runs_on_gpu)
      return fmt::format("the GPU takes bf16 and fp16, not {}", element_name(job.type));
    if (job.q.dim > sm80::kLargestDim || job.q.dim % kVectorElements != 0) {
      return fmt::format("the GPU takes head sizes that are multiples of 8 up to {}, not {}",
                         sm80::kLargestDim, job.q.dim);
    }
    if (sm80::block_count(job) > kLargestCount) return "the GPU takes fewer than 2^31 tiles in one call";
    return {};
  }

  void prepare(const Job& job, const Execution& execution) const override {
    const cuda::DeviceScope scope(execution.queue.device);
    sm90::suits(job, execution.queue.device) ? sm90::prepare(job) : sm80::prepare(job);
  }

  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    require_vector_rows("q", job.q);
    require_vector_rows("k", job.k);
    require_vector_rows("v", job.v);
    require_vector_rows("out", job.out);
    const cuda::DeviceScope scope(execution.queue.device);
    if (sm90::suits(job, execution.queue.device)) {
      sm90::launch(job, execution.queue);
      return "wgmma";
    }
    sm80::launch(job, cuda::stream_of(execution.queue));
    return "mma.sync";
  }
};

const cuda::Export<Kernels, GpuKernels> kKernels;

}  // namespace
}  // namespace headroom::attention
