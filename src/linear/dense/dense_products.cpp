#include "linear/dense/dense_products.hpp"

#include <algorithm>

namespace headroom::linear {
namespace {

constexpr Index kMostStreamedColumns = 8;
// In entries. With fewer, a band takes less time than its launches.
constexpr Index kSmallestGpuBand = 1 << 23;

}  // namespace

// BLAS takes one type throughout, so the matrix becomes real FP64 a few rows at a time.
void DenseProducts::multiply_by_bands(const AnyView& a, View x, Block y, const auto& fill_band) {
  const Index parts = a.type.parts();
  const Index height = std::max(std::clamp<Index>(y.rows / 32, 128, 1024),
                                kernels_.device().is_gpu() ? kSmallestGpuBand / x.rows : 0) /
                       parts;
  for (Index top = 0; top < a.rows; top += height) {
    const Index rows = std::min(height, a.rows - top);
    // A CPU transposes slowly, so there the band keeps the matrix's layout.
    const bool by_columns = is_column_major(a) || kernels_.device().is_gpu();
    const AnyView own = a.block(top, 0, rows, a.columns);
    const Block band = by_columns ? band_.blocks(rows * parts, x.rows) : band_.blocks(x.rows, rows * parts);
    fill_band(by_columns ? own : own.adjoint(), band);
    kernels_.multiply(by_columns ? band : transposed(band), x,
                      part(y, top * parts, 0, rows * parts, y.columns));
  }
}

void DenseProducts::multiply(const AnyView& a, View x, Block y) {
  if (a.type == EntryType::of<double>() || x.columns <= kMostStreamedColumns)
    return kernels_.multiply(a, x, y);
  multiply_by_bands(a, x, y,
                    [&](const AnyView& rows, Block band) { kernels_.scale({.matrix = rows}, band); });
}

void DenseProducts::multiply_with_sizes(const AnyView& a, View x, Block y, Block sizes) {
  if (x.columns <= kMostStreamedColumns) return kernels_.multiply_with_sizes(a, x, y, sizes);
  multiply(a, x, y);
  if (kernels_.bound_sizes(a, x, sizes)) return;
  const Block magnitudes = magnitudes_.blocks(x.rows, x.columns);
  kernels_.take_magnitudes(x, magnitudes);
  multiply_by_bands(a, magnitudes, sizes,
                    [&](const AnyView& rows, Block band) { kernels_.take_magnitudes(rows, band); });
}

}  // namespace headroom::linear
