// A plain step takes the piece kernel, which reads the cache as fast as a copy does. The rest is attend's
// work.
#include "attention/decoding/kernels.hpp"

#include <cstdint>
#include <string>

#include "attention/decoding/cuda/launch.hpp"
#include "attention/forward/kernels.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::attention::decoding {
namespace {

constexpr std::int64_t kVectorBytes = 16;
constexpr std::int64_t kVectorElements = 8;
/// Each 16 rows read the keys again.
constexpr std::int64_t kMostPieceRows = 32;

bool lies_in_vectors(const Entries& view) {
  const auto is_whole = [](std::int64_t count, std::int64_t stride) {
    return count == 1 || stride % kVectorElements == 0;
  };
  return view.entries == 0 || view.tokens == 0 ||
         (reinterpret_cast<std::uintptr_t>(view.data) % kVectorBytes == 0 &&
          is_whole(view.entries, view.entry_stride) && is_whole(view.tokens, view.token_stride) &&
          is_whole(view.heads, view.head_stride));
}

bool suits_pieces(const Job& job) {
  return job.q.tokens * job.group <= kMostPieceRows && job.alibi_slopes == nullptr && job.sinks == nullptr &&
         job.q.dim % kVectorElements == 0 && job.v_cache.dim == job.q.dim && lies_in_vectors(job.q) &&
         lies_in_vectors(job.k_cache) && lies_in_vectors(job.v_cache) && lies_in_vectors(job.new_k) &&
         lies_in_vectors(job.new_v) && lies_in_vectors(job.out);
}

class GpuKernels final : public Kernels {
 public:
  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    const auto& forward = from_module<attention::Kernels>();
    if (const std::string obstacle = forward.obstacle(as_attention(job, {})); !obstacle.empty())
      throw InputError(obstacle);
    const GpuQueue& queue = execution.queue;
    const cuda::DeviceScope scope(queue.device);
    const DeviceBuffer<std::byte> rotated(queue, rotated_bytes(job));
    if (suits_pieces(job)) {
      launch_pieces(job, {.rotated_q = rotated.data()}, queue);
      return "mma.sync";
    }
    const DeviceBuffer<std::int32_t> key_counts(queue, job.q.entries);
    const DeviceBuffer<float> lse(queue, job.lse == nullptr ? 0 : row_count(job));
    const Scratch scratch{rotated.data(), key_counts.data(), lse.data()};
    launch_preparation(job, scratch, queue);
    const std::string_view method = forward.run(as_attention(job, scratch), execution);
    launch_finish(job, scratch, queue);
    return method;
  }
};

const cuda::Export<Kernels, GpuKernels> kKernels;

}  // namespace
}  // namespace headroom::attention::decoding
