// How a layer is cut into stretches and bands, and where its FP16 copies lie in the workspace.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/host_device.hpp"
#include "full_rate/scales.hpp"

namespace headroom::full_rate {

/// Elements in 16 bytes. Every FP16 row is padded to a multiple of it.
inline constexpr std::int64_t kVectorElements = 8;

/// FP16 sums of this many terms stay within 1.6 times the error of the plain BF16 product.
inline constexpr std::int64_t kLongestStretch = 2048;

inline constexpr std::int64_t kLibraryBytes = 4 << 20;

struct Plan {
  std::int64_t stretches;
  std::int64_t stretch;    ///< Their length, with the zeros that pad the last.
  std::int64_t columns;    ///< The padded outputs.
  std::int64_t band_rows;  ///< How many rows of x go through the workspace at once.

  // Offsets in bytes. cuBLAS's own room comes first.
  std::int64_t weight;
  std::int64_t weight_scales;
  std::int64_t x;
  std::int64_t x_scales;
  std::int64_t sums;  ///< [stretch][row of the band][column]
  std::int64_t end;

  /// No size is 0.
  Plan(std::int64_t rows, std::int64_t inputs, std::int64_t outputs)
      : stretches(ceil_div(inputs, kLongestStretch)),
        stretch(
            round_up(ceil_div(inputs, stretches), stretches == 1 ? kVectorElements : 8 * kVectorElements)),
        columns(round_up(outputs, kVectorElements)),
        band_rows(rows_of_a_band(rows)),
        weight(kLibraryBytes),
        weight_scales(after(weight, 2 * columns * depth())),
        x(after(weight_scales, columns * kScaleBytes)),
        x_scales(after(x, 2 * band_rows * depth())),
        sums(after(x_scales, band_rows * kScaleBytes)),
        end(after(sums, 2 * stretches * band_rows * columns)) {}

  [[nodiscard]] std::int64_t depth() const { return stretches * stretch; }

 private:
  static constexpr std::int64_t kScaleBytes = sizeof(RowScale);

  static std::int64_t after(std::int64_t start, std::int64_t bytes) {
    return start + round_up(bytes, std::int64_t{256});
  }

  /// Equal bands of whole tiles, of about 256 MiB at most.
  [[nodiscard]] std::int64_t rows_of_a_band(std::int64_t rows) const {
    constexpr std::int64_t kTileRows = 256;
    constexpr std::int64_t kMostRows = 1 << 17;
    const std::int64_t most = std::clamp((128 << 20) / (depth() + stretches * columns), kTileRows, kMostRows);
    return std::min(rows, round_up(ceil_div(rows, ceil_div(rows, most)), kTileRows));
  }
};

}  // namespace headroom::full_rate
