#pragma once

#include <utility>

#include "linear/dense/blocking.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

/// Departures from the solver's method, which tests and benchmarks take to show what it buys.
struct Variants {
  /// Without them, small and banded systems start in a low precision too, and kept factors stay in theirs.
  bool takes_short_cuts = true;
  bool sums_in_fp16 = false;  ///< For `fp16` products.
  Index smallest_look_ahead_order = 8192;
  /// Below this many multiplications, an FP32 GEMM takes less time than packing would.
  Index smallest_packed_product = Index{1} << 27U;
  Index least_strip_rows = 0;  ///< Gives a small matrix the strips of a tall one.
  int most_cluster_blocks = kMostClusterBlocks;
};

/// Each thread has its own.
Variants& variants();

class WithoutShortCuts {
 public:
  WithoutShortCuts() = default;
  WithoutShortCuts(const WithoutShortCuts&) = delete;
  WithoutShortCuts& operator=(const WithoutShortCuts&) = delete;
  ~WithoutShortCuts() { variants().takes_short_cuts = before_; }

 private:
  bool before_ = std::exchange(variants().takes_short_cuts, false);
};

}  // namespace headroom::linear
