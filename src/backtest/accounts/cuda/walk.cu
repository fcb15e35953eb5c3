// The event-driven trade walk of walk.hpp. A thread owns one account over one piece of a tile, some runs of
// 256 bars. The warp lanes take neighbouring combinations, which trade on nearly the same bars, so a warp
// seldom diverges and its loads fall in few cache lines. Thread blocks have up to 128 threads.
#include <cuda/atomic>

#include "backtest/accounts/cuda/stops.hpp"
#include "backtest/accounts/kernels.hpp"
#include "backtest/accounts/stop_tiles.hpp"
#include "backtest/cuda/each.cuh"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::backtest {
namespace gpu {
namespace {

/// A thread block builds the sparse table of one run, and a thread owns one step of each level.
__global__ void tabulate_runs(Market market, Tile tile, Extremes* extremes) {
  for (int level = 0; level < kExtremeLevels; ++level) {
    tabulate_extremes(extremes, market, tile, static_cast<int>(blockIdx.x), level,
                      static_cast<int>(threadIdx.x));
    __syncthreads();
  }
}

struct OpenHistory {
  static constexpr int kResidentBlocks = 8;
  Stretch* histories;
  LogicPlanes logic;
  Combination* combinations;
  __device__ void operator()(int combination) const {
    histories[combination] = Stretch::opening();
    if (logic.rules > 0) combinations[combination] = logic.of(combination);
  }
};

struct FindTransition {
  static constexpr int kResidentBlocks = 5;
  TileWalk walk;
  __device__ void operator()(int task) const { walk.find_transition(task); }
};

struct OpenPiece {
  static constexpr int kResidentBlocks = 5;
  TileWalk walk;
  __device__ void operator()(int task) const { walk.open_piece(task); }
};

template <bool kIsDaily>
struct Walk {
  static constexpr int kResidentBlocks = 5;
  TileWalk walk;
  __device__ void operator()(int task) const {
    walk.walk<kIsDaily>(task % walk.combination_count, task / walk.combination_count);
  }
};

struct JoinGroup {
  static constexpr int kResidentBlocks = 1;
  TileWalk walk;
  __device__ void operator()(int task) const { walk.join_group(task); }
};

struct Join {
  static constexpr int kResidentBlocks = 1;
  TileWalk walk;
  __device__ void operator()(int combination) const { walk.join(combination); }
};

struct Settle {
  static constexpr int kResidentBlocks = 4;
  const Seam* seams;
  Pool pool;
  Stretch* histories;
  unsigned* first_fault;
  __device__ void operator()(int combination) const {
    if (seams[combination].stake.has_fault) atomicMin(first_fault, static_cast<unsigned>(combination));
    settle_stake(seams[combination].stake, pool, combination, histories[combination]);
  }
};

struct Summarize {
  static constexpr int kResidentBlocks = 4;
  const Stretch* histories;
  Market market;
  Metrics* rows;
  __device__ void operator()(int combination) const {
    rows[combination] = metrics_of(histories[combination], market);
  }
};

struct FindLeastCost {
  static constexpr int kResidentBlocks = 4;
  const Stretch* histories;
  Market market;
  Merit merit;
  double* least;  ///< It starts as NaN.
  __device__ void operator()(int combination) const {
    const double cost = merit.cost(metrics_of(histories[combination], market));
    if (isnan(cost)) return;
    const ::cuda::atomic_ref<double, ::cuda::thread_scope_device> shared(*least);
    constexpr auto kOrder = ::cuda::memory_order_relaxed;
    for (double seen = shared.load(kOrder);
         !(seen <= cost) && !shared.compare_exchange_weak(seen, cost, kOrder);) {
    }
  }
};

struct Batch {
  DeviceBuffer<Combination> combinations;
  DeviceBuffer<Terms> terms;
  DeviceBuffer<Extremes> extremes;
  DeviceBuffer<Stretch> histories;
  DeviceBuffer<Stretch> pieces;
  DeviceBuffer<Transition> transitions;
  DeviceBuffer<Sizing> sizings;
  DeviceBuffer<Seam> seams;
  DeviceBuffer<Seam> piece_seams;
};

class GpuAccounts final : public AccountKernels {
 public:
  GpuAccounts(const Market& market, const GpuQueue& queue, const Pool* pool)
      : queue_(queue), market_(market), pool_(pool) {}

  void begin(const AccountPlan& plan) override {
    const cuda::DeviceScope scope(queue_.device);
    plan_ = &plan;
    batch_ = {};  // The old batch is freed first, so that the new one can take its memory.
    const std::size_t rows = plan.combinations.size();
    const std::size_t extremes = table_count(plan.shape.runs, plan.has_stops) * kRunExtremes;
    batch_ = {.combinations{queue_, rows},
              .terms{queue_, std::span(plan.terms)},
              .extremes{queue_, extremes},
              .histories{queue_, rows},
              .pieces{queue_, plan.piece_count()},
              .transitions{queue_, plan.piece_count()},
              .sizings{queue_, std::span(plan.sizings)},
              .seams{queue_, plan.has_stops ? rows : 0},
              .piece_seams{queue_, plan.has_stops ? 2 * plan.piece_count() : 0}};
    if (plan.has_stops) batch_.seams.fill_bytes(0);
    if (plan.logic_planes.rules == 0) batch_.combinations.upload(plan.combinations);
    launch_each(queue_, rows,
                OpenHistory{batch_.histories.data(), plan.logic_planes, batch_.combinations.data()});
  }

  void walk(const Tile& tile, const Word* planes, const double* series) override {
    const cuda::DeviceScope scope(queue_.device);
    const TileWalk walk =
        plan_walk(*plan_, market_, tile,
                  {planes, batch_.extremes.data(), batch_.combinations.data(), batch_.terms.data(),
                   batch_.histories.data(), batch_.pieces.data(), batch_.transitions.data()});
    const int tables = table_count(tile.runs, plan_->has_stops);
    tabulate_runs<<<tables, kRunBars, 0, cuda::stream_of(queue_)>>>(market_, tile, batch_.extremes.data());
    cuda::check_launch("tabulating extremes");
    if (plan_->has_stops) {
      return walk_with_stops(
          queue_, walk,
          {plan_->sizings.empty() ? nullptr : batch_.sizings.data(), series, batch_.seams.data(),
           batch_.piece_seams.data(), batch_.piece_seams.data() + plan_->piece_count(), pool()});
    }
    if (!walk.is_split()) return walk_pieces(walk);
    launch_each(queue_, walk.task_count(), FindTransition{walk});
    launch_each(queue_, walk.task_count(), OpenPiece{walk});
    walk_pieces(walk);
    launch_each(queue_, walk.group_task_count(), JoinGroup{walk});
    launch_each(queue_, walk.combination_count, Join{walk});
  }

  void wait() override { gpu_runtime().synchronize(queue_); }

  void finish(std::span<Metrics> rows) override {
    const cuda::DeviceScope scope(queue_.device);
    settle_stakes();
    const DeviceBuffer<Metrics> metrics(queue_, rows.size());
    launch_each(queue_, rows.size(), Summarize{batch_.histories.data(), market_, metrics.data()});
    metrics.download(rows);
  }

  double finish_with_least_cost(const Merit& merit) override {
    const cuda::DeviceScope scope(queue_.device);
    settle_stakes();
    const DeviceBuffer<double> least(queue_, 1);
    least.fill_bytes(0xFF);
    launch_each(queue_, batch_.histories.size(),
                FindLeastCost{batch_.histories.data(), market_, merit, least.data()});
    return least.download().front();
  }

 private:
  [[nodiscard]] Pool pool() const { return pool_ == nullptr ? Pool() : *pool_; }

  void walk_pieces(const TileWalk& walk) const {
    if (market_.is_daily) return launch_each(queue_, walk.task_count(), Walk<true>{walk});
    launch_each(queue_, walk.task_count(), Walk<false>{walk});
  }

  void settle_stakes() const {
    if (plan_->sizings.empty()) return;
    const DeviceBuffer<unsigned> first_fault(queue_, 1);
    first_fault.fill_bytes(0xFF);
    launch_each(queue_, batch_.seams.size(),
                Settle{batch_.seams.data(), pool(), batch_.histories.data(), first_fault.data()});
    if (const unsigned row = first_fault.download().front(); row < batch_.seams.size())
      require_no_fault(batch_.seams.download()[row].stake);
  }

  GpuQueue queue_;
  Market market_;
  const Pool* pool_;
  const AccountPlan* plan_ = nullptr;
  Batch batch_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<AccountKernels> make_gpu_accounts(const Market& market, const GpuQueue& queue,
                                                  const Pool* pool) {
  return std::make_unique<gpu::GpuAccounts>(market, queue, pool);
}

}  // namespace headroom::backtest
