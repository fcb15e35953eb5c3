#include "linear/refine/right_hand_sides.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>

#include "headroom/error.hpp"
#include "linear/check/acceptance.hpp"
#include "linear/scaling.hpp"
#include "linear/transfer.hpp"

namespace headroom::linear {

RightHandSides::RightHandSides(Kernels& kernels, System& system, Refiner& refiner)
    : kernels_(kernels), system_(system), refiner_(refiner), per_column_(kernels) {}

void RightHandSides::load(Side side, const AnyView& b, Index first_column, std::optional<double> size,
                          bool with_probe) {
  const Index n = system_.order();
  const Index count = b.columns;
  const Block all = refiner_.prepare(count + (with_probe ? 1 : 0));
  if (with_probe) kernels_.copy(probe(n).data(), &all(0, count), n);
  scales_.resize(count);
  if (count == 0) return;

  const Block columns = columns_of(all, 0, count);
  const double* equation_scales = system_.equation_scales(side).data();
  linear::load(kernels_, b, columns);
  kernels_.max_norms(columns, system_.is_complex(), nullptr, per_column_.reserve(2 * count));
  kernels_.max_norms(columns, system_.is_complex(), equation_scales, per_column_.data() + count);
  download(kernels_, per_column_.data(), 2 * count, norms_);
  for (Index k = 0; k < count; ++k) {
    if (!std::isfinite(norms_[k])) {
      throw InputError(fmt::format("right-hand side {} holds {}", first_column + k + 1,
                                   std::isnan(norms_[k]) ? "a NaN" : "an infinity"));
    }
    const double norm = std::max(norms_[count + k], DBL_MIN);
    scales_[k] = !size ? 1 : (std::isinf(norm) ? DBL_MIN : scale_to(*size, norm));
  }
  kernels_.scale({columns, equation_scales, per_column_.assign(scales_)}, columns);
}

void RightHandSides::store(Side side, Index first, const AnyOutput& x) {
  if (x.columns == 0) return;
  std::vector<double> unscales;
  for (Index k = first; k < first + x.columns; ++k) {
    if (solution_norm(k) > (x.type.is_single ? FLT_MAX : DBL_MAX))
      throw NoAnswerError(fmt::format("the solution is too large for FP{}", x.type.is_single ? 32 : 64));
    unscales.push_back(1 / scales_[k]);
  }
  const Block columns = columns_of(refiner_.x(), first, x.columns);
  kernels_.scale({columns, system_.unknown_scales(side).data(), per_column_.assign(unscales)}, columns);
  linear::store(kernels_, columns, x);
}

double RightHandSides::backward_error(Side side, Index k) const {
  const ColumnNorms& norms = refiner_.norms()[k];
  const long double size =
      system_.caller_norm(side) * norms.caller_x + static_cast<long double>(norms_[k]) * scales_[k];
  return size > 0 ? static_cast<double>(norms.caller_residual / size) : 0;
}

double RightHandSides::rounding(Index k, bool single) const {
  if (norms_[k] == 0) return 0;
  const long double underflow = (single ? FLT_TRUE_MIN : DBL_TRUE_MIN) / solution_norm(k);
  return static_cast<double>(std::min<long double>(1, underflow + (single ? answer_roundoff(true) : 0)));
}

bool RightHandSides::has_lost_range(Side side, Index k) const {
  // Arithmetic on the resolution is slow, since that is subnormal.
  constexpr double kFarAboveUnderflow = 0x1p-700;
  if (refiner_.norms()[k].componentwise->least_size > kFarAboveUnderflow) return false;
  const long double resolution = system_.resolution(side);
  return norms_[k] > 0 && refiner_.norms()[k].componentwise->least_size < resolution / kRoundoff &&
         resolution * system_.unknown_scales(side).largest() / scales_[k] > DBL_MIN;
}

}  // namespace headroom::linear
