#include "report/charts/plot.hpp"

#include <algorithm>

namespace headroom::report {
namespace {

constexpr double kTop = Canvas::kBelowTitle + 22;
constexpr double kHeight = 200;
constexpr double kHalfLine = 7;

bool admits(const Plot& plot, Point point) { return plot.x.admits(point.x) && plot.y.admits(point.y); }

std::vector<double> coordinates(const Plot& plot, double Point::* coordinate,
                                const std::vector<Rule>& rules) {
  std::vector<double> values;
  for (const Series& series : plot.series) {
    for (const Point& point : series.points) {
      if (admits(plot, point)) values.push_back(point.*coordinate);
    }
  }
  for (const Rule& rule : rules) values.push_back(rule.value);
  return values;
}

bool touches(const Box& box, const std::vector<Box>& others) {
  return std::ranges::any_of(others, [&](const Box& other) { return box.overlaps(other); });
}

class Drawing {
 public:
  explicit Drawing(const Plot& plot)
      : plot_(plot),
        canvas_(plot.title),
        x_(plot.x, coordinates(plot, &Point::x, plot.uprights)),
        y_(plot.y, coordinates(plot, &Point::y, plot.levels)) {}

  std::string finish() {
    const double bottom = draw_axes();
    draw_rules();
    std::vector<Key> keys = plot_.keys;
    std::vector<std::vector<Point>> drawn;
    for (const Series& series : plot_.series) drawn.push_back(draw(series));
    // The later series lie on top, and get the first choice of room.
    for (std::size_t i = drawn.size(); i-- > 0;) {
      const Series& series = plot_.series[i];
      if (drawn[i].empty() || (series.labelled_in_place && label_near({drawn[i].back()}, series.key.label)))
        continue;
      keys.insert(keys.begin(), series.key);
    }
    label_rules();
    return canvas_.finish(canvas_.legend(bottom, keys));
  }

 private:
  double draw_axes() {
    const std::vector<Tick> levels = placed_ticks(y_);
    double widest = 16;
    for (const Tick& tick : levels) widest = std::max(widest, Canvas::width_of(tick.label));
    box_ = {Canvas::kEdge + widest + 6, kTop, Canvas::kWidth - Canvas::kEdge - 6, kTop + kHeight};
    canvas_.text({Canvas::kEdge, Canvas::kBelowTitle + 6}, Canvas::fitted(plot_.y.label, box_.right),
                 Anchor::kStart, "soft");
    for (const Tick& tick : levels) {
      const double y = box_.y(tick.value);
      canvas_.line({box_.left, y}, {box_.right, y}, "grid");
      canvas_.text({box_.left - 6, y}, tick.label, Anchor::kEnd, "soft");
    }
    return canvas_.bottom_axis(box_, placed_ticks(x_), plot_.x.label);
  }

  void draw_rules() {
    for (const Rule& rule : plot_.levels) {
      const double y = box_.y(y_.share(rule.value));
      if (!plot_.y.admits(rule.value)) continue;
      canvas_.line({box_.left, y}, {box_.right, y}, "rule");
      strokes_.push_back({box_.left, y, box_.right, y});
    }
    for (const Rule& rule : plot_.uprights) {
      const double x = box_.x(x_.share(rule.value));
      if (plot_.x.admits(rule.value)) canvas_.line({x, box_.top}, {x, box_.bottom}, "rule");
    }
  }

  void label_rules() {
    for (const auto& [value, label] : plot_.levels) {
      std::vector<Point> places;
      for (const double share : {1.0, 0.0, 0.5, 0.75, 0.25})
        places.push_back({box_.x(share), box_.y(y_.share(value))});
      if (plot_.y.admits(value)) label_near(places, label);
    }
    for (const auto& [value, label] : plot_.uprights) {
      std::vector<Point> places;
      for (const double share : {0.0, 1.0, 0.1, 0.9, 0.5})
        places.push_back({box_.x(x_.share(value)), box_.y(share)});
      if (plot_.x.admits(value)) label_near(places, label);
    }
  }

  /// Returns the places of the points that it drew.
  std::vector<Point> draw(const Series& series) {
    std::vector<Point> all;
    std::vector<Point> run;
    for (const Point& point : series.points) {
      if (admits(plot_, point)) {
        run.push_back(all.emplace_back(Point{box_.x(x_.share(point.x)), box_.y(y_.share(point.y))}));
      } else {
        canvas_.marks(run, series.key.colour, series.key.mark);
        run.clear();
      }
    }
    canvas_.marks(run, series.key.colour, series.key.mark);
    const Mark mark = series.key.mark;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto [x, y] = all[i];
      if (mark != Mark::kLine && mark != Mark::kDashes) taken_.push_back({x - 4, y - 4, x + 4, y + 4});
      if (i == 0 || mark == Mark::kDots || mark == Mark::kRings) continue;
      const auto [before_x, before_y] = all[i - 1];
      strokes_.push_back(
          {std::min(x, before_x), std::min(y, before_y), std::max(x, before_x), std::max(y, before_y)});
    }
    return all;
  }

  /// Puts the label at the first free corner of a place, if any. It prefers one that no line crosses.
  bool label_near(const std::vector<Point>& places, const std::string& label) {
    const double width = Canvas::width_of(label);
    std::vector<std::pair<Box, Anchor>> rooms;
    for (const Point& at : places) {
      for (const double y : {at.y - kHalfLine - 1, at.y + kHalfLine + 2}) {
        rooms.push_back({{at.x + 5, y - kHalfLine, at.x + 5 + width, y + kHalfLine}, Anchor::kStart});
        rooms.push_back({{at.x - 5 - width, y - kHalfLine, at.x - 5, y + kHalfLine}, Anchor::kEnd});
      }
    }
    std::erase_if(rooms,
                  [&](const auto& room) { return !is_inside(room.first) || touches(room.first, taken_); });
    if (rooms.empty()) return false;
    const auto [room, anchor] =
        std::ranges::min(rooms, {}, [&](const auto& one) { return touches(one.first, strokes_); });
    canvas_.text({anchor == Anchor::kStart ? room.left : room.right, room.y(0.5)}, label, anchor, "halo");
    taken_.push_back(room);
    return true;
  }

  [[nodiscard]] bool is_inside(const Box& room) const {
    return room.left >= box_.left && room.right <= box_.right + 6 && room.top >= box_.top - 8 &&
           room.bottom <= box_.bottom;
  }

  const Plot& plot_;
  Canvas canvas_;
  Scale x_;
  Scale y_;
  Box box_;
  std::vector<Box> taken_;  ///< The room that dots and labels have taken.
  std::vector<Box> strokes_;
};

}  // namespace

std::string Plot::svg() const {
  return coordinates(*this, &Point::x, {}).empty() ? Canvas::empty(title) : Drawing(*this).finish();
}

std::vector<Point> zip(const std::vector<double>& x, const std::vector<double>& y) {
  std::vector<Point> points(std::min(x.size(), y.size()));
  for (std::size_t i = 0; i < points.size(); ++i) points[i] = {x[i], y[i]};
  return points;
}

}  // namespace headroom::report
