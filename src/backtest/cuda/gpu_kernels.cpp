// Owns a sweep's GPU memory, and orders its kernels on the queue.
#include <algorithm>
#include <map>
#include <span>

#include "backtest/cost.hpp"
#include "backtest/cuda/launchers.hpp"
#include "backtest/kernels.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::backtest::gpu {
namespace {

template <class T>
std::span<T> span_of(const DeviceBuffer<T>& buffer) {
  return {buffer.data(), buffer.size()};
}

/// Copies of host arrays, each made once.
class Uploads {
 public:
  explicit Uploads(const GpuQueue& queue) : queue_(queue) {}

  template <class T>
  void move(const T*& array, int count) {
    if (array == nullptr) return;
    const auto copy = copies_.try_emplace(array, queue_, std::as_bytes(std::span(array, count))).first;
    array = reinterpret_cast<const T*>(copy->second.data());
  }

 private:
  GpuQueue queue_;
  std::map<const void*, DeviceBuffer<std::byte>> copies_;
};

struct AxisBuffers {
  DeviceBuffer<Series> series;
  DeviceBuffer<double> weights;
  DeviceBuffer<double> values;
};

struct Batch {
  DeviceBuffer<Block> blocks;
  DeviceBuffer<Gate> gates;
  DeviceBuffer<int> wiring;
  DeviceBuffer<Combination> combinations;
  DeviceBuffer<Terms> terms;
  DeviceBuffer<Word> planes;
  DeviceBuffer<Extremes> extremes;
  DeviceBuffer<Stretch> histories;
  DeviceBuffer<Stretch> pieces;
  DeviceBuffer<Passage> passages;
  DeviceBuffer<Watch> watches;
  std::vector<AxisBuffers> axes;
};

class GpuKernels final : public Kernels {
 public:
  GpuKernels(const Market& market, std::vector<Axis> axes, const GpuQueue& queue)
      : queue_(queue), uploads_(queue), market_(market), axes_(std::move(axes)) {
    for (const double** prices :
         {&market_.close, &market_.fill_price, &market_.open, &market_.high, &market_.low})
      uploads_.move(*prices, market.bars);
    uploads_.move(market_.day_ends, ceil_div(market.bars, kWordBars));
    for (Axis& axis : axes_) {
      for (const double*& column : axis.columns) uploads_.move(column, axis.rows);
      uploads_.move(axis.candle_of_bar, market.bars);
    }
  }

  [[nodiscard]] Capacity capacity() const override {
    const std::size_t bytes = std::min(std::size_t{2} << 30U, gpu_info(queue_.device).memory_bytes / 10);
    return {.batch_combinations = 1 << 18,
            .batch_bytes = bytes,
            .tile_bytes = bytes,
            .least_runs = kWarpThreads,
            .run_multiple = kWarpThreads,
            .plans_ahead = true,
            .walk_tasks = kWalksOfAnSm * queue_.sm_count};
  }

  void begin(const Plan& plan) override {
    const cuda::DeviceScope scope(queue_.device);
    plan_ = &plan;
    batch_ = {};  // First, so that the new batch can take its memory.
    batch_ = {.blocks{queue_, std::span(plan.blocks)},
              .gates{queue_, std::span(plan.logic.gates)},
              .wiring{queue_, std::span(plan.logic.wiring)},
              .combinations{queue_, std::span(plan.combinations)},
              .terms{queue_, std::span(plan.terms)},
              .planes{queue_, plan.word_count()},
              .extremes{queue_, static_cast<std::size_t>(table_count(plan.shape().runs, plan.has_stops) *
                                                         kRunExtremes)},
              .histories{queue_, plan.combinations.size()},
              .pieces{queue_, plan.piece_count()},
              .passages{queue_, plan.piece_count()},
              .watches{queue_, plan.has_stops ? plan.combinations.size() : 0}};
    std::vector<AxisMemory> memory;
    for (const SeriesPlan& axis : plan.axes) {
      batch_.axes.push_back({{queue_, std::span(axis.series)},
                             {queue_, std::span(axis.weights)},
                             {queue_, axis.value_count()}});
      memory.push_back({batch_.axes.back().values.data(), batch_.axes.back().weights.data()});
    }
    tiles_ = SeriesTiles(plan, axes_, memory);
    if (plan.has_stops) batch_.watches.fill_bytes(0);
    open_histories(queue_, span_of(batch_.histories));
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

  void compare(const Tile& tile) override {
    const cuda::DeviceScope scope(queue_.device);
    if (plan_->logic.reads_earlier) carry_planes(queue_, logic_of(tile));
    compare_blocks(queue_, *plan_, span_of(batch_.blocks), tiles_.bars(), batch_.planes.data());
  }

  void run_logic(const Tile& tile) override {
    const cuda::DeviceScope scope(queue_.device);
    evaluate_rules(queue_, logic_of(tile), plan_->combinations.size());
  }

  void walk(const Tile& tile) override {
    const cuda::DeviceScope scope(queue_.device);
    const TileWalk walk = plan_walk(*plan_, market_, tile,
                                    {.planes = batch_.planes.data(),
                                     .extremes = batch_.extremes.data(),
                                     .combinations = batch_.combinations.data(),
                                     .terms = batch_.terms.data(),
                                     .histories = batch_.histories.data(),
                                     .pieces = batch_.pieces.data(),
                                     .passages = batch_.passages.data()});
    tabulate_tile(queue_, market_, tile, table_count(tile.runs, plan_->has_stops), batch_.extremes.data());
    plan_->has_stops ? walk_tile_with_stops(queue_, walk, batch_.watches.data()) : walk_tile(queue_, walk);
  }

  void wait() override { gpu_runtime().synchronize(queue_); }

  void finish(std::span<Metrics> rows) override {
    const cuda::DeviceScope scope(queue_.device);
    const DeviceBuffer<Metrics> metrics(queue_, rows.size());
    compute_metrics(queue_, span_of(batch_.histories), market_, metrics.data());
    metrics.download(rows);
  }

 private:
  [[nodiscard]] TileLogic logic_of(const Tile& tile) const {
    return plan_logic(*plan_, tile, batch_.gates.data(), batch_.wiring.data(), batch_.planes.data());
  }

  GpuQueue queue_;
  Uploads uploads_;
  Market market_;
  std::vector<Axis> axes_;
  const Plan* plan_ = nullptr;
  Batch batch_;
  SeriesTiles tiles_;
};

class Source final : public GpuKernelSource {
 public:
  [[nodiscard]] std::unique_ptr<Kernels> make(const Market& market, const std::vector<Axis>& axes,
                                              const GpuQueue& queue) const override {
    return std::make_unique<GpuKernels>(market, axes, queue);
  }
};

const cuda::Export<GpuKernelSource, Source> kSource;

}  // namespace
}  // namespace headroom::backtest::gpu
