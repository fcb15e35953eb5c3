// Least squares with no negative coefficient, for a handful of terms.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace headroom::tools {

struct Sample {
  std::vector<double> amounts;  ///< One a term.
  double seconds = 0;           ///< Positive.
  double weight = 1;            ///< It multiplies the sample's relative error.
};

/// The coefficients with the least sum of squared relative errors. It uses fewer terms than it has samples,
/// but at least one, and of terms that serve equally the earlier.
std::vector<double> fit_non_negative(std::span<const Sample> samples);

/// What a fit to the other samples predicts for each. Empty for fewer than two.
std::vector<double> predict_left_out(std::span<const Sample> samples);

double weighted_sum(std::span<const double> coefficients, std::span<const double> amounts);

}  // namespace headroom::tools
