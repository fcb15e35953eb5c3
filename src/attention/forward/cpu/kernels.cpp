// Shares tiles among threads, the heaviest first.
#include "attention/forward/kernels.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <vector>

#include "attention/forward/cpu/tile_kernel.hpp"
#include "base/stopwatch.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::attention {
namespace {

constexpr double kSecondsBetweenReports = 0.05;

std::int64_t cost_of(const Tile& tile) {
  return std::int64_t{std::min(tile.row_end, cpu::kTileRows)} * (std::int64_t{tile.key_end} + 1);
}

std::vector<Tile> heaviest_first(const Schedule& schedule) {
  std::vector<Tile> tiles;
  for (int slot = 0; slot < slot_count(schedule.queries, cpu::kTileRows); ++slot) {
    if (const Tile tile = find_tile(schedule, cpu::kTileRows, slot); tile.row_end > 0) tiles.push_back(tile);
  }
  std::ranges::sort(tiles, std::greater{}, cost_of);
  return tiles;
}

/// Reports from the caller's thread while all threads work, and carries its exception out of the region.
class Watch {
 public:
  Watch(const Execution& execution, double total_cost) : execution_(execution), total_cost_(total_cost) {}

  void add_finished(std::int64_t cost) { finished_ += cost; }

  bool should_stop() {
    if (!stopped_ && omp_get_thread_num() == 0 && since_report_.seconds() > kSecondsBetweenReports) report();
    return stopped_;
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void report() noexcept {
    try {
      execution_.report(static_cast<double>(finished_) / total_cost_);
      since_report_ = {};
    } catch (...) {
      failure_ = std::current_exception();
      stopped_ = true;
    }
  }

  const Execution& execution_;
  double total_cost_;
  Stopwatch since_report_;
  std::exception_ptr failure_;
  std::atomic<std::int64_t> finished_ = 0;
  std::atomic<bool> stopped_ = false;
};

void run_tiles(const Job& job, const std::vector<Tile>& tiles, int threads, Watch& watch) {
  const std::size_t share = cpu::scratch_floats(job);
  const HostBuffer<float> scratch(threads * share, "attention's tiles");
  const std::function<bool()> should_stop = [&watch] { return watch.should_stop(); };
  const std::int64_t items = std::ssize(tiles) * job.q.heads;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (std::int64_t item = 0; item < items; ++item) {
    if (should_stop()) continue;
    const Tile& tile = tiles[item / job.q.heads];
    cpu::attend_tile(job, tile, static_cast<int>(item % job.q.heads),
                     scratch.data() + omp_get_thread_num() * share, should_stop);
    watch.add_finished(cost_of(tile));
  }
}

class CpuKernels final : public Kernels {
 public:
  [[nodiscard]] std::string obstacle(const Job& /*job*/) const override { return {}; }

  void prepare(const Job& /*job*/, const Execution& /*execution*/) const override {}

  [[nodiscard]] std::string_view run(const Job& job, const Execution& execution) const override {
    const std::vector<Tile> tiles = heaviest_first(job.schedule);
    double total_cost = 0;
    for (const Tile& tile : tiles) total_cost += static_cast<double>(cost_of(tile) * job.q.heads);
    const auto threads = std::clamp<std::int64_t>(std::ssize(tiles) * job.q.heads, 1, execution.threads);
    Watch watch(execution, total_cost);
    run_tiles(job, tiles, static_cast<int>(threads), watch);
    watch.rethrow();
    return cpu::instruction_set();
  }
};

}  // namespace

const Kernels& cpu_kernels() {
  static const CpuKernels kernels;
  return kernels;
}

}  // namespace headroom::attention
