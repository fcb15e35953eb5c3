// What the CPU's factorizations share: their storage, how often they report progress, and triangular solves.
#pragma once

#include <utility>

#include "base/host_device.hpp"
#include "linear/dense/cpu/passes.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::linear::cpu {

constexpr Index kPanelWidth = 384;

/// Columns a power of two apart would fight over the same cache sets.
constexpr Index padded_stride(Index rows) { return (rows + 15) / 32 * 32 + 16; }

/// Calls work(first, count) on equal slices of `columns`, each a fraction of a second's work.
inline void for_slices(Index columns, double flops_per_column, const auto& work) {
  constexpr double kFlopsPerThread = 1e10;
  const auto widest = static_cast<Index>(kFlopsPerThread * omp_get_max_threads() / flops_per_column);
  const Index slices = ceil_div(columns, std::max(widest, kPanelWidth));
  for (Index s = 0; s < slices; ++s)
    work(columns * s / slices, columns * (s + 1) / slices - columns * s / slices);
}

inline double finished_share(Index remaining, Index n) {
  const double unfinished = static_cast<double>(remaining) / static_cast<double>(n);
  return 1 - unfinished * unfinished * unfinished;
}

template <class T>
using Fp64 = std::conditional_t<kIsComplex<T>, std::complex<double>, double>;

/// The driver's vectors, as real or complex numbers like T.
template <class T>
MatrixView<const Fp64<T>> numbers_of(View vectors) {
  return column_major(reinterpret_cast<const Fp64<T>*>(vectors.data),
                      vectors.rows / EntryType::of<T>().parts(), vectors.columns);
}

template <class T>
MatrixView<Fp64<T>> numbers_of(Block vectors) {
  return as_numbers(vectors, kIsComplex<T>).template as<Fp64<T>>();
}

enum class Copied : std::uint8_t { kAll, kLowerTriangle };

/// A scaled, column-major copy of a matrix, to be factored in place. T is complex if the matrix is.
template <class T>
class Square {
 public:
  Square(const ScaledView& a, const Report& report, Copied copied = Copied::kAll)
      : memory_(padded_stride(a.matrix.rows) * a.matrix.rows, "the factors"),
        view_{memory_.data(), a.matrix.rows, a.matrix.rows, 1, padded_stride(a.matrix.rows)} {
    constexpr double kFlopsPerCopy = 400;
    for_slices(view_.columns, kFlopsPerCopy * static_cast<double>(view_.rows), [&](Index first, Index count) {
      const Index step = copied == Copied::kAll ? count : kPanelWidth / 2;
      for (Index left = first; left < first + count; left += step)
        copy(a, copied == Copied::kAll ? 0 : left, left, std::min(step, first + count - left));
      report(0);
    });
  }

  [[nodiscard]] MatrixView<T> view() const { return view_; }

  void substitute(blas::Triangle triangle, Side side, MatrixView<T> y) const {
    substitute(triangle, side, y, 0, view_.rows);
  }

 private:
  /// Some columns, from row `top` down.
  void copy(const ScaledView& a, Index top, Index left, Index columns) const {
    const auto from_line = [&](const double* scales, Index line) {
      return scales == nullptr ? nullptr : scales + line * a.matrix.type.parts();
    };
    const Index rows = view_.rows - top;
    a.matrix.block(top, left, rows, columns).visit([&]<class From>(MatrixView<const From> from) {
      if constexpr (kIsComplex<From> == kIsComplex<T>) {
        scale(from, from_line(a.row_scales, top), from_line(a.column_scales, left),
              part(view_, top, left, rows, columns), [&](Fp64<T> entry, double row, double column) {
                if constexpr (kIsComplex<T>) entry = a.matrix.conjugated ? std::conj(entry) : entry;
                return entry * row * column;
              });
      }
    });
  }

  // Recursive, so that nearly all of the triangle is read by threaded products.
  void substitute(blas::Triangle triangle, Side side, MatrixView<T> y, Index first, Index end) const {
    constexpr Index kSmallest = 128;
    const auto rows = [&](Index from, Index to) { return part(y, from, 0, to - from, y.columns); };
    const MatrixView<const T> all = view_;
    if (end - first <= kSmallest) {
      return blas::solve_triangle<T>(part(all, first, first, end - first, end - first), triangle, side,
                                     rows(first, end));
    }
    const Index middle = first + round_up((end - first) / 2, kSmallest / 2);
    std::pair early{first, middle};
    std::pair late{middle, end};
    if ((triangle.half == CblasLower) != (side == Side::kPlain)) std::swap(early, late);
    substitute(triangle, side, y, early.first, early.second);
    const auto coupling = part(side == Side::kPlain ? all : transposed(all), late.first, early.first,
                               late.second - late.first, early.second - early.first);
    add_product<T>(-1, coupling, rows(early.first, early.second), rows(late.first, late.second));
    substitute(triangle, side, y, late.first, late.second);
  }

  HostBuffer<T> memory_;
  MatrixView<T> view_;
};

}  // namespace headroom::linear::cpu
