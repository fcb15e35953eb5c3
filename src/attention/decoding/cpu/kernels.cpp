#include "attention/decoding/kernels.hpp"

#include <cstring>
#include <vector>

#include "attention/decoding/cpu/piece_kernel.hpp"
#include "attention/decoding/plan.hpp"
#include "attention/forward/cpu/tile_kernel.hpp"
#include "base/element.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::attention::decoding {
namespace {

// Not the number of threads, so that the answer does not depend on it.
constexpr int kWorkers = 256;

void append(const Job& job, const Entries& source, const EntriesView<void>& cache) {
  for (std::int64_t sequence = 0; sequence < job.q.entries; ++sequence) {
    for (std::int64_t token = 0; token < source.tokens; ++token) {
      const Slot slot = slot_of(job, sequence, cached_keys(job, sequence) + token);
      for (std::int64_t head = 0; head < source.heads; ++head) {
        std::memmove(row_at(job.type, cache, slot.page, slot.token, head),
                     row_at(job.type, source, sequence, token, head), source.dim * element_bytes(job.type));
      }
    }
  }
}

void merge(const Job& job, const Plan& plan, int threads) {
  constexpr std::int64_t kWorthThreads = 256;
  const auto dim = static_cast<int>(job.q.dim);
#pragma omp parallel num_threads(threads) if (row_count(job) > kWorthThreads)
  {
    std::vector<float> values(dim);
#pragma omp for
    for (std::int64_t row = 0; row < row_count(job); ++row) {
      const MergedRow merged = merge_row(job, plan, row, 0, dim, values.data());
      for (int d = 0; d < dim; ++d) store_element(job.type, merged.out, d, values[d]);
      if (job.lse != nullptr) job.lse[row] = merged.lse;
    }
  }
}

class CpuKernels final : public Kernels {
 public:
  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    std::vector<std::int64_t> starts(job.q.entries + 1);
    for (std::int64_t i = 0; i < job.q.entries; ++i) starts[i + 1] = starts[i] + steps_of(job, i);
    const int shares = share_count(job, kWorkers);
    const HostBuffer<float> partials(partial_floats(job, shares), "decoding's partial rows");
    const Plan plan{.shares = shares, .starts = starts.data(), .partials = partials.data()};
    append(job, job.new_k, job.k_cache);
    append(job, job.new_v, job.v_cache);
    if (row_count(job) == 0) return cpu::instruction_set();
    share_tasks(std::int64_t{shares} * workers_per_share(job), execution.threads, execution,
                [&](std::size_t worker, int /*thread*/, const Checkpoint& checkpoint) {
                  for_each_piece(job, plan, static_cast<int>(worker), [&](const Piece& piece) {
                    attend_piece_on_cpu(job, piece);
                    checkpoint();
                  });
                });
    merge(job, plan, execution.threads);
    return cpu::instruction_set();
  }
};

}  // namespace

const Kernels& cpu_kernels() {
  static const CpuKernels kernels;
  return kernels;
}

}  // namespace headroom::attention::decoding
