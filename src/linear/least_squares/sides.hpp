// Carries the caller's columns, on any device, into the scaled problem and back. Each is brought near 1 by a
// power of two.
#pragma once

#include <fmt/format.h>

#include <cfloat>
#include <climits>
#include <optional>
#include <span>
#include <vector>

#include "linear/scaling.hpp"
#include "linear/transfer.hpp"

namespace headroom::linear::least_squares {

template <class T>
Block parts_of(MatrixView<T> numbers) {
  constexpr Index kParts = EntryType::of<T>().parts();
  return {reinterpret_cast<double*>(numbers.data), numbers.rows * kParts, numbers.columns, 1,
          numbers.column_stride * kParts,          numbers.device};
}

template <class T>
BasicMatrix<T> copy_to_host(Kernels& kernels, const AnyView& from) {
  BasicMatrix<T> to(from.rows, from.columns);
  Array packed(kernels);
  const Block block = packed.blocks(real_rows(from), from.columns);
  if (to.values().empty()) return to;
  load(kernels, from, block);
  kernels.copy(block.data, parts_of(to.view()).data, block.rows * block.columns);
  kernels.finish();
  return to;
}

/// Throws InputError, which places the first entry that is not finite.
inline void require_finite(Kernels& kernels, const AnyView& matrix, const char* name) {
  const Index height = std::max<Index>((1 << 20) / matrix.columns, 1);
  for (Index top = 0; top < matrix.rows; top += height) {
    const AnyView rows = matrix.block(top, 0, std::min(height, matrix.rows - top), matrix.columns);
    const auto band = rows.type.is_complex
                          ? copy_to_host<std::complex<double>>(kernels, rows)
                          : converted<std::complex<double>>(copy_to_host<double>(kernels, rows));
    for (Index at = 0; at < rows.rows * rows.columns; ++at) {
      const std::complex<double> entry = band(at / rows.columns, at % rows.columns);
      if (std::isfinite(std::abs(entry))) continue;
      const bool is_nan = std::isnan(entry.real()) || std::isnan(entry.imag());
      throw InputError(fmt::format("{} holds {} in row {}, column {}", name, is_nan ? "a NaN" : "an infinity",
                                   top + at / rows.columns + 1, at % rows.columns + 1));
    }
  }
}

/// A short vector has an entry for each of the tall matrix's `scales`, and a long one for each of its rows.
template <class T>
class Sides {
 public:
  Sides(Kernels& kernels, std::span<const double> scales) : kernels_(kernels), scales_(scales) {}

  BasicMatrix<T> load_short(const AnyView& b) {
    BasicMatrix<T> sides = copy_to_host<T>(kernels_, b);
    for (Index k = 0; k < b.columns; ++k) {
      std::optional<int> largest;
      for (Index i = 0; i < b.rows; ++i) {
        const double size = std::abs(sides(i, k));
        if (!std::isfinite(size)) require_finite(kernels_, b, kName);
        if (size > 0)
          largest = std::max(largest.value_or(INT_MIN), std::ilogb(size) + binary_exponent(scales_[i]));
      }
      exponents_.push_back(largest.value_or(0));
    }
    shift(sides.view(), -1);
    return sides;
  }

  /// On the kernels' device, continued with zeros.
  BasicMatrix<T> load_long(const AnyView& b, Index rows) {
    BasicMatrix<T> sides(rows, b.columns, kernels_.device());
    if (b.columns == 0) return sides;
    Array memory(kernels_);
    Array per_column(kernels_);
    const Block packed = memory.blocks(real_rows(b), b.columns);
    load(kernels_, b, packed);
    std::vector<double> scales = norms_of(packed);
    for (double& scale : scales) {
      if (!std::isfinite(scale)) require_finite(kernels_, b, kName);
      scale = unit_scale(scale);
      exponents_.push_back(-binary_exponent(scale));
    }
    kernels_.scale({.matrix = packed, .column_scales = per_column.assign(scales)},
                   parts_of(part(sides.view(), 0, 0, b.rows, b.columns)));
    kernels_.finish();
    return sides;
  }

  void store_short(MatrixView<T> from, const AnyOutput& x) const {
    shift(from, 1);
    store_long(from, x, std::vector<int>(x.columns));
  }

  void store_long(MatrixView<T> from, const AnyOutput& x) const { store_long(from, x, exponents_); }

 private:
  static constexpr const char* kName = "the right-hand side";

  /// By the rows' scales, and by the columns' powers or their reciprocals.
  void shift(MatrixView<T> numbers, int sign) const {
    const Block parts = parts_of(numbers);
    for (Index k = 0; k < parts.columns; ++k) {
      for (Index i = 0; i < parts.rows; ++i)
        parts(i, k) = std::ldexp(parts(i, k),
                                 binary_exponent(scales_[kIsComplex<T> ? i / 2 : i]) + sign * exponents_[k]);
    }
  }

  [[nodiscard]] std::vector<double> norms_of(Block columns) const {
    Array norms(kernels_);
    kernels_.max_norms(columns, false, nullptr, norms.reserve(columns.columns));
    return download(kernels_, norms.data(), columns.columns);
  }

  void store_long(MatrixView<T> from, const AnyOutput& x, std::vector<int> exponents) const {
    constexpr int kWidestStep = 1000;
    if (x.columns == 0) return;
    Array memory(kernels_);
    Array per_column(kernels_);
    const Block packed = memory.blocks(x.rows * x.type.parts(), x.columns);
    load(kernels_, part(from, 0, 0, x.rows, x.columns), packed);
    while (std::ranges::any_of(exponents, [](int exponent) { return exponent != 0; })) {
      std::vector<double> scales;
      for (int& exponent : exponents) {
        const int step = std::clamp(exponent, -kWidestStep, kWidestStep);
        scales.push_back(std::ldexp(1.0, step));
        exponent -= step;
      }
      kernels_.scale({.matrix = packed, .column_scales = per_column.assign(scales)}, packed);
    }
    for (const double norm : norms_of(packed)) {
      if (!(norm <= (x.type.is_single ? FLT_MAX : DBL_MAX)))
        throw NoAnswerError(fmt::format("the solution is too large for FP{}", x.type.is_single ? 32 : 64));
    }
    store(kernels_, packed, x);
  }

  Kernels& kernels_;
  std::span<const double> scales_;
  std::vector<int> exponents_;
};

}  // namespace headroom::linear::least_squares
