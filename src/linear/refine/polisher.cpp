#include "linear/refine/polisher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "linear/check/acceptance.hpp"
#include "linear/scaling.hpp"

namespace headroom::linear {

Polisher::Polisher(Kernels& kernels, System& system)
    : kernels_(kernels), system_(system), corrections_(kernels, system), work_(kernels) {}

void Polisher::run(Refiner& refiner, Factors& factors, const Goal& goal,
                   const std::function<void()>& after_step, Refinement& refinement) {
  const double settled = settled_change(false);
  // A correction that is not half the last one is no longer a measure of the error.
  for (double change = std::numeric_limits<double>::infinity(); change > settled;) {
    load_residuals(refiner, goal);
    const Refinement inner = corrections_.run(factors, goal, after_step);
    refinement.steps += inner.steps + 1;
    refinement.failure = inner.failure;
    if (!inner.failure.empty()) return;
    const double before = std::exchange(change, add_corrections(refiner, goal));
    if (!(change <= std::max(before / 2, settled))) {
      refinement.failure = fmt::format("x stopped settling, with corrections of {:.1e} of its size", change);
      return;
    }
    after_step();
  }
  if (!refiner.reaches_goal(goal)) refinement.failure = "the settled x failed the acceptance rule";
}

void Polisher::load_residuals(const Refiner& refiner, const Goal& goal) {
  const Block residuals = corrections_.prepare(goal.answers);
  const Block product = work_.blocks(residuals.rows, 2);
  for (Index k = 0; k < goal.answers; ++k) {
    const Block high = columns_of(product, 0, 1);
    const Block residual = columns_of(residuals, k, 1);
    system_.multiply_doubled(goal.side, columns_of(refiner.x(), k, 1), product);
    kernels_.subtract_from(columns_of(refiner.b(), k, 1), high);
    kernels_.copy(&product(0, 1), residual.data, residual.rows);
    kernels_.subtract_from(high, residual);
  }
  kernels_.max_norms(residuals, system_.is_complex(), nullptr, work_.reserve(goal.answers));
  download(kernels_, work_.data(), goal.answers, scales_);
  for (double& scale : scales_) scale = scale_to(goal.right_hand_side_size(), scale);
  kernels_.scale({.matrix = residuals, .column_scales = work_.assign(scales_)}, residuals);
}

double Polisher::add_corrections(Refiner& refiner, const Goal& goal) {
  long double change = 0;
  for (Index k = 0; k < goal.answers; ++k) {
    scales_[k] = 1 / scales_[k];
    const long double correction = corrections_.norms()[k].caller_x * scales_[k];
    if (correction > 0) change = std::max(change, correction / refiner.norms()[k].caller_x);
  }
  kernels_.combine(corrections_.x(), 1, work_.assign(scales_), columns_of(refiner.x(), 0, goal.answers));
  refiner.measure(goal);
  return static_cast<double>(change);
}

}  // namespace headroom::linear
