#include "linear/refine/pivot_forecast.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace headroom::linear {

PivotForecast::PivotForecast(const Rung& rung, Index rows)
    : is_cholesky_(rung.decomposition == Decomposition::kCholesky),
      roundoff_(roundoff(rung.factor)),
      rows_(rows) {}

std::string PivotForecast::take(std::span<const double> pivots) {
  for (const double pivot : pivots)
    pivots_.push_back(is_cholesky_ ? pivot : std::log2(std::max(pivot, DBL_MIN)));
  if (pivots_.empty()) return {};
  const std::string sign = is_cholesky_ ? judge_cholesky() : judge_lu();
  return sign.empty() ? sign : fmt::format("dropped after {} columns, since {}", pivots_.size(), sign);
}

// No pivot is below the least eigenvalue, and the factors' errors grow as the root of the order.
std::string PivotForecast::judge_cholesky() const {
  // An indefinite matrix fails at a pivot of ordinary size, and a nearly singular one after small ones.
  constexpr double kSmall = 1e-3;
  const bool has_failed = !(pivots_.back() > 0);
  if (!has_failed && 2 * std::ssize(pivots_) > rows_) return {};
  const double least = std::abs(std::ranges::min(pivots_, {}, [](double pivot) { return std::abs(pivot); }));
  const double limit = has_failed ? kSmall : roundoff_ * std::sqrt(static_cast<double>(rows_));
  return least < limit ? fmt::format("a pivot fell to {:.1e} of the diagonal", least) : "";
}

// Pivots follow the singular values. Where they fall at a steady rate, the last will be as far down again.
std::string PivotForecast::judge_lu() const {
  constexpr Index kFewestPivots = 64;
  constexpr double kSteady = 0.7;
  // GMRES rescues factors somewhat beyond the reciprocal of their roundoff.
  constexpr double kSpareBits = 3;
  const Index seen = std::ssize(pivots_);
  if (seen < kFewestPivots || 2 * seen > rows_) return {};
  const Index quarter = seen / 4;
  std::array<double, 4> bits{};
  for (Index i = 0; i < 4; ++i)
    bits.at(i) =
        std::reduce(&pivots_[i * quarter], &pivots_[i * quarter] + quarter) / static_cast<double>(quarter);
  // The first quarter also holds the growth that pivoting brings.
  const double before = bits[1] - bits[2];
  const double lately = bits[2] - bits[3];
  const bool is_steady = std::min(before, lately) > kSteady * std::max(before, lately);
  const double to_come =
      is_steady ? lately * static_cast<double>(rows_ - seen) / static_cast<double>(quarter) : 0;
  const double fall = bits[0] - bits[3] + to_come;
  return fall > kSpareBits - std::log2(roundoff_)
             ? fmt::format("the pivots are on course to fall by {:.0e}", std::exp2(std::min(fall, 1000.0)))
             : "";
}

}  // namespace headroom::linear
