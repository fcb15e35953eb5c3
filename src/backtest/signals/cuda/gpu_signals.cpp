// Owns the GPU memory of a batch's series and planes, and orders the signal kernels on the queue.
#include <algorithm>

#include "backtest/signals/cuda/launchers.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::backtest {
namespace gpu {
namespace {

template <class T>
std::span<T> span_of(const DeviceBuffer<T>& buffer) {
  return {buffer.data(), buffer.size()};
}

struct AxisBuffers {
  DeviceBuffer<Series> series;
  DeviceBuffer<double> weights;
  DeviceBuffer<double> values;
};

struct Batch {
  DeviceBuffer<Block> blocks;
  DeviceBuffer<Band> bands;
  DeviceBuffer<Gate> gates;
  DeviceBuffer<int> wiring;
  DeviceBuffer<Word> planes;
  std::vector<AxisBuffers> axes;
};

class GpuSignals final : public SignalKernels {
 public:
  GpuSignals(std::vector<Axis> axes, const GpuQueue& queue) : queue_(queue), axes_(std::move(axes)) {}

  void begin(const SignalPlan& plan) override {
    const cuda::DeviceScope scope(queue_.device);
    plan_ = &plan;
    batch_ = {};  // First, so that the new batch can take its memory.
    batch_ = {.blocks{queue_, std::span(plan.blocks)},
              .bands{queue_, std::span(plan.bands)},
              .gates{queue_, std::span(plan.logic.gates)},
              .wiring{queue_, std::span(plan.logic.wiring)},
              .planes{queue_, plan.word_count()}};
    std::vector<AxisMemory> memory;
    for (const SeriesPlan& axis : plan.axes) {
      batch_.axes.push_back({{queue_, std::span(axis.series)},
                             {queue_, std::span(axis.weights)},
                             {queue_, axis.value_count()}});
      memory.push_back({batch_.axes.back().values.data(), batch_.axes.back().weights.data()});
    }
    tiles_ = SeriesTiles(plan, axes_, memory);
  }

  void compute_series(int axis, const Tile& tile) override {
    const cuda::DeviceScope scope(queue_.device);
    const SeriesPlan& plan = plan_->axes[axis];
    const std::span<const Series> series = span_of(batch_.axes[axis].series);
    const SeriesTile& to = tiles_.move_to(axis, tile);
    carry_histories(queue_, series, to);
    load_inputs(queue_, series.first(plan.stage_ends.front()), to);
    for (std::size_t stage = 1; stage < plan.stage_ends.size(); ++stage) {
      const int begin = plan.stage_ends[stage - 1];
      const int count = plan.stage_ends[stage] - begin;
      const bool has_smoothing = std::ranges::count(std::span(plan.series).subspan(begin, count),
                                                    Series::Kind::kSmooth, &Series::kind) > 0;
      compute_stage(queue_, series.subspan(begin, count), has_smoothing, to);
    }
  }

  const Word* evaluate_rules(const Tile& tile) override {
    const cuda::DeviceScope scope(queue_.device);
    const TileLogic logic =
        plan_logic(*plan_, tile, batch_.gates.data(), batch_.wiring.data(), batch_.planes.data());
    if (plan_->logic.reads_earlier) carry_planes(queue_, logic);
    compare_blocks(queue_, *plan_, batch_.blocks.data(), batch_.bands.data(), tiles_.bars(),
                   batch_.planes.data());
    if (!plan_->logic.gates.empty()) run_gates(queue_, logic, plan_->combinations);
    return batch_.planes.data();
  }

  [[nodiscard]] const double* series() const override { return tiles_.bars().values; }

 private:
  GpuQueue queue_;
  std::vector<Axis> axes_;
  const SignalPlan* plan_ = nullptr;
  Batch batch_;
  SeriesTiles tiles_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<SignalKernels> make_gpu_signals(const std::vector<Axis>& axes, const GpuQueue& queue) {
  return std::make_unique<gpu::GpuSignals>(axes, queue);
}

}  // namespace headroom::backtest
