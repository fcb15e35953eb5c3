// Lines and points against two axes.
#pragma once

#include <string>
#include <vector>

#include "report/charts/canvas.hpp"

namespace headroom::report {

struct Series {
  Key key;
  /// A point that an axis does not admit is left out, and breaks the line.
  std::vector<Point> points;
  /// Its label stands beside its last point where there is room, and not in the legend.
  bool labelled_in_place = false;
};

/// A dotted line across the plot, at a value to compare with.
struct Rule {
  double value = 0;
  std::string label;
};

struct Plot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
  std::vector<Rule> levels;
  std::vector<Rule> uprights;
  std::vector<Key> keys;  ///< For the legend, after those of the series.

  [[nodiscard]] std::string svg() const;
};

/// Pairs the values up, as far as the shorter list goes.
std::vector<Point> zip(const std::vector<double>& x, const std::vector<double>& y);

}  // namespace headroom::report
