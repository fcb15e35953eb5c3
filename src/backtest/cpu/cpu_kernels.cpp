// Shares each step of a tile among the threads.
#include <algorithm>
#include <span>
#include <vector>

#include "backtest/accounts/extremes.hpp"
#include "backtest/accounts/stops.hpp"
#include "backtest/cpu/vector_kernels.hpp"
#include "backtest/kernels.hpp"
#include "backtest/signals/logic.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::backtest {
namespace {

/// Keeps the buffer of the last batch where it is large enough.
template <class T>
void make_room(HostBuffer<T>& buffer, std::size_t size) {
  if (size <= buffer.size()) return;
  buffer = {};
  buffer = HostBuffer<T>(size, "a tile of the sweep");
}

class CpuKernels final : public HostKernels {
 public:
  CpuKernels(const Market& market, std::vector<Axis> axes, int threads)
      : market_(market), axes_(std::move(axes)), threads_(threads), values_(axes_.size()) {}

  // Independent of the thread count, so that the last digit of a result is too.
  [[nodiscard]] Capacity capacity() const override {
    return {.batch_combinations = 1 << 16,
            .batch_bytes = 512 << 20,
            .tile_bytes = 32 << 20,
            .least_runs = 2 * kRunAlignment,
            .run_multiple = 2 * kRunAlignment,
            .walk_tasks = 128};
  }

  void begin(const Plan& plan) override {
    plan_ = &plan;
    std::vector<AxisMemory> memory;
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      make_room(values_[axis], plan.axes[axis].value_count());
      memory.push_back({values_[axis].data(), plan.axes[axis].weights.data()});
    }
    tiles_ = SeriesTiles(plan, axes_, memory);
    make_room(planes_, plan.word_count());
    make_room(extremes_, table_count(plan.shape().runs, plan.has_stops) * kRunExtremes);
    watches_.assign(plan.has_stops ? plan.combinations.size() : 0, {});
    histories_.assign(plan.combinations.size(), Stretch::opening());
    pieces_.resize(plan.piece_count());
    passages_.resize(plan.piece_count());
  }

  void compute_series(int axis, const Tile& tile) override {
    const SeriesPlan& plan = plan_->axes[axis];
    const SeriesTile& to = tiles_.move_to(axis, tile);
    int begin = 0;
    for (const int end : plan.stage_ends) {
      for_each(end - begin, [&](int i) { compute(plan.series[begin + i], to); });
      begin = end;
    }
  }

  void compare(const Tile& tile) override {
    const TileLogic logic = logic_of(tile);
    for (int plane = 0; plane < logic.compared_planes && plan_->logic.reads_earlier; ++plane)
      logic.carry(plane);
    const std::span blocks(plan_->blocks);
    const int groups = ceil_div(static_cast<int>(blocks.size()), kNeighbourBlocks);
    for_each(groups * ceil_div(tile.runs, kRunAlignment), [&](int task) {
      const auto rest = blocks.subspan(static_cast<std::size_t>(task % groups) * kNeighbourBlocks);
      cpu::compare_runs(rest.first(std::min<std::size_t>(kNeighbourBlocks, rest.size())), plan_->shape(),
                        task / groups * kRunAlignment, values_[0].data(), planes_.data());
    });
  }

  void run_logic(const Tile& tile) override {
    const TileLogic logic = logic_of(tile);
    for_each_combination([&](int combination) {
      for (int run = 0; run < tile.runs; ++run) logic.evaluate(combination, run);
    });
  }

  [[nodiscard]] SignalReader signals_of(int combination) const override {
    return {planes_.data(), plan_->shape(), plan_->combinations[combination], plan_->style};
  }

  void walk(const Tile& tile) override {
    const TileWalk walk =
        plan_walk(*plan_, market_, tile,
                  {planes_.data(), extremes_.data(), plan_->combinations.data(), plan_->terms.data(),
                   histories_.data(), pieces_.data(), passages_.data()});
    for_each(table_count(tile.runs, plan_->has_stops), [&](int table) { tabulate(tile, table); });
    if (plan_->has_stops) {
      return for_each_combination(
          [&](int combination) { walk_with_stops(walk, combination, watches_.data()); });
    }
    if (walk.is_split()) {
      for (int task = 0; task < walk.task_count(); ++task) walk.survey(task);
      for (int task = 0; task < walk.task_count(); ++task) walk.open_piece(task);
    }
    const int chunk = cpu::kWalkLanes * std::clamp(walk.combination_count / (256 * threads_), 1, 8);
    const int chunks = ceil_div(walk.combination_count, chunk);
    for_each(chunks * walk.piece_count(), [&](int task) {
      const int first = task % chunks * chunk;
      cpu::walk_combinations(walk, task / chunks, first, std::min(first + chunk, walk.combination_count));
    });
    if (!walk.is_split()) return;
    // Too little work to share.
    for (int task = 0; task < walk.group_task_count(); ++task) walk.join_group(task);
    for (int combination = 0; combination < walk.combination_count; ++combination) walk.join(combination);
  }

  void wait() override {}

  void finish(std::span<Metrics> rows) override {
    std::ranges::transform(histories_, rows.begin(),
                           [&](const Stretch& whole) { return metrics_of(whole, market_); });
  }

 private:
  void for_each(int count, const auto& task) const {
    if (threads_ == 1 || count <= 1) {
      for (int i = 0; i < count; ++i) task(i);
      return;
    }
#pragma omp parallel for schedule(dynamic) num_threads(threads_)
    for (int i = 0; i < count; ++i) task(i);
  }

  void for_each_combination(const auto& task) const {
    constexpr int kChunk = 8;
    const auto count = static_cast<int>(plan_->combinations.size());
    for_each(ceil_div(count, kChunk), [&](int chunk) {
      for (int i = chunk * kChunk; i < std::min(count, (chunk + 1) * kChunk); ++i) task(i);
    });
  }

  static void compute(const Series& series, const SeriesTile& to) {
    for (int row = 0; row <= kRunBars && series.history_runs > 0; ++row) to.carry_history(series, row);
    if (!is_input(series)) return cpu::compute_runs(series, to);
    for (int first = 0; first < to.tile.runs; first += kRunAlignment) {
      for (int step = 0; step < kRunBars; ++step) {
        for (int run = first; run < first + kRunAlignment; ++run) to.load_input(series, run, step);
      }
    }
  }

  [[nodiscard]] TileLogic logic_of(const Tile& tile) const {
    return plan_logic(*plan_, tile, plan_->logic.gates.data(), plan_->logic.wiring.data(), planes_.data());
  }

  void tabulate(const Tile& tile, int table) const {
    for (int level = 0; level < kExtremeLevels; ++level) {
      for (int step = 0; step < kRunBars; ++step)
        tabulate_extremes(extremes_.data(), market_, tile, table, level, step);
    }
  }

  Market market_;
  std::vector<Axis> axes_;
  int threads_;
  const Plan* plan_ = nullptr;
  std::vector<HostBuffer<double>> values_;
  SeriesTiles tiles_;
  HostBuffer<Word> planes_;
  HostBuffer<Extremes> extremes_;
  std::vector<Stretch> histories_;
  std::vector<Stretch> pieces_;
  std::vector<Passage> passages_;
  std::vector<Watch> watches_;
};

}  // namespace

std::unique_ptr<HostKernels> make_cpu_kernels(const Market& market, const std::vector<Axis>& axes,
                                              int threads) {
  return std::make_unique<CpuKernels>(market, axes, threads);
}

}  // namespace headroom::backtest
