// Pivots foretell factors that will be too rough to refine, long before the factorization ends.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "linear/refine/ladder.hpp"

namespace headroom::linear {

class PivotForecast {
 public:
  /// For an equilibrated matrix with that many rows.
  PivotForecast(const Rung& rung, Index rows);

  /// Takes the next pivots, as in Report. Returns why to give up, or nothing.
  [[nodiscard]] std::string take(std::span<const double> pivots);

 private:
  [[nodiscard]] std::string judge_cholesky() const;
  [[nodiscard]] std::string judge_lu() const;

  bool is_cholesky_;
  double roundoff_;
  Index rows_;
  std::vector<double> pivots_;  ///< Of LU, their logarithms.
};

}  // namespace headroom::linear
