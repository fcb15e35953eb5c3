#pragma once

#include "headroom/matrix.hpp"
#include "linear/generate.hpp"

namespace headroom::bench {

/// Matrices with given singular values, from random orthogonal factors that are made once, on the GPU.
class Spectra {
 public:
  Spectra(std::int64_t n, Device device);

  /// U S V', or V S V' if symmetric.
  void fill(Matrix& a, linear::Spectrum spectrum, double condition, bool symmetric) const;

 private:
  Matrix left_;
  Matrix right_;
};

}  // namespace headroom::bench
