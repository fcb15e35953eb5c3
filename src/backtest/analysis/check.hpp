// Replays rows of a sweep on the reference.
#pragma once

#include <atomic>
#include <cstddef>
#include <future>
#include <span>
#include <vector>

#include "backtest/analysis/drift.hpp"
#include "backtest/analysis/ranking.hpp"
#include "backtest/job.hpp"
#include "headroom/sweep.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {

inline constexpr double kMetricBound = 1e-8;

/// The largest difference between two rows, over max(1, |reference|). It is infinite where the trade counts
/// differ, or only one of the two is undefined. A difference of `rounding` more still comes to kMetricBound.
double metrics_error(const Metrics& found, const Metrics& reference, const Metrics& rounding = {});

/// Returns, in ascending order, the first and the last row and one row from each equal part of the grid.
std::vector<std::size_t> sample_rows(std::size_t row_count);

/// What the reference gives for a row.
struct Replayed {
  Metrics expected;
  Metrics rounding;
  bool borderline = false;
  RowDrift drift;
};

/// Replays the sampled rows on threads of its own, while a GPU sweeps.
class EarlyReplays {
 public:
  static bool pay(const Job& job, int threads);

  EarlyReplays(const Job& job, int threads);
  EarlyReplays(const EarlyReplays&) = delete;
  EarlyReplays& operator=(const EarlyReplays&) = delete;
  ~EarlyReplays() { is_dropped_ = true; }

  /// Waits for a sampled row, and is null for any other.
  [[nodiscard]] const Replayed* find(std::size_t row, const Checkpoint& checkpoint) const;

 private:
  std::vector<std::size_t> rows_;
  std::atomic<bool> is_dropped_ = false;
  std::shared_future<std::vector<Replayed>> replays_;  ///< Last, since its destructor waits for the threads.
};

/// `beside` is one more task for the same threads.
SweepCheck check_rows(const Job& job, std::span<const Row> rows, const Drift& gate,
                      const Execution& execution, const EarlyReplays* early = nullptr,
                      const std::function<void()>& beside = {});

}  // namespace headroom::backtest
