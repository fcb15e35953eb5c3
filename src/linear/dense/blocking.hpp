// How the GPU's factorization cuts up a matrix: into panels, panels into tiles, and tiles into strips.
#pragma once

#include <algorithm>
#include <cstddef>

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
/// A complex one is as deep as a real one of twice its width.
constexpr Index panel_width(Index n, int parts) {
  return std::clamp<Index>(n / 16 / parts / 512 * 512, 512, 2048);
}

/// Where a range of whole tiles is cut in two.
constexpr Index left_half(Index width) { return round_up(width / 2, kTile); }

/// Of rows or columns.
struct Range {
  Index first;
  Index end;

  [[nodiscard]] Index size() const { return end - first; }
  [[nodiscard]] Range left() const { return {first, first + left_half(size())}; }
  [[nodiscard]] Range right() const { return {left().end, end}; }
};

/// Equal blocks of a matrix, each `step` rows below and `step` columns to the right of the one before.
struct Window {
  Index row = 0;
  Index column = 0;
  Index rows = 0;
  Index columns = 0;
  Index count = 1;
  Index step = 0;
};

/// Covers the upper triangle of a square with few windows, each of them one GEMM: small
/// squares along the diagonal, and then ever larger ones above it.
void cover_upper_triangle(Index size, Index smallest, const auto& visit) {
  const auto cover = [&](Window window) {
    if (window.count > 0 && window.rows > 0 && window.columns > 0) visit(window);
  };
  const Index whole = size / smallest * smallest;
  cover({0, 0, smallest, smallest, size / smallest, smallest});
  cover({whole, whole, size - whole, size - whole});
  for (Index side = smallest; side < size; side *= 2) {
    const Index paired = size / (2 * side) * (2 * side);
    cover({0, side, side, side, size / (2 * side), 2 * side});
    cover({paired, paired + side, side, size - paired - side});
  }
}

/// A strip is the columns that a cluster factors in its registers, with this many rows a thread.
struct StripShape {
  int rows_each = 0;
  int columns = 0;
};

constexpr int kStripThreads = 512;
constexpr int kMostClusterBlocks = 16;

/// A thread has registers for 256 bytes of the strip, and 128 of the pivot's row.
constexpr int strip_columns(int rows_each, std::size_t scalar_bytes) {
  return std::min(128, 256 / rows_each) / static_cast<int>(scalar_bytes);
}

/// Zero columns when the rows do not fit.
constexpr StripShape strip_shape(Index rows, int cluster_blocks, std::size_t scalar_bytes) {
  for (const int rows_each : {1, 2, 4, 8}) {
    if (rows <= Index{rows_each} * kStripThreads * cluster_blocks)
      return {rows_each, strip_columns(rows_each, scalar_bytes)};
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
