#include "backtest/analysis/overfitting.hpp"

#include <fmt/format.h>

#include <bit>

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/basket/run.hpp"
#include "backtest/workspace.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {
namespace {

constexpr std::size_t kRowsOfATable = 16;

using Ratios = std::array<double, kRowsOfATable>;

/// Some rows' sums over every subset of the first eight blocks and of the last, so that a half takes one
/// addition.
class SubsetSums {
 public:
  void load(std::span<const BlockSums> rows) {
    for (unsigned side = 0; side < 2; ++side) {
      for (unsigned subset = 1; subset < kSubsets; ++subset) {
        const unsigned block = side * kSideBlocks + std::countr_zero(subset);
        const Entry& rest = entries_[side * kSubsets + (subset & (subset - 1))];
        Entry& entry = entries_[side * kSubsets + subset];
        for (std::size_t i = 0; i < rows.size(); ++i) {
          entry.sums[i] = rest.sums[i] + rows[i].sums[block];
          entry.squares[i] = rest.squares[i] + rows[i].squares[block];
        }
      }
    }
  }

  [[nodiscard]] Ratios ratios(unsigned blocks) const {
    const Entry& early = entries_[blocks % kSubsets];
    const Entry& late = entries_[kSubsets + blocks / kSubsets];
    Ratios found;
#pragma omp simd
    for (std::size_t i = 0; i < kRowsOfATable; ++i)
      found[i] = ratio_of(early.sums[i] + late.sums[i], early.squares[i] + late.squares[i]);
    return found;
  }

 private:
  static constexpr unsigned kSideBlocks = kDayBlocks / 2;
  static constexpr unsigned kSubsets = 1U << kSideBlocks;

  struct Entry {
    Ratios sums{};
    Ratios squares{};
  };

  std::vector<Entry> entries_ = std::vector<Entry>(std::size_t{2} * kSubsets);
};

/// Calls visit(thread, first row, row count, table) for each group of rows.
void for_each_table(std::span<const BlockSums> rows, const Execution& execution, const auto& visit) {
  std::vector<SubsetSums> tables(execution.threads);
  share_tasks(ceil_div(rows.size(), kRowsOfATable), execution.threads, execution,
              [&](std::size_t task, int thread, const Checkpoint& /*checkpoint*/) {
                const std::size_t first = task * kRowsOfATable;
                const std::size_t count = std::min(kRowsOfATable, rows.size() - first);
                tables[thread].load(rows.subspan(first, count));
                visit(thread, first, count, tables[thread]);
              });
}

/// Compares the rows in every half, in shares whose results are listed one after another.
class Halves {
 public:
  /// The rows are in the memory of the execution's device.
  Halves(std::span<const BlockSums> rows, const Execution& execution) : rows_(rows), space_(execution) {
    constexpr std::size_t kGpuShares = 16;
    for (unsigned blocks = 0; blocks <= kAllBlocks; ++blocks) {
      if (std::popcount(blocks) == kDayBlocks / 2) halves_.push_back(blocks);
    }
    tasks_ = {rows.data(), rows.size(), space_.is_on_gpu() ? kGpuShares : execution.threads,
              space_.reach(halves_), static_cast<int>(halves_.size())};
  }

  /// Of equal rows the earliest wins.
  std::vector<Winner> winners(const Execution& execution) {
    std::vector<Winner> all = own_winners(execution);
    for (std::size_t i = halves_.size(); i < all.size(); ++i) {
      Winner& best = all[i % halves_.size()];
      const double lead = all[i].trained - best.trained;
      const double band = tie_band(best.trained);
      if (lead > band || (lead >= -band && all[i].row < best.row)) best = all[i];
    }
    all.resize(halves_.size());
    return all;
  }

  /// A winner ranks below the median where more rows beat it than it beats.
  double share_below_median(const std::vector<Winner>& winners, const Execution& execution) {
    std::vector<double> leads = own_leads(winners, execution);
    for (std::size_t i = halves_.size(); i < leads.size(); ++i) leads[i % halves_.size()] += leads[i];
    leads.resize(halves_.size());
    if (std::ranges::count(leads, 0) == std::ssize(leads)) return NAN;
    return static_cast<double>(std::ranges::count_if(leads, [](double lead) { return lead < 0; })) /
           static_cast<double>(leads.size());
  }

 private:
  [[nodiscard]] std::size_t task_count() const { return tasks_.shares * halves_.size(); }

  std::vector<Winner> own_winners(const Execution& execution) {
    if (space_.is_on_gpu()) {
      auto* found = space_.make<Winner>(task_count());
      space_.loop(task_count(), FindWinners{tasks_, found});
      return space_.fetch(found, task_count());
    }
    std::vector<Winner> found(task_count());
    for_each_table(rows_, execution,
                   [&](int thread, std::size_t first, std::size_t count, const SubsetSums& table) {
                     for (std::size_t half = 0; half < halves_.size(); ++half) {
                       const Ratios trained = table.ratios(halves_[half]);
                       Winner& winner = found[thread * halves_.size() + half];
                       for (std::size_t i = 0; i < count; ++i) {
                         if (winner.loses_to(trained[i]))
                           winner = {trained[i], table.ratios(kAllBlocks ^ halves_[half])[i], first + i};
                       }
                     }
                   });
    return found;
  }

  std::vector<double> own_leads(const std::vector<Winner>& winners, const Execution& execution) {
    if (space_.is_on_gpu()) {
      auto* leads = space_.make<double>(task_count());
      space_.loop(task_count(), CountLeads{tasks_, space_.reach(winners), leads});
      return space_.fetch(leads, task_count());
    }
    std::vector<double> leads(task_count());
    for_each_table(rows_, execution,
                   [&](int thread, std::size_t /*first*/, std::size_t count, const SubsetSums& table) {
                     for (std::size_t half = 0; half < halves_.size(); ++half) {
                       const Ratios tested = table.ratios(kAllBlocks ^ halves_[half]);
                       const Winner winner = winners[half];
                       double lead = 0;
#pragma omp simd reduction(+ : lead)
                       for (std::size_t i = 0; i < count; ++i) lead += winner.lead_over(tested[i]);
                       leads[thread * halves_.size() + half] += lead;
                     }
                   });
    return leads;
  }

  std::span<const BlockSums> rows_;
  Workspace space_;
  std::vector<unsigned> halves_;
  HalfTasks tasks_{};
};

}  // namespace

void require_splittable(const Job& job) {
  const std::size_t days = job.prices().time.empty() ? 0 : day_count(job.market());
  if (job.grid().size() < 2 || days < 2 * kDayBlocks) {
    throw OptionError({{OptionName{"pbo"},
                        fmt::format(" needs at least 2 combinations and {} days, and there are {} and {}",
                                    2 * kDayBlocks, job.grid().size(), days)}});
  }
  require_host_memory(static_cast<double>(job.grid().size() * (sizeof(BlockSums) + sizeof(Metrics))),
                      "the probability of overfitting");
}

double overfitting_probability(const Job& job, const SweepOptions& options, const Progress& progress) {
  constexpr double kSweepsAsLong = 30;  // Of the CPU's time.
  Execution execution = plan_sweep(job, options, kSweepsAsLong);
  return run_or_fall_back(execution, [&] {
    const auto part = [&](double from, double to) {
      execution.progress = phase(progress, from, to);
      return execution;
    };
    Workspace space(execution);
    const std::span rows(space.make<BlockSums>(job.grid().size()), job.grid().size());
    run_for_returns(job, part(0, 0.8),
                    {.days = static_cast<int>(day_count(job.market())), .blocks = rows.data()});
    Halves halves(rows, execution);
    const std::vector<Winner> winners = halves.winners(part(0.8, 0.9));
    return halves.share_below_median(winners, part(0.9, 1));
  });
}

}  // namespace headroom::backtest
