// Takes a sweep's rows as they come, and keeps only those that the result or the check needs.
#pragma once

#include <vector>

#include "backtest/analysis/guards.hpp"
#include "backtest/analysis/ranking.hpp"
#include "backtest/driver.hpp"

namespace headroom::backtest {

class Collector final : public RowSink {
 public:
  /// Throws InputError for an unknown metric, and MachineError if the rows do not fit.
  Collector(const Grid& grid, const SweepOptions& options);

  std::span<Metrics> room(std::size_t count) override;
  void take(std::span<const Metrics> filled) override;

  /// The memory that later rows will take.
  [[nodiscard]] std::span<std::byte> reserved() {
    return std::as_writable_bytes(std::span(result_.rows.data(), result_.rows.capacity()));
  }

  [[nodiscard]] std::vector<Row> rows_to_replay() const;
  [[nodiscard]] std::size_t winner() const { return ranking_.best().front().row; }
  /// The value that it is ranked by. NaN if it only wins among rows that rank last.
  [[nodiscard]] double best_value() const;
  [[nodiscard]] const Trials& trials() const { return trials_; }

  /// The rows, their ranking and their totals.
  SweepResult result() &&;

 private:
  void take_some(std::span<const Metrics> filled);

  const Grid& grid_;
  Replay replay_;
  bool only_top_;
  bool by_plateau_;
  bool keeps_all_;
  Ranking ranking_;
  std::vector<std::size_t> sample_;
  std::vector<Row> sampled_;
  Trials trials_;
  SweepResult result_;
};

}  // namespace headroom::backtest
