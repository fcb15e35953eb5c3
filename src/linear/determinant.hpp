#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <numbers>
#include <span>

#include "headroom/solve.hpp"
#include "linear/scaling.hpp"

namespace headroom::linear {

/// A product that neither overflows nor underflows. Powers of two enter it exactly.
class Determinant {
 public:
  void multiply(std::complex<double> factor) { mantissa_ = normalised(mantissa_ * normalised(factor)); }
  void multiply_by_power_of_two(std::int64_t exponent) { exponent_ += exponent; }

  /// By LAPACK's pivots, which count from `first`.
  void swap_rows(std::span<const int> pivots, int first) {
    for (const int pivot : pivots) mantissa_ *= pivot == first++ ? 1 : -1;
  }

  [[nodiscard]] LogDeterminant logarithm() const {
    const double size = std::abs(mantissa_);
    if (size == 0) return {0, -HUGE_VAL};
    // Near 1 the two terms would cancel.
    const std::int64_t inside = std::clamp<std::int64_t>(exponent_, -500, 500);
    return {mantissa_ / size, std::log(std::ldexp(size, static_cast<int>(inside))) +
                                  static_cast<double>(exponent_ - inside) * std::numbers::ln2};
  }

 private:
  std::complex<double> normalised(std::complex<double> value) {
    int exponent = 0;
    std::frexp(std::max(std::abs(value.real()), std::abs(value.imag())), &exponent);
    exponent_ += exponent;
    return {std::ldexp(value.real(), -exponent), std::ldexp(value.imag(), -exponent)};
  }

  std::complex<double> mantissa_ = 1;
  std::int64_t exponent_ = 0;
};

/// Of a diagonal matrix of powers of two, in which each appears `parts` times.
inline std::int64_t exponent_of(std::span<const double> scales, std::int64_t parts) {
  std::int64_t sum = 0;
  for (const double scale : scales) sum += std::isnormal(scale) ? binary_exponent(scale) : std::ilogb(scale);
  return sum / parts;
}

}  // namespace headroom::linear
