// Uploads a sweep's prices, and makes the GPU's signal and account kernels on them.
#include <algorithm>
#include <map>
#include <span>

#include "backtest/cost.hpp"
#include "backtest/kernels.hpp"
#include "backtest/signals/cuda/launchers.hpp"
#include "device/warp.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::backtest::gpu {
namespace {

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

  void move_own_columns(Axis& axis) {
    std::vector<const double*> columns(axis.own_columns, axis.own_columns + axis.own_count);
    for (const double*& column : columns) move(column, axis.rows);
    axis.own_columns = reinterpret_cast<const double* const*>(
        tables_.emplace_back(queue_, std::as_bytes(std::span(columns))).data());
  }

 private:
  GpuQueue queue_;
  std::map<const void*, DeviceBuffer<std::byte>> copies_;
  std::vector<DeviceBuffer<std::byte>> tables_;
};

class Source final : public GpuKernelSource {
 public:
  [[nodiscard]] Kernels make(Market market, std::vector<Axis> axes, const GpuQueue& queue,
                             const Pool* pool) const override {
    const auto uploads = std::make_shared<Uploads>(queue);
    for (const double** prices :
         {&market.close, &market.fill_price, &market.open, &market.high, &market.low, &market.funding})
      uploads->move(*prices, market.bars);
    for (const Word** bars : {&market.day_ends, &market.funding_bars, &market.closed_bars, &market.flat_bars})
      uploads->move(*bars, ceil_div(market.bars, kWordBars));
    for (Axis& axis : axes) {
      for (const double*& column : axis.columns) uploads->move(column, axis.rows);
      uploads->move_own_columns(axis);
      uploads->move(axis.candle_of_bar, market.bars);
    }
    const std::size_t bytes = tile_bytes_of(gpu_info(queue.device).memory_bytes);
    const Capacity capacity{.batch_combinations = 1 << 18,
                            .batch_bytes = bytes,
                            .tile_bytes = bytes,
                            .least_runs = device::kWarpSize,
                            .run_multiple = device::kWarpSize,
                            .plans_ahead = true,
                            .walk_tasks = kWalksOfAnSm * queue.sm_count,
                            .stop_tasks = kWalksOfAnSm / 4 * queue.sm_count};
    return {capacity, uploads, make_gpu_signals(axes, queue), make_gpu_accounts(market, queue, pool)};
  }
};

const cuda::Export<GpuKernelSource, Source> kSource;

}  // namespace
}  // namespace headroom::backtest::gpu
