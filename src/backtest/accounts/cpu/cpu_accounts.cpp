// Shares the trade walk of a tile among the CPU's threads.
#include <algorithm>

#include "backtest/accounts/cpu/vector_walk.hpp"
#include "backtest/accounts/kernels.hpp"
#include "backtest/accounts/stake.hpp"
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
    stop_states_.assign(plan.has_stops ? plan.combinations.size() : 0, {});
    stakes_.assign(plan.sizings.size(), {});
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
    if (!stakes_.empty()) {
      const auto walk_one = [&](int combination) {
        walk_with_stake(walk, combination, {plan_->sizings[combination], series, stakes_[combination], pool_},
                        stop_states_[combination]);
      };
      return parallel_for(threads_, walk.combination_count, walk_one, kCombinationsOfATask);
    }
    if (plan_->has_stops) {
      const auto walk_one = [&](int combination) { walk_with_stops(walk, combination, stop_states_.data()); };
      return parallel_for(threads_, walk.combination_count, walk_one, kCombinationsOfATask);
    }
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
    for (std::size_t i = 0; i < stakes_.size(); ++i) {
      const StakeState& stake = stakes_[i];
      if (stake.fault_bar >= 0) refuse_gauge(stake.fault, stake.fault_value, stake.fault_bar);
      Stretch& whole = histories_[i];
      if (whole.holding.side != 0 && !whole.ruined) whole.open_profit -= stake.funding;
      if (pool_ == nullptr) continue;
      pool_->totals[i].trades.join(whole.trades);
      pool_->totals[i].open_profit += whole.open_profit;
    }
    std::ranges::transform(histories_, rows.begin(),
                           [&](const Stretch& whole) { return metrics_of(whole, market_); });
  }

 private:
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
  std::vector<StopState> stop_states_;
  std::vector<StakeState> stakes_;
};

}  // namespace

std::unique_ptr<AccountKernels> make_cpu_accounts(const Market& market, int threads, const Pool* pool) {
  return std::make_unique<CpuAccounts>(market, threads, pool);
}

}  // namespace headroom::backtest
