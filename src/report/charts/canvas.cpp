#include "report/charts/canvas.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "report/markup.hpp"

namespace headroom::report {
namespace {

// An inline SVG's rules reach the whole page, so each names its class. Plain values stand in for variables,
// which few programs other than browsers read.
constexpr std::string_view kStyle =
    ".hrc{font:12px system-ui,sans-serif}.hrc .back{fill:#fff}.hrc text{fill:#1b2330}.hrc .soft{fill:#5b6675}"
    ".hrc .head{font-size:13.5px;font-weight:600}.hrc .grid{stroke:#e8ebf0}.hrc .axis{stroke:#a9b2bf}"
    ".hrc .rule{stroke:#5b6675;stroke-dasharray:2 3}.hrc .whisker{stroke:#1b2330}"
    ".hrc .halo{stroke:#fff;stroke-width:3;stroke-linejoin:round;paint-order:stroke}"
    "@media(prefers-color-scheme:dark){.hrc .back{fill:#191f27}.hrc text{fill:#e6eaf0}.hrc "
    ".soft{fill:#9ba6b5}"
    ".hrc .grid{stroke:#28303b}.hrc .axis{stroke:#566273}.hrc .rule{stroke:#9ba6b5}"
    ".hrc .whisker{stroke:#e6eaf0}.hrc .halo{stroke:#191f27}}";

// Each stands out against both backgrounds.
constexpr std::array kPaints{"#3b7de0", "#e5831c", "#1fa06a", "#9b66dd",
                             "#e04f5f", "#17a2b8", "#a39410", "#8a94a3"};

constexpr double kLineHeight = 18;
constexpr double kKeyWidth = 24;

const char* paint(Colour colour) { return kPaints.at(static_cast<std::size_t>(colour)); }

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

/// Guesses from the character's first byte. Those of three bytes or more are mostly square ideographs.
double character_width(char first) {
  if (!starts_character(first)) return 0;
  if (static_cast<unsigned char>(first) >= 0xE0 ||
      std::string_view("mwMW%@").find(first) != std::string::npos)
    return 12;
  if (std::string_view(" .,:;'()-/fijlrtI").find(first) != std::string::npos) return 4.4;
  return first >= 'A' && first <= 'Z' ? 8.4 : 7.6;
}

}  // namespace

Colour nth_colour(std::size_t n) { return static_cast<Colour>(n % static_cast<std::size_t>(Colour::kGrey)); }

Canvas::Canvas(std::string_view title) : title_(title) {
  constexpr double kBolder = 1.2;
  text({kEdge, 19}, fitted(title, (kWidth - 2 * kEdge) / kBolder), Anchor::kStart, "head");
}

double Canvas::width_of(std::string_view text) {
  double width = 0;
  for (const char byte : text) width += character_width(byte);
  return width;
}

std::string Canvas::fitted(std::string_view text, double width) {
  if (width_of(text) <= width) return std::string(text);
  double used = width_of("…");
  std::size_t size = 0;
  while (size < text.size() && (used += character_width(text[size])) <= width) ++size;
  while (size > 0 && !starts_character(text[size])) --size;
  return std::string(text.substr(0, size)) + "…";
}

void Canvas::text(Point at, std::string_view text, Anchor anchor, std::string_view style) {
  if (text.empty()) return;
  constexpr std::array kAnchors{"start", "middle", "end"};
  body_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" class="{}">{}</text>)", at.x, at.y + 4,
                       kAnchors.at(static_cast<std::size_t>(anchor)), style, escape(text));
}

void Canvas::line(Point from, Point to, std::string_view style) {
  body_ += fmt::format(R"(<path class="{}" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", style, from.x, from.y, to.x,
                       to.y);
}

void Canvas::marks(const std::vector<Point>& points, Colour colour, Mark mark) {
  constexpr std::size_t kDense = 60;
  const bool is_joined = mark != Mark::kDots && mark != Mark::kRings && points.size() > 1;
  if (is_joined) {
    std::string corners;
    for (const Point& point : points) corners += fmt::format("{:.1f},{:.1f} ", point.x, point.y);
    body_ += fmt::format(
        R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round"{}/>)",
        corners, paint(colour), points.size() > 2 * kDense ? 1.2 : 1.8,
        mark == Mark::kDashes ? R"( stroke-dasharray="5 4")" : "");
  }
  if (is_joined && (mark != Mark::kLineAndDots || points.size() > kDense)) return;
  for (const Point& point : points) {
    body_ += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}" stroke="{}" stroke-width="1.5"/>)", point.x,
        point.y, is_joined ? 1.8 : 3.4, mark == Mark::kRings ? "none" : paint(colour), paint(colour));
  }
}

void Canvas::block(const Box& box, Colour colour) {
  body_ += fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" rx="2" fill="{}"/>)",
                       box.left, box.top, box.right - box.left, box.bottom - box.top, paint(colour));
}

void Canvas::blocks(const std::vector<Box>& boxes, std::string_view fill) {
  if (boxes.empty()) return;
  std::string outline;
  for (const auto& [left, top, right, bottom] : boxes)
    outline += fmt::format("M{0:.1f} {1:.1f}H{2:.1f}V{3:.1f}H{0:.1f}z", left, top, right, bottom);
  body_ += fmt::format(R"(<path fill="{}" shape-rendering="crispEdges" d="{}"/>)", fill, outline);
}

double Canvas::bottom_axis(const Box& box, const std::vector<Tick>& ticks, std::string_view label) {
  line({box.left, box.bottom}, {box.right, box.bottom}, "axis");
  double taken = 0;
  for (const Tick& tick : ticks) {
    const double x = box.x(tick.value);
    const double half = width_of(tick.label) / 2;
    line({x, box.bottom}, {x, box.bottom + 4}, "axis");
    const double middle = std::min(x, kWidth - 2 - half);
    if (middle - half < taken || x - middle > half / 2) continue;
    text({middle, box.bottom + 14}, tick.label, Anchor::kMiddle, "soft");
    taken = middle + half + 6;
  }
  if (label.empty()) return box.bottom + 24;
  text({box.x(0.5), box.bottom + 32}, fitted(label, 2 * std::min(box.x(0.5), kWidth - box.x(0.5))),
       Anchor::kMiddle, "soft");
  return box.bottom + 42;
}

double Canvas::legend(double top, const std::vector<Key>& keys) {
  Point at{kEdge, top + kLineHeight / 2 + 2};
  for (const auto& [name, colour, mark] : keys) {
    if (name.empty()) continue;
    const std::string label = fitted(name, kWidth - 2 * kEdge - kKeyWidth);
    const double width = kKeyWidth + width_of(label);
    if (at.x + width > kWidth - kEdge + 1) at = {kEdge, at.y + kLineHeight};
    if (mark == Mark::kBlock) {
      block({at.x + 6, at.y - 6, at.x + 18, at.y + 6}, colour);
    } else if (mark == Mark::kDots || mark == Mark::kRings) {
      marks({{at.x + 12, at.y}}, colour, mark);
    } else {
      marks({at, {at.x + 18, at.y}}, colour, mark == Mark::kDashes ? mark : Mark::kLine);
    }
    text({at.x + kKeyWidth, at.y}, label);
    at.x += width + 10;
  }
  return at.x == kEdge ? top : at.y + kLineHeight / 2;
}

std::string Canvas::finish(double bottom) const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="hrc" role="img" viewBox="0 0 {0:.0f} {1:.0f}" )"
      R"(width="{0:.0f}" height="{1:.0f}">)"
      R"({2}<style>{3}</style><rect class="back" width="{0:.0f}" height="{1:.0f}" rx="8"/>{4}</svg>)",
      kWidth, bottom + 6, element("title", title_), kStyle, body_);
}

std::string Canvas::empty(std::string_view title) {
  Canvas canvas(title);
  canvas.text({kWidth / 2, 70}, "No finite value to draw", Anchor::kMiddle, "soft");
  return canvas.finish(110);
}

std::vector<Tick> placed_ticks(const Scale& scale) {
  std::vector<Tick> ticks = scale.ticks();
  for (Tick& tick : ticks) tick.value = scale.share(tick.value);
  return ticks;
}

}  // namespace headroom::report
