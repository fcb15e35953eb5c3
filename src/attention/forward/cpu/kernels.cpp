// Shares tiles among threads, the heaviest first.
#include "attention/forward/kernels.hpp"

#include <omp.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "attention/forward/cpu/tile_kernel.hpp"
#include "attention/forward/cpu/watch.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::attention {
namespace {

void run_plan(const Job& job, const cpu::TilePlan& plan, const Execution& execution) {
  const std::int64_t key_heads = job.k.heads;
  double total_cost = 0;
  int most_rows = 0;
  for (const cpu::Tile& tile : plan.tiles) {
    total_cost += tile.cost() * static_cast<double>(key_heads);
    most_rows = std::max(most_rows, tile.rows);
  }
  const std::int64_t items = std::ssize(plan.tiles) * key_heads;
  const int threads = clamped(items, 1, execution.threads);
  const std::size_t share = cpu::scratch_floats(job, most_rows);
  const HostBuffer<float> memory(threads * share + plan.partial_rows * key_heads * cpu::partial_width(job),
                                 "attention's tiles");
  const cpu::MaskSummary mask(job, threads);
  cpu::Watch watch(execution, total_cost);
  const std::function<bool()> should_stop = [&watch] { return watch.should_stop(); };
  const cpu::TileContext context{job, mask, memory.data() + threads * share, should_stop};
#pragma omp parallel num_threads(threads)
  {
    float* scratch = memory.data() + omp_get_thread_num() * share;
    // Neighbouring items take different heads of the same tokens, which are neighbours in memory.
#pragma omp for schedule(dynamic) nowait
    for (std::int64_t item = 0; item < items; ++item) {
      if (should_stop()) continue;
      const cpu::Tile& tile = plan.tiles[item / key_heads];
      cpu::attend_tile(context, tile, static_cast<int>(item % key_heads), scratch);
      watch.add_finished(tile.cost());
    }
    if (!plan.split_tiles.empty()) {
#pragma omp barrier
    }
#pragma omp for schedule(dynamic) nowait
    for (std::int64_t item = 0; item < std::ssize(plan.split_tiles) * key_heads; ++item) {
      if (should_stop()) continue;
      cpu::join_splits(context, plan.split_tiles[item / key_heads], static_cast<int>(item % key_heads),
                       scratch);
    }
  }
  watch.rethrow();
}

class CpuKernels final : public Kernels {
 public:
  [[nodiscard]] std::string obstacle(const Job& /*job*/) const override { return {}; }

  void prepare(const Job& /*job*/, const Execution& /*execution*/) const override {}

  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    run_plan(job, cpu::plan_tiles(job.schedule, job.group, job.k.heads), execution);
    return cpu::instruction_set();
  }
};

}  // namespace

const Kernels& cpu_kernels() {
  static const CpuKernels kernels;
  return kernels;
}

}  // namespace headroom::attention
