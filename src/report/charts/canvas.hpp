#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "report/charts/scale.hpp"

namespace headroom::report {

struct Point {
  double x = 0;
  double y = 0;
};

enum class Colour : std::uint8_t { kBlue, kOrange, kGreen, kPurple, kRed, kTeal, kOlive, kGrey };
enum class Mark : std::uint8_t { kLine, kDashes, kDots, kRings, kLineAndDots, kBlock };
enum class Anchor : std::uint8_t { kStart, kMiddle, kEnd };

/// Cycles through all but grey.
Colour nth_colour(std::size_t n);

struct Key {
  std::string label;
  Colour colour = Colour::kBlue;
  Mark mark = Mark::kLine;
};

struct Box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;

  /// These turn a share of the width, or of the height counted upwards, into a coordinate.
  [[nodiscard]] double x(double share) const { return left + share * (right - left); }
  [[nodiscard]] double y(double share) const { return bottom - share * (bottom - top); }
  [[nodiscard]] bool overlaps(const Box& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

/// One SVG picture with its own styles, narrow enough to read on a phone. It grows downwards.
class Canvas {
 public:
  static constexpr double kWidth = 380;
  static constexpr double kEdge = 12;
  static constexpr double kBelowTitle = 34;

  explicit Canvas(std::string_view title);

  /// A generous guess, as the font is the reader's.
  static double width_of(std::string_view text);
  /// Ends in an ellipsis if it was wider.
  static std::string fitted(std::string_view text, double width);

  /// `at` is on the text's middle line. `style` is "soft", "halo" or empty.
  void text(Point at, std::string_view text, Anchor anchor = Anchor::kStart, std::string_view style = {});
  /// `style` is "grid", "axis", "rule" or "whisker".
  void line(Point from, Point to, std::string_view style);
  void marks(const std::vector<Point>& points, Colour colour, Mark mark);
  void block(const Box& box, Colour colour);
  void blocks(const std::vector<Box>& boxes, std::string_view fill);

  /// Below the box, with labels where they fit. Each tick's value is its share of the width. Returns the
  /// height at which it ends, as does `legend`.
  double bottom_axis(const Box& box, const std::vector<Tick>& ticks, std::string_view label);
  double legend(double top, const std::vector<Key>& keys);

  [[nodiscard]] std::string finish(double bottom) const;
  /// The picture that stands in for a chart without data.
  static std::string empty(std::string_view title);

 private:
  std::string title_;
  std::string body_;
};

/// The scale's ticks, with their shares for values.
std::vector<Tick> placed_ticks(const Scale& scale);

}  // namespace headroom::report
