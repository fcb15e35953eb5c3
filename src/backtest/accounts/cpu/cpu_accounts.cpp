// Shares the trade walk of a tile among the CPU's threads.
#include <algorithm>

#include "backtest/accounts/cpu/vector_walk.hpp"
#include "backtest/accounts/kernels.hpp"
#include "backtest/accounts/stop_tiles.hpp"
#include "backtest/cpu_tasks.hpp"

namespace headroom::backtest {
namespace {

class CpuAccounts final : public AccountKernels {
 public:
  CpuAccounts(const Market& market, int threads, const Pool* pool)
      : market_(market), threads_(threads), pool_(pool) {}

  void begin(const AccountPlan& plan) override {
    plan_ = &plan;
    make_room(extremes_, table_count(plan.shape.runs, plan.has_stops) * kRunExtremes);
    seams_.assign(plan.has_stops ? plan.combinations.size() : 0, {});
    piece_seams_.resize(plan.has_stops ? 2 * plan.piece_count() : 0);
    histories_.assign(plan.combinations.size(), Stretch::opening());
    pieces_.resize(plan.piece_count());
    transitions_.resize(plan.piece_count());
  }

  void walk(const Tile& tile, const Word* planes, const double* series) override {
    const TileWalk walk =
        plan_walk(*plan_, market_, tile,
                  {planes, extremes_.data(), plan_->combinations.data(), plan_->terms.data(),
                   histories_.data(), pieces_.data(), transitions_.data()});
    parallel_for(threads_, table_count(tile.runs, plan_->has_stops),
                 [&](int table) { tabulate(tile, table); });
    if (!plan_->sizings.empty()) return walk_with_stops<true>(walk, series);
    if (plan_->has_stops) return walk_with_stops<false>(walk, series);
    if (walk.is_split()) {
      for (int task = 0; task < walk.task_count(); ++task) walk.find_transition(task);
      for (int task = 0; task < walk.task_count(); ++task) walk.open_piece(task);
    }
    const int chunk = cpu::kWalkSimdLanes * std::clamp(walk.combination_count / (256 * threads_), 1, 8);
    const int chunks = ceil_div(walk.combination_count, chunk);
    parallel_for(threads_, chunks * walk.piece_count(), [&](int task) {
      const int first = task % chunks * chunk;
      cpu::walk_combinations(walk, task / chunks, first, std::min(first + chunk, walk.combination_count));
    });
    if (!walk.is_split()) return;
    // Joining is too little work to share among threads.
    for (int task = 0; task < walk.group_task_count(); ++task) walk.join_group(task);
    for (int combination = 0; combination < walk.combination_count; ++combination) walk.join(combination);
  }

  void finish(std::span<Metrics> rows) override {
    settle_stakes();
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = metrics_of(histories_[i], market_);
  }

  double finish_with_least_cost(const Merit& merit) override {
    settle_stakes();
    double least = NAN;
    for (const Stretch& history : histories_)
      least = std::fmin(least, merit.cost(metrics_of(history, market_)));
    return least;
  }

 private:
  void settle_stakes() {
    for (int i = 0; i < std::ssize(plan_->sizings); ++i) {
      require_no_fault(seams_[i].stake);
      settle_stake(seams_[i].stake, pool(), i, histories_[i]);
    }
  }

  [[nodiscard]] Pool pool() const { return pool_ == nullptr ? Pool() : *pool_; }

  template <bool kHasStake>
  void walk_with_stops(const TileWalk& walk, const double* series) {
    const StopBuffers buffers{plan_->sizings.data(),
                              series,
                              seams_.data(),
                              piece_seams_.data(),
                              piece_seams_.data() + plan_->piece_count(),
                              pool()};
    const StopTiles<kHasStake> tiles(walk, buffers);
    const auto each = [&](int count, const auto& task) {
      parallel_for(threads_, count, task, kCombinationsOfATask);
    };
    if (!walk.is_split())
      return each(walk.combination_count, [&](int combination) { tiles.walk_whole(combination); });
    each(walk.task_count(), [&](int task) { tiles.guess(task); });
    each(walk.task_count(), [&](int task) { tiles.walk(task); });
    each(walk.combination_count, [&](int combination) { tiles.join(combination); });
  }

  void tabulate(const Tile& tile, int table) const {
    for (int level = 0; level < kExtremeLevels; ++level) {
      for (int step = 0; step < kRunBars; ++step)
        tabulate_extremes(extremes_.data(), market_, tile, table, level, step);
    }
  }

  Market market_;
  int threads_;
  const Pool* pool_;
  const AccountPlan* plan_ = nullptr;
  HostBuffer<Extremes> extremes_;
  std::vector<Stretch> histories_;
  std::vector<Stretch> pieces_;
  std::vector<Transition> transitions_;
  std::vector<Seam> seams_;
  std::vector<Seam> piece_seams_;
};

}  // namespace

std::unique_ptr<AccountKernels> make_cpu_accounts(const Market& market, int threads, const Pool* pool) {
  return std::make_unique<CpuAccounts>(market, threads, pool);
}

}  // namespace headroom::backtest
