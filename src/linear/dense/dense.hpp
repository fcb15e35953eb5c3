#pragma once

#include <optional>

#include "linear/band/band.hpp"
#include "linear/dense/dense_products.hpp"
#include "linear/refine/coefficients.hpp"

namespace headroom::linear {

/// A dense matrix, read in place where the kernels can.
class DenseCoefficients final : public Coefficients {
 public:
  DenseCoefficients(Kernels& kernels, const AnyView& a);

  [[nodiscard]] Index rows() const override { return a_.rows; }
  [[nodiscard]] EntryType type() const override { return a_.type; }
  /// The matrix, in the kernels' memory.
  [[nodiscard]] const AnyView& view() const { return a_; }

  Magnitudes magnitudes(Side side, const double* weights) override;
  std::vector<double> diagonal() override;
  std::vector<double> column(Side side, Index index) override;
  void multiply(Side side, View x, Block y) override { products_.multiply(oriented(side), x, y); }
  void multiply_with_sizes(Side side, View x, Block y, Block sizes) override {
    products_.multiply_with_sizes(oriented(side), x, y, sizes);
  }
  void multiply_doubled(Side side, View x, Block y) override {
    kernels_.multiply_doubled(oriented(side), x, y);
  }
  std::unique_ptr<Coefficients> scaled_copy(const std::vector<double>& rows,
                                            const std::vector<double>& columns) override;
  [[nodiscard]] Offers offers() const override;
  void require_memory(Factor factor) override;
  std::unique_ptr<Factors> factor(const Rung& rung, Scaling scaling, const Report& report) override;

 private:
  [[nodiscard]] AnyView oriented(Side side) const { return side == Side::kPlain ? a_ : a_.adjoint(); }
  std::vector<double> entries_of(const AnyView& column);

  Kernels& kernels_;
  Array copy_;
  Array scratch_;
  DenseProducts products_;
  AnyView a_;
  std::optional<Band> band_;
  std::optional<Magnitudes> rows_from_upload_;
};

}  // namespace headroom::linear
