#pragma once

#include <memory>
#include <optional>

#include "linear/estimates/error_bound.hpp"
#include "linear/refine/right_hand_sides.hpp"

namespace headroom::linear {

/// A matrix under one choice of scales, with its factors and all that a block of columns needs to be solved.
struct ScaledProblem {
  ScaledProblem(Kernels& kernels, std::shared_ptr<Coefficients> a, Equilibration equilibration,
                const std::function<void()>& between_passes)
      : system(kernels, std::move(a), std::move(equilibration), between_passes),
        refiner(kernels, system),
        polisher(kernels, system),
        columns(kernels, system, refiner) {}
  ScaledProblem(const ScaledProblem&) = delete;
  ScaledProblem& operator=(const ScaledProblem&) = delete;
  ~ScaledProblem() = default;

  System system;
  Refiner refiner;
  Polisher polisher;
  RightHandSides columns;
  std::unique_ptr<Factors> factors;
  std::optional<ForwardErrorBound> bound;  ///< Covers the columns solved in the current call.
};

}  // namespace headroom::linear
