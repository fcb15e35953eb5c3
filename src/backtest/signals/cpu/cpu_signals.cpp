// Shares the series, the comparisons and the logic of a tile among the CPU's threads.
#include <algorithm>

#include "backtest/cpu_tasks.hpp"
#include "backtest/signals/cpu/vector_kernels.hpp"
#include "backtest/signals/kernels.hpp"
#include "backtest/signals/logic.hpp"

namespace headroom::backtest {
namespace {

class CpuSignals final : public SignalKernels {
 public:
  CpuSignals(std::vector<Axis> axes, int threads)
      : axes_(std::move(axes)), threads_(threads), values_(axes_.size()) {}

  void begin(const SignalPlan& plan) override {
    plan_ = &plan;
    std::vector<AxisMemory> memory;
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      make_room(values_[axis], plan.axes[axis].value_count());
      memory.push_back({values_[axis].data(), plan.axes[axis].weights.data()});
    }
    tiles_ = SeriesTiles(plan, axes_, memory);
    make_room(planes_, plan.word_count());
  }

  void compute_series(int axis, const Tile& tile) override {
    const SeriesPlan& plan = plan_->axes[axis];
    const SeriesTile& to = tiles_.move_to(axis, tile);
    int begin = 0;
    for (const int end : plan.stage_ends) {
      parallel_for(threads_, end - begin, [&](int i) { compute(plan.series[begin + i], to); });
      begin = end;
    }
  }

  const Word* evaluate_rules(const Tile& tile) override {
    const TileLogic logic =
        plan_logic(*plan_, tile, plan_->logic.gates.data(), plan_->logic.wiring.data(), planes_.data());
    for (int plane = 0; plane < logic.compared_planes && plan_->logic.reads_earlier; ++plane)
      logic.carry(plane);
    const std::span blocks(plan_->blocks);
    const int groups = ceil_div(static_cast<int>(blocks.size()), kNeighbourBlocks);
    parallel_for(threads_, groups * ceil_div(tile.runs, kRunAlignment), [&](int task) {
      const auto rest = blocks.subspan(static_cast<std::size_t>(task % groups) * kNeighbourBlocks);
      cpu::compare_runs(rest.first(std::min<std::size_t>(kNeighbourBlocks, rest.size())), plan_->bands.data(),
                        plan_->shape(), task / groups * kRunAlignment, values_[0].data(), planes_.data());
    });
    const auto run_gates = [&](int combination) {
      for (int run = 0; run < tile.runs; ++run) logic.evaluate(combination, run);
    };
    if (!plan_->logic.gates.empty())
      parallel_for(threads_, plan_->combinations, run_gates, kCombinationsOfATask);
    return planes_.data();
  }

  [[nodiscard]] const double* series() const override { return tiles_.bars().values; }

 private:
  static void compute(const Series& series, const SeriesTile& to) {
    for (int row = 0; row <= kRunBars && series.history_runs > 0; ++row) to.carry_history(series, row);
    if (!is_input(series)) return cpu::compute_runs(series, to);
    for (int first = 0; first < to.tile.runs; first += kRunAlignment) {
      for (int step = 0; step < kRunBars; ++step) {
        for (int run = first; run < first + kRunAlignment; ++run) to.load_input(series, run, step);
      }
    }
  }

  std::vector<Axis> axes_;
  int threads_;
  const SignalPlan* plan_ = nullptr;
  std::vector<HostBuffer<double>> values_;
  SeriesTiles tiles_;
  HostBuffer<Word> planes_;
};

}  // namespace

std::unique_ptr<SignalKernels> make_cpu_signals(const std::vector<Axis>& axes, int threads) {
  return std::make_unique<CpuSignals>(axes, threads);
}

}  // namespace headroom::backtest
