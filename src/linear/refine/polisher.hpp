#pragma once

#include <vector>

#include "linear/refine/refiner.hpp"

namespace headroom::linear {

/// Extra-precise refinement, which makes an accepted solution right to its last digits. With double-double
/// residuals each correction estimates the error itself, so it goes on until they no longer change x.
class Polisher {
 public:
  Polisher(Kernels& kernels, System& system);

  /// Works on the refiner's first `goal.answers` columns, and adds its steps or its failure to `refinement`.
  void run(Refiner& refiner, Factors& factors, const Goal& goal, const std::function<void()>& after_step,
           Refinement& refinement);

  /// The solve behind the last correction, and what brings its column k to the scale of x.
  [[nodiscard]] const Refiner& corrections() const { return corrections_; }
  [[nodiscard]] double scale(Index k) const { return scales_[k]; }

 private:
  /// The largest of the corrections, each relative to its x.
  double add_corrections(Refiner& refiner, const Goal& goal);
  void load_residuals(const Refiner& refiner, const Goal& goal);

  Kernels& kernels_;
  System& system_;
  Refiner corrections_;
  Array work_;
  std::vector<double> scales_;
};

}  // namespace headroom::linear
