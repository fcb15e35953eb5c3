#include "linear/dense/dense.hpp"

#include <algorithm>
#include <utility>

#include "linear/dense/variants.hpp"

namespace headroom::linear {

DenseCoefficients::DenseCoefficients(Kernels& kernels, const AnyView& a)
    : kernels_(kernels), copy_(kernels), scratch_(kernels), products_(kernels) {
  Resident resident = make_resident(kernels, a, copy_);
  a_ = resident.matrix;
  rows_from_upload_ = std::move(resident.rows);
  if (!kernels.device().is_gpu() && a_.rows == a_.columns && variants().takes_short_cuts)
    band_ = narrow_band_of(a_);
}

Offers DenseCoefficients::offers() const {
  const Device device = kernels_.device();
  const bool on_cpu = !device.is_gpu();
  const bool fast_gpu_fp64 = !on_cpu && gpu_info(device.index).has_fast_fp64();
  const Index largest_cheap_order = on_cpu ? 512 : fast_gpu_fp64 ? 1024 : 256;
  return {.cholesky = true,
          .fp64_cholesky = on_cpu || !a_.type.is_complex,
          .banded_lu = band_.has_value(),
          .is_cheap = variants().takes_short_cuts && real_rows(a_) <= largest_cheap_order,
          .fast_gpu_fp64 = fast_gpu_fp64};
}

void DenseCoefficients::require_memory(Factor factor) {
  if (!band_ || factor != Factor::kFp64) kernels_.require_memory(a_, factor, 0);
}

Magnitudes DenseCoefficients::magnitudes(Side side, const double* weights) {
  if (rows_from_upload_ && side == Side::kPlain && weights == nullptr) return *rows_from_upload_;
  const Index n = real_rows(a_);
  double* results = scratch_.reserve(2 * n);
  kernels_.row_magnitudes(oriented(side), weights, results, results + n);
  const auto both = download(kernels_, results, 2 * n);
  return {.maxima = {both.begin(), both.begin() + n}, .sums = {both.begin() + n, both.end()}};
}

std::vector<double> DenseCoefficients::diagonal() {
  AnyView diagonal = a_.columns_from(0, 1);
  diagonal.row_stride += a_.column_stride;
  return entries_of(diagonal);
}

std::vector<double> DenseCoefficients::column(Side side, Index index) {
  return entries_of(oriented(side).columns_from(index, 1));
}

std::vector<double> DenseCoefficients::entries_of(const AnyView& column) {
  const Block packed = scratch_.blocks(real_rows(a_), 1);
  load(kernels_, column, packed);
  return download(kernels_, packed.data, packed.rows);
}

std::unique_ptr<Coefficients> DenseCoefficients::scaled_copy(const std::vector<double>& rows,
                                                             const std::vector<double>& columns) {
  Array storage(kernels_);
  const AnyOutput copy = as_numbers(storage.blocks(real_rows(a_), a_.columns), a_.type.is_complex);
  Array row_scales(kernels_);
  Array column_scales(kernels_);
  row_scales.assign(rows);
  column_scales.assign(columns);
  for (Index part = 0; part < a_.type.parts(); ++part)
    kernels_.scale({a_.part(part), row_scales.data(), column_scales.data()}, copy.part(part).as<double>());
  auto scaled = std::make_unique<DenseCoefficients>(kernels_, copy);
  scaled->copy_ = std::move(storage);
  scaled->band_ = band_;
  return scaled;
}

std::unique_ptr<Factors> DenseCoefficients::factor(const Rung& rung, Scaling scaling, const Report& report) {
  const ScaledView a{oriented(rung.side), scaling.rows, scaling.columns};
  if (rung.decomposition == Decomposition::kBandedLu && band_) {
    const auto at = [&](Index i, Index j) { return a.matrix.at(i, j); };
    return factor_banded({a_.rows, a_.type, band_->oriented(rung.side), at}, scaling);
  }
  return kernels_.factor(a, rung.decomposition, rung.factor, report);
}

}  // namespace headroom::linear
