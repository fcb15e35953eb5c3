// LAPACK's FP64 factors of a banded matrix, on the CPU.
#pragma once

#include <complex>
#include <functional>
#include <memory>
#include <optional>

#include "linear/refine/coefficients.hpp"

namespace headroom::linear {

/// How many diagonals on each side of the main one hold entries.
struct Band {
  Index lower = 0;
  Index upper = 0;

  [[nodiscard]] Index diagonals() const { return lower + upper + 1; }
  [[nodiscard]] Band oriented(Side side) const { return side == Side::kPlain ? *this : Band{upper, lower}; }
  /// Beyond this share of the order, the faster products of dense factors win.
  [[nodiscard]] bool is_narrow_in(Index rows) const { return 8 * diagonals() <= rows; }
  /// With the room that pivoting fills.
  [[nodiscard]] Index factor_bytes(Index rows, EntryType type) const {
    return rows * (diagonals() + lower) * type.parts() * Index{sizeof(double)};
  }
};

/// Of a dense matrix in host memory, if it is narrow. A full matrix is known by its first line.
std::optional<Band> narrow_band_of(const AnyView& a);

struct BandedMatrix {
  Index rows;
  EntryType type;
  Band band;
  std::function<std::complex<double>(Index, Index)> at;
};

std::unique_ptr<Factors> factor_banded(const BandedMatrix& a, Scaling scaling);

}  // namespace headroom::linear
