#include "report/charts/heatmap.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/host_device.hpp"
#include "report/charts/canvas.hpp"

namespace headroom::report {
namespace {

constexpr int kShades = 32;
constexpr double kMapTop = Canvas::kBelowTitle + 22;
constexpr double kMapHeight = 200;

/// From dark violet to yellow. Lightness rises all the way, so it reads without colour vision too.
std::string shade(int level) {
  constexpr std::array<std::array<double, 3>, 5> kStops{
      {{62, 30, 104}, {55, 88, 156}, {30, 148, 146}, {108, 200, 96}, {250, 228, 60}}};
  const double place = (level + 0.5) / kShades * (kStops.size() - 1);
  const auto stop = static_cast<std::size_t>(place);
  std::string paint = "#";
  for (std::size_t i = 0; i < 3; ++i) {
    const double mixed = std::lerp(kStops[stop][i], kStops[stop + 1][i], place - std::floor(place));
    paint += fmt::format("{:02x}", std::lround(mixed));
  }
  return paint;
}

std::vector<Tick> ticks_of(const Heatmap::Side& side) {
  constexpr std::size_t kMostTicks = 8;
  const std::size_t count = side.values.size();
  std::vector<Tick> ticks;
  for (std::size_t i = 0; i < count; i += ceil_div(count, kMostTicks)) {
    ticks.push_back({(static_cast<double>(i) + 0.5) / static_cast<double>(count),
                     show(side.values[i], Unit::kNumber, 6)});
  }
  return ticks;
}

Box cell_box(const Heatmap& map, const Box& box, std::size_t cell) {
  const std::size_t columns = map.x.values.size();
  const auto x = [&](std::size_t i) { return box.x(static_cast<double>(i) / static_cast<double>(columns)); };
  const auto y = [&](std::size_t i) {
    return box.y(static_cast<double>(i) / static_cast<double>(map.y.values.size()));
  };
  return {x(cell % columns), y(cell / columns + 1), x(cell % columns + 1), y(cell / columns)};
}

int level_of(const Heatmap& map, double share) {
  const int level = std::min(static_cast<int>(share * kShades), kShades - 1);
  return map.lower_is_better ? kShades - 1 - level : level;
}

void draw_cells(Canvas& canvas, const Heatmap& map, const Scale& scale, const Box& box) {
  std::array<std::vector<Box>, kShades> by_level;
  const double sign = map.lower_is_better ? -1 : 1;
  std::size_t best = 0;
  for (std::size_t cell = 0; cell < map.cells.size(); ++cell) {
    const double value = map.cells[cell];
    if (!std::isfinite(value)) continue;
    by_level.at(level_of(map, scale.share(value))).push_back(cell_box(map, box, cell));
    if (!std::isfinite(map.cells[best]) || sign * value > sign * map.cells[best]) best = cell;
  }
  for (int level = 0; level < kShades; ++level) canvas.blocks(by_level.at(level), shade(level));
  const Box winner = cell_box(map, box, best);
  canvas.marks({{winner.x(0.5), winner.y(0.5)}}, Colour::kRed, Mark::kRings);
}

double draw_key(Canvas& canvas, const Heatmap& map, const Scale& scale, const Box& box) {
  for (int step = 0; step < kShades; ++step) {
    const double share = static_cast<double>(step) / kShades;
    canvas.blocks({{box.x(share), box.top, box.x(share + 1.0 / kShades), box.bottom}},
                  shade(level_of(map, share)));
  }
  return canvas.bottom_axis(box, placed_ticks(scale), map.metric);
}

}  // namespace

std::string Heatmap::svg() const {
  const bool has_value = std::ranges::any_of(cells, [](double value) { return std::isfinite(value); });
  if (!has_value || cells.size() != x.values.size() * y.values.size()) return Canvas::empty(title);
  const std::vector<Tick> rows = ticks_of(y);
  double widest = 16;
  for (const Tick& tick : rows) widest = std::max(widest, Canvas::width_of(tick.label));
  const Box box{Canvas::kEdge + widest + 6, kMapTop, Canvas::kWidth - Canvas::kEdge - 6,
                kMapTop + kMapHeight};
  const Scale scale({.unit = unit, .tight = true}, cells);

  Canvas canvas(title);
  canvas.text({Canvas::kEdge, Canvas::kBelowTitle + 6}, Canvas::fitted(y.label, box.right), Anchor::kStart,
              "soft");
  for (const Tick& tick : rows) {
    const double level = box.y(tick.value);
    canvas.line({box.left, level}, {box.right, level}, "grid");
    canvas.text({box.left - 6, level}, tick.label, Anchor::kEnd, "soft");
  }
  draw_cells(canvas, *this, scale, box);
  const double bottom = canvas.bottom_axis(box, ticks_of(x), x.label) + 4;
  return canvas.finish(draw_key(canvas, *this, scale, {box.x(0.1), bottom, box.x(0.9), bottom + 8}));
}

}  // namespace headroom::report
