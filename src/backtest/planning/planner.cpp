#include "backtest/planning/planner.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "backtest/accounts/extremes.hpp"
#include "backtest/planning/axes.hpp"
#include "backtest/planning/circuit.hpp"
#include "backtest/planning/comparisons.hpp"
#include "backtest/planning/memo.hpp"
#include "backtest/rules/lowering.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::backtest {
namespace {

/// One side of a comparison.
class Operand {
 public:
  struct Form {
    bool has_edges = false;
    /// Whether the close is subtracted first, so that FP32's digits go to the difference.
    bool centred = false;
    /// If it is given, the operand goes there, and its place counts in it.
    std::vector<Band>* bands = nullptr;
    bool is_gauge = false;  ///< The accounts read it, and no comparison.
  };

  struct Places {
    int low = -1;
    int high = -1;
    int first_defined = 0;
  };

  Operand(const Value& value, const Job& job, Form form)
      : value_(&value), job_(&job), form_(form), known_(job.grid(), value.parameters) {}

  Places places(const Choice& choice, Axes& axes) {
    return known_.get(choice, [&] { return expand(choice, axes); });
  }

 private:
  Places expand(const Choice& choice, Axes& axes) const {
    const Lowering lowering{axes, job_->grid().values(choice), job_->rounding(), job_->market().bars};
    SeriesGraph& bars = axes.bars();
    if (form_.is_gauge) {
      const Node gauge = lowering.lower_without_noise(*value_);
      return {.low = bars.place(gauge), .first_defined = bars.first_defined(gauge)};
    }
    const Quantity x = lowering.lower(*value_);
    if (form_.bands != nullptr) {
      form_.bands->push_back(bars.place_terms(x.value));
      return {.low = static_cast<int>(form_.bands->size()) - 1, .first_defined = bars.first_defined(x.value)};
    }
    const bool fp32 = job_->precision() == Precision::kFp32;
    const auto place = [&](double band) {
      if (!form_.has_edges && !fp32) return bars.place(x.value);
      const Weighted offset{form_.centred ? -1.0 : 0.0, bars.column(Column::kClose)};
      return bars.place(bars.edge(x.value, x.size(), form_.has_edges ? band : 0, offset, fp32));
    };
    return {place(-kTieBand), place(kTieBand), bars.first_defined(x.value)};
  }

  const Value* value_;
  const Job* job_;
  Form form_;
  Memo<Places> known_;
};

/// One pair of the circuit, and where the current combination finds it.
struct Channel {
  Operand left;
  Operand right;
  Comparisons comparisons;
  int plane = 0;
  int first_defined = 0;
};

class Planner {
 public:
  Planner(const Job& job, const Capacity& capacity, std::size_t most)
      : job_(job),
        capacity_(capacity),
        circuit_(job.rules()),
        axes_(job.feed()),
        is_direct_(circuit_.is_direct()),
        has_stake_(job.has_stake() || capacity.records_days),
        sweeps_terms_(!job.terms().parameters().empty()),
        terms_(job.grid(), job.terms().parameters()) {
    accounts_.style = job.style();
    accounts_.has_stops = job.terms().has_stops() || job.terms().has_time_exit() || has_stake_;
    signals_.fp32 = job.precision() == Precision::kFp32;
    reserve_on_huge_pages(accounts_.combinations, most);
    reserve_on_huge_pages(accounts_.sizings, has_stake_ ? most : 0);
    if (!is_direct_) signals_.logic = circuit_.logic();
    reserve_on_huge_pages(signals_.logic.wiring, is_direct_ ? 0 : 2 * circuit_.pairs().size() * most);
    signals_.logic.first_bar = job.market().first_bar;
    for (const auto& [left, right] : circuit_.pairs()) {
      const bool has_edges = signals_.fp32 || left.cancels;
      const bool centred = signals_.fp32 && left.near_price && right.near_price;
      const bool has_bands = !has_edges && left.parameters.empty() && right.parameters.size() > 1;
      const Block::Kind kind = has_bands   ? Block::Kind::kBands
                               : has_edges ? Block::Kind::kEdges
                                           : Block::Kind::kPlain;
      channels_.push_back({{left, job, {has_edges, centred}},
                           {right, job, {false, centred, has_bands ? &signals_.bands : nullptr}},
                           {block_count_, kind}});
    }
    for (int gauge = 0; gauge < kGauges; ++gauge) {
      if (const auto& value = job.terms().gauges()[gauge])
        gauges_.emplace_back(gauge, Operand(*value, job, {.is_gauge = true}));
    }
  }

  void add(const Choice& choice) {
    for (Channel& channel : channels_) {
      const Operand::Places left = channel.left.places(choice, axes_);
      const Operand::Places right = channel.right.places(choice, axes_);
      channel.plane = channel.comparisons.plane(left.low, left.high, right.low);
      channel.first_defined = std::max(left.first_defined, right.first_defined);
    }
    if (sweeps_terms_ || accounts_.terms.empty()) accounts_.terms.push_back(terms_of(choice));
    if (has_stake_) add_sizing(choice);
    if (is_direct_) return accounts_.combinations.push_back({direct_condition(0), direct_condition(1)});
    for (const Channel& channel : channels_) {
      signals_.logic.wiring.push_back(channel.plane);
      signals_.logic.wiring.push_back(channel.first_defined);
    }
    accounts_.combinations.emplace_back();
  }

  [[nodiscard]] bool is_full() const {
    return axes_.fixed_bytes() + run_bytes() * capacity_.least_runs > capacity_.batch_bytes;
  }

  Plan complete() && {
    for (const Block::Kind kind : {Block::Kind::kPlain, Block::Kind::kEdges, Block::Kind::kBands}) {
      for (const Channel& channel : channels_) {
        if (channel.comparisons.kind() == kind) channel.comparisons.append_to(signals_.blocks);
      }
    }
    const auto count = static_cast<int>(accounts_.combinations.size());
    if (!is_direct_) accounts_.logic_planes = {signals_.compared_planes(), signals_.logic.rules};
    for (int i = 0; i < count && !is_direct_; ++i) accounts_.combinations[i] = accounts_.logic_planes.of(i);
    signals_.axes = axes_.schedule(tile_runs());
    signals_.combinations = count;
    accounts_.shape = signals_.shape();
    accounts_.shape.pieces = pieces(count, accounts_.shape.runs);
    return {std::move(signals_), std::move(accounts_)};
  }

 private:
  AllTerms terms_of(const Choice& choice) {
    return terms_.get(choice, [&] { return job_.terms().terms(job_.grid().values(choice)); });
  }

  [[nodiscard]] int pieces(int count, int runs) const {
    if (!accounts_.has_stops) return std::clamp(capacity_.walk_tasks / count, 1, runs);
    // With stops a piece is walked twice, and must be long enough to see a fresh entry.
    constexpr int kFewestPieces = 4;
    constexpr int kFewestRuns = 4;
    const int most = std::min(capacity_.stop_tasks / count, runs / kFewestRuns);
    return most < kFewestPieces ? 1 : most;
  }

  void add_sizing(const Choice& choice) {
    Sizing& sizing = accounts_.sizings.emplace_back(terms_of(choice));
    for (auto& [gauge, operand] : gauges_) {
      const Operand::Places places = operand.places(choice, axes_);
      sizing.gauges.at(gauge) = {places.low, places.first_defined};
    }
  }

  [[nodiscard]] Condition direct_condition(int rule) const {
    const std::vector<Gate>& gates = circuit_.gates(rule);
    if (gates.empty()) return {};
    const Channel& channel = channels_[gates[0].index];
    return {.plane = channel.plane + (gates[0].below ? 1 : 0),
            .first_defined = std::max(channel.first_defined, job_.market().first_bar),
            .negated = gates[0].negated};
  }

  [[nodiscard]] std::size_t run_bytes() const {
    const std::size_t planes =
        std::size_t{kBlockPlanes} * block_count_ + signals_.logic.rules * accounts_.combinations.size();
    return axes_.run_bytes() + planes * kRunWords * sizeof(Word) +
           table_count(1, accounts_.has_stops) * kRunExtremes * sizeof(Extremes);
  }

  [[nodiscard]] int tile_runs() const {
    const int affordable = static_cast<int>(capacity_.tile_bytes / run_bytes());
    const int runs = std::max(capacity_.least_runs, affordable - (affordable % capacity_.run_multiple));
    return std::min(runs, round_up(ceil_div(job_.market().bars, kRunBars), kRunAlignment));
  }

  const Job& job_;
  Capacity capacity_;
  Circuit circuit_;
  Axes axes_;
  bool is_direct_;
  bool has_stake_;
  bool sweeps_terms_;
  Memo<AllTerms> terms_;
  int block_count_ = 0;
  std::vector<Channel> channels_;
  std::vector<std::pair<int, Operand>> gauges_;
  SignalPlan signals_;
  AccountPlan accounts_;
};

/// The most different values that one side of a comparison takes over the grid.
double most_operands(const Grid& grid, const Rule& rule) {
  double most = 1;
  for (const Rule& operand : rule.operands) most = std::max(most, most_operands(grid, operand));
  for (const Value& side : rule.sides) {
    double count = 1;
    for (const std::size_t parameter : side.parameters)
      count *= static_cast<double>(grid.parameters()[parameter].values.size());
    most = std::max(most, count);
  }
  return most;
}

}  // namespace

std::size_t most_rows(const Job& job, std::size_t first_row, const Capacity& capacity) {
  const std::size_t total = job.grid().size();
  std::size_t most = std::min(capacity.batch_combinations, total - first_row);
  if (!capacity.plans_ahead) return most;
  // Lowering an operand takes as long as planning 30 rows, so many of them are shared among several plans.
  constexpr double kOperandsOfAPlan = 8192;
  for (const auto& rule : job.rules()) {
    const double sharing = rule ? static_cast<double>(total) / most_operands(job.grid(), *rule) : HUGE_VAL;
    most = static_cast<std::size_t>(std::min<double>(most, kOperandsOfAPlan * std::max(sharing, 1.0)));
  }
  // A device that the host plans ahead of waits only for the first plan and the last rows, so both are short.
  return first_row == 0 && total >= 2 * most ? ceil_div(most, std::size_t{2}) : most;
}

Plan plan_batch(const Job& job, std::size_t first_row, const Capacity& capacity) {
  const NvtxRange nvtx("sweep.plan");
  const std::size_t most = most_rows(job, first_row, capacity);
  Planner planner(job, capacity, most);
  Choice choice = job.grid().choice(first_row);
  planner.add(choice);
  for (std::size_t row = first_row + 1; row < first_row + most && !planner.is_full(); ++row) {
    job.grid().advance(choice, row);
    planner.add(choice);
  }
  return std::move(planner).complete();
}

Plan plan_rows(const Job& job, std::span<const std::size_t> rows, const Capacity& capacity) {
  Planner planner(job, capacity, rows.size());
  for (const std::size_t row : rows) planner.add(job.grid().choice(row));
  return std::move(planner).complete();
}

}  // namespace headroom::backtest
