#pragma once

#include <vector>

#include "backtest/job.hpp"
#include "backtest/workspace.hpp"

namespace headroom::backtest {

/// The arrays of Quotes, in host memory.
class QuoteTables {
 public:
  QuoteTables(const Job& job, int threads);

  /// They last while both this and the workspace do.
  [[nodiscard]] Quotes in(Workspace& space) const;

 private:
  void add(std::size_t symbol);

  const Job& job_;
  bool fills_next_bar_;
  std::vector<double> closes_;
  std::vector<double> opens_;
  std::vector<int> latest_;
  std::vector<int> fills_;
  std::vector<int> delisted_at_;
};

}  // namespace headroom::backtest
