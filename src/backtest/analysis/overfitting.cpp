#include "backtest/analysis/overfitting.hpp"

#include <fmt/format.h>

#include <bit>

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/basket/run.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {
namespace {

constexpr std::size_t kBlocks = 16;
constexpr unsigned kAllBlocks = (1U << kBlocks) - 1;
constexpr std::size_t kRowsOfATable = 16;

/// Of one row's returns in each block of days.
struct BlockSums {
  std::array<double, kBlocks> sums{};
  std::array<double, kBlocks> squares{};
};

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

  /// Numbers that rise with the Sharpe ratios over those blocks. A row that does not trade there gets 0.
  [[nodiscard]] Ratios ratios(unsigned blocks) const {
    const Entry& early = entries_[blocks % kSubsets];
    const Entry& late = entries_[kSubsets + blocks / kSubsets];
    Ratios found;
#pragma omp simd
    for (std::size_t i = 0; i < kRowsOfATable; ++i) {
      const double sum = early.sums[i] + late.sums[i];
      found[i] =
          sum * std::abs(sum) / (early.squares[i] + late.squares[i] + kLeastDeviation * kLeastDeviation);
    }
    return found;
  }

 private:
  static constexpr unsigned kSideBlocks = kBlocks / 2;
  static constexpr unsigned kSubsets = 1U << kSideBlocks;

  struct Entry {
    Ratios sums{};
    Ratios squares{};
  };

  std::vector<Entry> entries_ = std::vector<Entry>(std::size_t{2} * kSubsets);
};

struct Winner {
  double trained = std::numeric_limits<double>::lowest();
  double tested = 0;
  std::size_t row = 0;
};

/// Rows that make the same trades in a half differ there by rounding alone, which stays inside this.
double tie_band(double ratio) { return 1e-10 * (std::abs(ratio) + 1e-3); }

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

/// Of equal rows the earliest wins.
std::vector<Winner> winners_of(std::span<const BlockSums> rows, std::span<const unsigned> halves,
                               const Execution& execution) {
  std::vector<std::vector<Winner>> own(execution.threads, std::vector<Winner>(halves.size()));
  for_each_table(rows, execution,
                 [&](int thread, std::size_t first, std::size_t count, const SubsetSums& table) {
                   for (std::size_t half = 0; half < halves.size(); ++half) {
                     const Ratios trained = table.ratios(halves[half]);
                     Winner& winner = own[thread][half];
                     for (std::size_t i = 0; i < count; ++i) {
                       if (trained[i] > winner.trained + tie_band(winner.trained))
                         winner = {trained[i], table.ratios(kAllBlocks ^ halves[half])[i], first + i};
                     }
                   }
                 });
  for (const std::vector<Winner>& others : own) {
    for (std::size_t half = 0; half < halves.size(); ++half) {
      Winner& best = own[0][half];
      const double lead = others[half].trained - best.trained;
      const double band = tie_band(best.trained);
      if (lead > band || (lead >= -band && others[half].row < best.row)) best = others[half];
    }
  }
  return own[0];
}

/// A winner ranks below the median where more rows beat it than it beats.
double share_below_median(std::span<const BlockSums> rows, std::span<const unsigned> halves,
                          std::span<const Winner> winners, const Execution& execution) {
  std::vector<std::vector<double>> leads(execution.threads, std::vector<double>(halves.size()));
  for_each_table(rows, execution,
                 [&](int thread, std::size_t /*first*/, std::size_t count, const SubsetSums& table) {
                   for (std::size_t half = 0; half < halves.size(); ++half) {
                     const Ratios tested = table.ratios(kAllBlocks ^ halves[half]);
                     const double own = winners[half].tested;
                     const double band = tie_band(own);
                     double lead = 0;
#pragma omp simd reduction(+ : lead)
                     for (std::size_t i = 0; i < count; ++i)
                       lead += (tested[i] < own - band ? 1.0 : 0.0) - (tested[i] > own + band ? 1.0 : 0.0);
                     leads[thread][half] += lead;
                   }
                 });
  double below = 0;
  bool rows_differ = false;
  for (std::size_t half = 0; half < halves.size(); ++half) {
    double lead = 0;
    for (const std::vector<double>& own : leads) lead += own[half];
    below += lead < 0 ? 1 : 0;
    rows_differ = rows_differ || lead != 0;
  }
  return rows_differ ? below / static_cast<double>(halves.size()) : NAN;
}

}  // namespace

void require_splittable(const Job& job) {
  const std::size_t days = job.prices().time.empty() ? 0 : day_ends_of(job.market()).size();
  if (job.grid().size() < 2 || days < 2 * kBlocks) {
    throw OptionError({{OptionName{"pbo"},
                        fmt::format(" needs at least 2 combinations and {} days, and there are {} and {}",
                                    2 * kBlocks, job.grid().size(), days)}});
  }
  require_host_memory(static_cast<double>(job.grid().size() * (sizeof(BlockSums) + sizeof(Metrics))),
                      "the probability of overfitting");
}

double overfitting_probability(const Job& job, const Execution& execution) {
  const std::size_t days = day_ends_of(job.market()).size();
  const auto part = [&](double from, double to) {
    return Execution{.threads = execution.threads, .progress = phase(execution.progress, from, to)};
  };
  std::vector<BlockSums> rows(job.grid().size());
  run_for_returns(job, part(0, 0.8), [&](std::size_t row, std::span<const double> returns) {
    for (std::size_t block = 0, day = 0; block < kBlocks; ++block) {
      // The first blocks take a day more where the days do not divide evenly.
      const std::size_t end =
          std::min(returns.size(), day + days / kBlocks + (block < days % kBlocks ? 1 : 0));
      for (; day < end; ++day) {
        if (std::abs(returns[day]) < kLeastDeviation)
          continue;  // The rounding of an account that stands still.
        rows[row].sums[block] += returns[day];
        rows[row].squares[block] += returns[day] * returns[day];
      }
    }
  });
  std::vector<unsigned> halves;
  for (unsigned blocks = 0; blocks <= kAllBlocks; ++blocks) {
    if (std::popcount(blocks) == kBlocks / 2) halves.push_back(blocks);
  }
  return share_below_median(rows, halves, winners_of(rows, halves, part(0.8, 0.9)), part(0.9, 1));
}

}  // namespace headroom::backtest
