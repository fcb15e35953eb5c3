// How the GPU's factorization cuts up a matrix: into panels, panels into tiles, and tiles into strips.
#pragma once

#include <algorithm>

#include "base/host_device.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

/// The order is padded to whole tiles with the identity, so no kernel has an edge case.
constexpr int kTile = 128;

/// The factors are row-major, so that a row swap moves whole cache lines.
template <class T>
using Rows = MatrixView<T>;

constexpr Index padded_order(Index n) { return round_up(n, kTile); }

/// A GEMM needs a depth of 2048 to reach full speed, but its packed operands should stay small beside A.
constexpr Index panel_width(Index n) { return std::clamp<Index>(n / 16 / 512 * 512, 512, 2048); }

/// Where a range of whole tiles is cut in two.
constexpr Index left_half(Index width) { return round_up(width / 2, kTile); }

/// A strip is the columns that a cluster factors in its registers, with this many rows a thread.
struct StripShape {
  int rows_each = 0;
  int columns = 0;
};

constexpr int kStripThreads = 512;
constexpr int kMostClusterBlocks = 16;

/// Zero columns when the rows do not fit.
constexpr StripShape strip_shape(Index rows, int cluster_blocks) {
  for (const StripShape shape : {StripShape{1, 32}, StripShape{2, 32}, StripShape{4, 16}, StripShape{8, 8}}) {
    if (rows <= Index{shape.rows_each} * kStripThreads * cluster_blocks) return shape;
  }
  return {};
}

/// Where a row stands after rows `first` and `second` have changed places.
constexpr int swapped(int position, int first, int second) {
  if (position == first) return second;
  return position == second ? first : position;
}

/// What a run of swaps, of row i with row pivots[i], does at one of its top rows.
struct RowMove {
  int source = 0;       ///< Where the row that ends here began.
  int destination = 0;  ///< Where the row that began here ends.
};

constexpr RowMove move_at(int row, const int* pivots, int count) {
  RowMove move{row, row};
  for (int i = 0; i < count; ++i) {
    move.destination = swapped(move.destination, i, pivots[i]);
    move.source = swapped(move.source, count - 1 - i, pivots[count - 1 - i]);
  }
  return move;
}

}  // namespace headroom::linear
