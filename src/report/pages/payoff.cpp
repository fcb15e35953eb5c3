#include <algorithm>
#include <array>

#include "report/charts/bars.hpp"
#include "report/charts/plot.hpp"
#include "report/charts/roofline.hpp"
#include "report/pages/pages.hpp"

namespace headroom::report {
namespace {

struct Path {
  const char* key;
  const char* label;
  Colour colour;
};

constexpr std::array kPaths{Path{"naive", "naive CPU", Colour::kOrange},
                            Path{"cpu", "best CPU", Colour::kBlue}, Path{"gpu", "GPU", Colour::kGreen}};

/// One path's time over another's.
struct Ratio {
  const char* name;
  const char* slower;
  const char* faster;
  Colour colour;
};

constexpr Ratio kAlgorithm{"algorithm", "naive", "cpu", Colour::kBlue};
constexpr Ratio kHardware{"hardware", "cpu", "gpu", Colour::kGreen};
constexpr Ratio kTotal{"total", "naive", "gpu", Colour::kPurple};

class PayoffPage {
 public:
  PayoffPage(Page& page, const Field& result)
      : page_(page), result_(result), predicted_(result["predicted"].is(true)) {}

  void draw() {
    page_.note(phrase(result_["engine"].text() + ": ", result_["job"].text()) +
               phrase(" · ", result_["cpu_name"].text()) + phrase(", threads: ", result_["threads"].text()) +
               phrase(" · ", result_["gpu_name"].text()));
    if (predicted_)
      page_.warning("Every GPU figure here is a prediction from another machine's probe. No GPU was timed.");
    page_.verdict(result_["verdict"].text());
    for (const Field& note : result_["notes"].items()) page_.warning(note.text());
    draw_tiles();
    draw_speed_ups();
    draw_split();
    draw_times();
    draw_rooflines();
    draw_points();
  }

 private:
  /// Says whether a field was predicted or extrapolated, if it was not timed.
  [[nodiscard]] std::string caveat(const std::string& field) const {
    if (predicted_ && field != "algorithm_factor") return "predicted";
    const auto is_field = [&](const Field& name) { return name.text() == field; };
    return std::ranges::any_of(result_["extrapolated"].items(), is_field) ? "extrapolated" : "";
  }

  [[nodiscard]] std::string qualified(const std::string& detail, const std::string& field) const {
    return detail + phrase(detail.empty() ? "" : ", ", caveat(field));
  }

  [[nodiscard]] bool is_timed(const Field& point, const std::string& path) const {
    return !point[path]["extrapolated"].is(true) && !(predicted_ && path == "gpu");
  }

  [[nodiscard]] Axis size_axis() const {
    return {.label = result_["unit"].text(), .unit = Unit::kCount, .logarithmic = true};
  }

  [[nodiscard]] Key untimed_key() const {
    return {predicted_ ? "predicted or extrapolated" : "extrapolated", Colour::kGrey, Mark::kRings};
  }

  void draw_tiles() {
    for (const auto& [label, field] : {std::pair("Algorithm", "algorithm_factor"),
                                       {"Hardware", "hardware_factor"},
                                       {"Total", "total_factor"}}) {
      const std::vector<double> spread = result_["spread"][field].numbers();
      const std::string range = spread.size() == 2 && show(spread[0]) != show(spread[1])
                                    ? phrase(show(spread[0]) + " to ", show(spread[1]))
                                    : "";
      page_.tile(label, show(result_[field].number(), Unit::kFactor), qualified(range, field));
    }
    if (!result_["hardware_factor"]) return;
    const Field cold = result_["cold"];
    page_.tile(
        "Hardware, cold", show(cold["hardware_factor"].number(), Unit::kFactor),
        qualified("start " + show(cold["start_seconds"].number(), Unit::kSeconds), "cold.hardware_factor"));
    const auto size = [](const Field& field) { return field ? show(field.number(), Unit::kCount) : "never"; };
    for (const auto& [label, field] :
         {std::pair("Break-even", "break_even"), {"Half speed", "half_speed_batch"}}) {
      page_.tile(label, size(result_[field]),
                 qualified(result_["unit"].text(), field) + "; " +
                     qualified("cold " + size(cold[field]), std::string("cold.") + field));
    }
  }

  /// A fit as a line, with its points as dots where timed and as rings where not.
  void add_series(Plot& plot, const Key& key, const auto& fitted, const auto& measured,
                  const auto& timed) const {
    Series fit{key};
    for (const Field& sample : result_["curve"].items())
      fit.points.push_back({sample["size"].number(), fitted(sample)});
    Series dots{{"", key.colour, Mark::kDots}};
    Series rings{{"", key.colour, Mark::kRings}};
    for (const Field& point : result_["points"].items())
      (timed(point) ? dots : rings).points.push_back({point["size"].number(), measured(point)});
    const auto is_drawn = [&](const Point& point) { return plot.y.admits(point.y); };
    if (std::ranges::none_of(fit.points, is_drawn))
      (std::ranges::any_of(dots.points, is_drawn) ? dots : rings).key.label = key.label;
    if (std::ranges::any_of(rings.points, is_drawn)) plot.keys = {untimed_key()};
    plot.series.insert(plot.series.end(), {fit, dots, rings});
  }

  void draw_speed_ups() {
    Plot plot{
        .title = "Speed-up of " + result_["engine"].text() + " by size",
        .x = size_axis(),
        .y = {.label = result_["gpu_name"] ? result_["gpu_name"].text() + (predicted_ ? ", predicted" : "")
                                           : "times as fast",
              .unit = Unit::kFactor,
              .logarithmic = true},
        .levels = {{1, ""}},
        .uprights = {{result_["size"].number(), "this job"}}};
    for (const Ratio& ratio : {kAlgorithm, kHardware, kTotal}) {
      add_series(
          plot, {ratio.name, ratio.colour},
          [&](const Field& at) { return at[ratio.slower].number() / at[ratio.faster].number(); },
          [&](const Field& at) {
            return at[ratio.slower]["seconds"].number() / at[ratio.faster]["seconds"].number();
          },
          [&](const Field& at) { return is_timed(at, ratio.slower) && is_timed(at, ratio.faster); });
    }
    const std::vector<Field> curve = result_["curve"].items();
    const double break_even = result_["break_even"].number();
    if (!curve.empty() && break_even >= curve.front()["size"].number() &&
        break_even <= curve.back()["size"].number())
      plot.uprights.push_back({break_even, "break-even"});
    page_.chart(plot.svg(),
                "Dots are timings, and lines their fits. Algorithm is naive CPU over best CPU, and hardware "
                "best CPU over GPU, warm.");
  }

  [[nodiscard]] BarGroup factor_bar(const Ratio& ratio, double start) const {
    const std::string field = std::string(ratio.name) + "_factor";
    const double factor = result_[field].number();
    Bar bar{start * factor, ratio.colour, show(factor, Unit::kFactor) + (caveat(field).empty() ? "" : " *"),
            start};
    if (const std::vector<double> spread = result_["spread"][field].numbers(); spread.size() == 2) {
      bar.least = start * spread[0];
      bar.most = start * spread[1];
    }
    return {ratio.name, {bar}};
  }

  void draw_split() {
    const Bars bars{
        .title = "Algorithm × hardware = total",
        .axis = {.label = "times as fast as the naive CPU path", .unit = Unit::kFactor, .logarithmic = true},
        .groups = {factor_bar(kAlgorithm, 1), factor_bar(kHardware, result_["algorithm_factor"].number()),
                   factor_bar(kTotal, 1)}};
    const bool is_starred =
        !(caveat("algorithm_factor") + caveat("hardware_factor") + caveat("total_factor")).empty();
    page_.chart(
        bars.svg(),
        std::string("At the job's size. Whiskers are the spread of the timings.") +
            (result_["hardware_factor"] ? "" : " Without a GPU there is only the algorithm's factor.") +
            (is_starred ? " * is " + untimed_key().label + '.' : ""));
  }

  void draw_times() {
    Plot plot{.title = "Time by size",
              .x = size_axis(),
              .y = {.label = "time", .unit = Unit::kSeconds, .logarithmic = true}};
    std::string errors;
    for (const Path& path : kPaths) {
      add_series(
          plot, {path.label, path.colour}, [&](const Field& at) { return at[path.key].number(); },
          [&](const Field& at) { return at[path.key]["seconds"].number(); },
          [&](const Field& at) { return is_timed(at, path.key); });
      errors += phrase((errors.empty() ? "" : ", ") + std::string(path.label) + ' ',
                       show(result_["fits"][path.key]["worst_error"].number(), Unit::kShare, 2));
    }
    page_.chart(plot.svg(), phrase("The worst error of a fit at a size left out of it: ", errors, "."));
  }

  void draw_rooflines() {
    for (const Field& place : result_["roofline"].items()) {
      const bool is_gpu = place["device"].text() == "gpu";
      const std::string type = place["type"].text();
      const Roofline roofline{
          .title = is_gpu ? (predicted_ ? "Roofline of the GPU, predicted" : "Roofline of the GPU")
                          : "Roofline of the CPU",
          .bandwidth = place["memory_bandwidth"].number(),
          .ceilings = {{type, place["peak_flops"].number()}},
          .jobs = {{result_["engine"].text() + ' ' + show_flops(place["flops"].number()), type,
                    place["intensity"].number(), place["flops"].number()}}};
      page_.chart(roofline.svg(), "It counts the least work and traffic." +
                                      phrase(" Bound by: ", place["bound"].text(), "."));
    }
  }

  void draw_points() {
    Rows rows{{result_["unit"].text(), "naive CPU", "best CPU", "GPU", "hardware"}};
    for (const Field& point : result_["points"].items()) {
      rows.push_back({show(point["size"].number(), Unit::kCount, 5) +
                      (point["generated"].is(true) ? ", generated" : "")});
      for (const Path& path : kPaths) {
        rows.back().push_back(phrase("", show(point[path.key]["seconds"].number(), Unit::kSeconds),
                                     point[path.key]["passed"].is(false) ? " FAILED"
                                     : is_timed(point, path.key)         ? ""
                                                                         : " *"));
      }
      rows.back().push_back(phrase("", show(point["speedup"].number(), Unit::kFactor),
                                   is_timed(point, "cpu") && is_timed(point, "gpu") ? "" : " *"));
    }
    page_.table("Every point (* was not timed)", rows);
  }

  Page& page_;
  const Field& result_;
  bool predicted_;
};

}  // namespace

void draw_payoff(Page& page, const Field& result) { PayoffPage(page, result).draw(); }

}  // namespace headroom::report
