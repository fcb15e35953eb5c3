#pragma once

#include "linear/array.hpp"

namespace headroom::linear {

/// Products of a dense matrix of any shape and type with the driver's vectors: in one pass for a few columns,
/// and as matrix multiplications for many.
class DenseProducts {
 public:
  explicit DenseProducts(Kernels& kernels) : kernels_(kernels), band_(kernels), magnitudes_(kernels) {}

  /// y = a x
  void multiply(const AnyView& a, View x, Block y);
  /// Also sizes = |a| |x|, of the real form.
  void multiply_with_sizes(const AnyView& a, View x, Block y, Block sizes);

 private:
  void multiply_by_bands(const AnyView& a, View x, Block y, const auto& fill_band);

  Kernels& kernels_;
  Array band_;
  Array magnitudes_;
};

}  // namespace headroom::linear
