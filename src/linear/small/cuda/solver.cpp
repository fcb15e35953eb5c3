#include <algorithm>

#include "linear/small/cuda/launch.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::small {
namespace {

class Solver final : public GpuSolver {
 public:
  [[nodiscard]] std::vector<Index> solve(const Job& job, const GpuQueue& queue,
                                         std::span<Outcome> outcomes) const override {
    const cuda::DeviceScope scope(queue.device);
    // The outcomes lie just before the count, so that one copy brings both.
    const std::size_t before = outcomes.size_bytes() / sizeof(Bits);
    const DeviceBuffer<Bits> memory(queue, before + job.count + 1);
    const Results results{memory.data() + before,
                          outcomes.empty() ? nullptr : reinterpret_cast<Outcome*>(memory.data())};
    gpu_runtime().fill(queue, results.left, 0, sizeof(Bits));
    (suits_teams(job) ? solve_by_teams : solve_blocked)(job, queue, results);
    std::vector<Bits> words(before + 1);
    memory.download(words);
    std::ranges::copy(std::as_bytes(std::span(words).first(before)),
                      std::as_writable_bytes(outcomes).begin());
    if (words.back() == 0) return {};
    words.resize(words.size() + words.back());
    memory.download(words);
    std::vector<Index> systems(words.begin() + static_cast<Index>(before) + 1, words.end());
    std::ranges::sort(systems);
    return systems;
  }
};

const cuda::Export<GpuSolver, Solver> kSolver;

}  // namespace
}  // namespace headroom::linear::small
