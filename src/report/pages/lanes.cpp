#include "report/charts/bars.hpp"
#include "report/charts/plot.hpp"
#include "report/pages/pages.hpp"

namespace headroom::report {
namespace {

std::string distributions(const Field& result, const char* clock, const std::string& title) {
  Plot plot{.title = title,
            .x = {.label = "latency", .unit = Unit::kSeconds, .logarithmic = true},
            .y = {.label = "share of samples that were slower", .unit = Unit::kShare, .logarithmic = true},
            .levels = {{0.5, "median"}, {0.01, "p99"}}};
  for (const Field& row : result["arrangements"].items()) {
    Series series{
        {row["name"].text(), nth_colour(plot.series.size()), row["bulk_loss"] ? Mark::kLine : Mark::kDashes}};
    for (const auto& [seconds, percent] :
         zip(row[clock]["percentiles"].numbers(), result["percents"].numbers())) {
      // A percentile is shown only if enough samples were taken for one to lie beyond it.
      const double slower = 1 - percent / 100;
      if (slower * row["samples"].number() > 0.999) series.points.push_back({seconds, slower});
    }
    plot.series.push_back(series);
  }
  return plot.svg();
}

std::string bulk_losses(const std::vector<Field>& arrangements) {
  Bars bars{.title = "What it costs the bulk job", .axis = {.label = "speed lost", .unit = Unit::kShare}};
  for (const Field& row : arrangements)
    bars.groups.push_back(
        {row["name"].text(), {{row["bulk_loss"].number(), nth_colour(bars.groups.size())}}});
  return bars.svg();
}

}  // namespace

void draw_lanes(Page& page, const Field& result) {
  if (result["target_met"].is(false))
    page.warning("No lane met the target. These figures are the largest one's.");
  if (result["target_met"].is(true)) page.verdict("This is the smallest lane that meets the target.");
  page.note(
      phrase("Urgent job: ", result["critical"].text(), phrase(". Bulk job: ", result["bulk"].text(), ".")));
  page.tile("Urgent lane", phrase("", result["critical_sms"].text(), " SMs"),
            phrase("", result["bulk_sms"].text(), " left for the bulk job"));
  const std::vector<Field> arrangements = result["arrangements"].items();
  Rows rows{
      {"urgent job", "samples", "device median", "p99", "worst", "launch-to-sync median", "p99", "worst"}};
  for (const Field& row : arrangements) {
    rows.push_back({row["name"].text(), row["samples"].text()});
    for (const char* clock : {"on_device", "launch_to_sync"}) {
      for (const char* figure : {"median", "p99", "worst"})
        rows.back().push_back(show(row[clock][figure].number(), Unit::kSeconds));
    }
    if (row["bulk_loss"])
      page.tile("p99, " + row["name"].text(), show(row["launch_to_sync"]["p99"].number(), Unit::kSeconds),
                "launch to sync");
  }
  page.chart(distributions(result, "launch_to_sync", "Latency from launch to sync"),
             "What the caller waits. Further left is sooner, and steeper is steadier. Dashed lines have no "
             "bulk job.");
  page.chart(distributions(result, "on_device", "Latency on the device"),
             "The same, by the GPU's own clock.");
  page.chart(bulk_losses(arrangements), "Against the bulk job alone on the whole GPU.");
  page.table("Latencies", rows);
}

}  // namespace headroom::report
