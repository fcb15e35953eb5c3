// On the CPU, attend's kernels are as good for a few queries as for many.
#include "attention/decoding/kernels.hpp"

#include <vector>

#include "attention/decoding/step.hpp"
#include "attention/forward/kernels.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::attention::decoding {
namespace {

class CpuKernels final : public Kernels {
 public:
  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    const HostBuffer<std::byte> rotated(rotated_bytes(job), "the rotated queries");
    std::vector<std::int32_t> key_counts(job.q.entries);
    std::vector<float> lse(job.lse == nullptr ? 0 : row_count(job));
    const Scratch scratch{rotated.data(), key_counts.data(), lse.empty() ? nullptr : lse.data()};
    for (std::int64_t sequence = 0; sequence < job.q.entries; ++sequence) {
      key_counts[sequence] = key_count(job, sequence);
      for (std::int64_t i = 0; i < heads_to_prepare(job); ++i) prepare_head(job, scratch, sequence, i);
    }
    const std::string_view method = attention::cpu_kernels().run(as_attention(job, scratch), execution);
    for (std::int64_t sequence = 0; sequence < job.q.entries; ++sequence)
      finish_sequence(job, scratch, sequence, false);
    return method;
  }
};

}  // namespace

const Kernels& cpu_kernels() {
  static const CpuKernels kernels;
  return kernels;
}

}  // namespace headroom::attention::decoding
