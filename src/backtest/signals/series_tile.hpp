// The series of one tile of one axis, and the steps on them that take one number at a time.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "backtest/signals/plan.hpp"
#include "base/host_device.hpp"

namespace headroom::backtest {

struct TileValues {
  double* values = nullptr;
  TileShape shape;
  Tile tile;

  [[nodiscard]] HEADROOM_HOST_DEVICE double* start(int series, int run) const {
    return values + shape.run_start(series, run);
  }
};

struct CandleTile : TileValues {
  const int* candle_of_bar = nullptr;
};

/// Between its passes, a smoothing keeps in these rows the affine map that each run applies to its state.
enum SummaryRow : int { kCentreRow, kResponseRow, kDecayRow };

/// Its pointers are into the memory of the device that computes.
struct SeriesTile : TileValues {
  Axis axis;
  const double* weights = nullptr;
  std::array<CandleTile, kMostTimeframes> candles{};

  /// Moves the end of the last tile in one row, the spare one included, to the left of run 0.
  HEADROOM_HOST_DEVICE void carry_history(const Series& series, int row) const {
    double* runs = start(series.index, 0) + row * shape.pitch();
    for (int run = -series.history_runs; run < 0; ++run)
      runs[run] = tile.first_run == 0 ? 0 : runs[run + tile.shift];
  }

  /// Loads one value of a column or of candle offsets. The last tile is padded with the last row.
  HEADROOM_HOST_DEVICE void load_input(const Series& series, int run, int step) const {
    const int row = lesser(tile.first_bar(run) + step, axis.rows - 1);
    double* out = start(series.index, run) + shape.offset(step);
    if (series.kind == Series::Kind::kColumn) {
      *out = (series.from < kPriceSlots ? axis.columns[series.from]
                                        : axis.own_columns[series.from - kPriceSlots])[row];
      return;
    }
    const CandleTile& frame = candles[series.from];
    const std::int64_t offset =
        frame.shape.offset(greater(frame.candle_of_bar[row] - 1, 0) - frame.tile.first_bar(0));
    std::memcpy(out, &offset, sizeof(offset));
  }

  /// Turns the summaries of a smoothing's runs into its state after each.
  HEADROOM_HOST_DEVICE void chain_runs(const Series& series) const {
    double* runs = start(series.index, 0);
    double state = runs[shape.spare_row() - 1];
    for (int run = 0; run < tile.runs; ++run) {
      const double centre = runs[run + shape.offset(kCentreRow)];
      state = centre + (runs[run + shape.offset(kResponseRow)] +
                        runs[run + shape.offset(kDecayRow)] * (state - centre));
      runs[run + shape.spare_row()] = state;
    }
  }
};

struct AxisMemory {
  double* values;
  const double* weights;
};

/// The current tile of every axis of a plan.
class SeriesTiles {
 public:
  SeriesTiles() = default;
  SeriesTiles(const SignalPlan& plan, const std::vector<Axis>& axes, const std::vector<AxisMemory>& memory) {
    for (std::size_t i = 0; i < axes.size(); ++i)
      tiles_.push_back({{memory[i].values, plan.axes[i].shape}, axes[i], memory[i].weights});
  }

  const SeriesTile& move_to(int axis, const Tile& tile) {
    SeriesTile& moved = tiles_[axis];
    moved.tile = tile;
    if (axis > 0) tiles_[0].candles[axis - 1] = {moved, moved.axis.candle_of_bar};
    return moved;
  }

  [[nodiscard]] const TileValues& bars() const { return tiles_[0]; }

 private:
  std::vector<SeriesTile> tiles_;
};

HEADROOM_HOST_DEVICE inline bool is_input(const Series& series) {
  return series.kind == Series::Kind::kColumn || series.kind == Series::Kind::kCandleOffsets;
}

}  // namespace headroom::backtest
