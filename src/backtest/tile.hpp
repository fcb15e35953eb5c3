// Where things lie in the memory of one tile of time.
//
// Time is cut into runs of 256 bars, and a tile is some consecutive runs. A series is stored as
// [step in the run][run], so neighbouring SIMD lanes or GPU threads take neighbouring runs. A
// running sum then needs no shuffle, "n bars ago" is a contiguous load, and each of them builds its
// own word of comparison bits. Columns left of run 0 hold the end of the previous tile.
#pragma once

#include <cstddef>

#include "backtest/bits.hpp"
#include "base/host_device.hpp"

namespace headroom::backtest {

inline constexpr int kRunShift = 8;
inline constexpr int kRunBars = 1 << kRunShift;
inline constexpr int kRunWords = kRunBars / kWordBars;

/// Runs come in multiples of this: the number of doubles in a cache line, and in the widest CPU vector.
inline constexpr int kRunAlignment = 8;

/// Series are compared in blocks of 4 x 4, so that eight loads feed sixteen comparisons.
inline constexpr int kBlockSide = 4;

/// A plane holds one bit a bar. A comparison has two, above and below, and the planes of one row of
/// a block are interleaved word by word: a cache line.
inline constexpr int kRowPlanes = 2 * kBlockSide;
inline constexpr int kBlockPlanes = kRowPlanes * kBlockSide;

struct TileShape {
  int runs = 0;    ///< The runs of a full tile.
  int halo = 0;    ///< Columns kept left of run 0.
  int pieces = 1;  ///< The parts of a tile that one account walks in parallel.

  [[nodiscard]] HEADROOM_HOST_DEVICE int pitch() const { return halo + runs; }

  /// The spare row keeps series from falling on the same cache sets, and a smoothing's state after each run.
  [[nodiscard]] HEADROOM_HOST_DEVICE std::ptrdiff_t series_size() const {
    return std::ptrdiff_t{kRunBars + 1} * pitch();
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE std::ptrdiff_t run_start(int series, int run) const {
    return (series * series_size()) + halo + run;
  }

  /// From the start of a run to `step` bars later. A negative step reaches into earlier runs.
  [[nodiscard]] HEADROOM_HOST_DEVICE int offset(int step) const {
    return ((step & (kRunBars - 1)) * pitch()) + (step >> kRunShift);
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE int spare_row() const { return kRunBars * pitch(); }

  /// The words of kRowPlanes planes. Each starts with one extra word, the last of the previous tile.
  [[nodiscard]] HEADROOM_HOST_DEVICE std::ptrdiff_t row_size() const {
    return (std::ptrdiff_t{runs} * kRunWords + 1) * kRowPlanes;
  }

  /// The words of a plane lie kRowPlanes apart from here on.
  [[nodiscard]] HEADROOM_HOST_DEVICE std::ptrdiff_t plane_start(int plane) const {
    return (plane / kRowPlanes) * row_size() + kRowPlanes + (plane % kRowPlanes);
  }

  /// The offset of one word of the planes in one row of a block.
  [[nodiscard]] HEADROOM_HOST_DEVICE std::ptrdiff_t row_start(int block, int row, int word) const {
    return plane_start(block * kBlockPlanes + row * kRowPlanes) + std::ptrdiff_t{word} * kRowPlanes;
  }
};

struct Tile {
  int first_run = 0;
  int runs = 0;   ///< The last tile may have fewer than the shape.
  int shift = 0;  ///< The runs since the previous tile began, which it may overlap.

  [[nodiscard]] HEADROOM_HOST_DEVICE int first_bar(int run) const { return (first_run + run) * kRunBars; }
};

}  // namespace headroom::backtest
