#pragma once

#include <atomic>
#include <optional>

#include "linear/band/band.hpp"
#include "linear/sparse/compressed.hpp"

namespace headroom::linear {

/// A sparse matrix, for the CPU's kernels.
class SparseCoefficients final : public Coefficients {
 public:
  SparseCoefficients(std::shared_ptr<const Compressed> a, int threads);

  [[nodiscard]] Index rows() const override { return a_->rows; }
  [[nodiscard]] EntryType type() const override { return a_->type; }
  [[nodiscard]] Index equivalent_order() const override;
  [[nodiscard]] Index longest_row(Side side) const override;

  Magnitudes magnitudes(Side side, const double* weights) override;
  std::vector<double> diagonal() override;
  std::vector<double> column(Side side, Index index) override;
  void multiply(Side side, View x, Block y) override;
  void multiply_with_sizes(Side side, View x, Block y, Block sizes) override;
  void multiply_doubled(Side side, View x, Block y) override;
  std::unique_ptr<Coefficients> scaled_copy(const std::vector<double>& rows,
                                            const std::vector<double>& columns) override;
  [[nodiscard]] Offers offers() const override;
  /// The need is known only after the analysis, so `factor` checks it.
  void require_memory(Factor /*factor*/) override {}
  std::unique_ptr<Factors> factor(const Rung& rung, Scaling scaling, const Report& report) override;

  /// Set where banded factors are the quickest.
  [[nodiscard]] const std::optional<Band>& band() const { return band_; }
  /// Takes over the ordering of a matrix that has an entry wherever this one has, and returns whether it did.
  bool reuse_analysis_of(const SparseCoefficients& earlier);
  /// The arithmetic of sparse factors over that of dense ones.
  [[nodiscard]] double share_of_dense_work();
  /// The size of the last factors of this matrix or of its scaled copy.
  [[nodiscard]] Index factor_bytes() const { return shared_->factor_bytes; }

 private:
  struct SharedWithCopies {
    std::optional<std::vector<int>> order;
    std::atomic<Index> factor_bytes = 0;
  };

  [[nodiscard]] const Compressed& oriented(Side side) const { return side == Side::kPlain ? *a_ : adjoint_; }
  const std::vector<int>& order();
  std::vector<double> vector_of(const auto& entry_at) const;

  std::shared_ptr<const Compressed> a_;
  Compressed adjoint_;
  int threads_;
  std::optional<Band> band_;
  std::shared_ptr<SharedWithCopies> shared_ = std::make_shared<SharedWithCopies>();
};

}  // namespace headroom::linear
