#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "report/charts/bars.hpp"
#include "report/charts/dates.hpp"
#include "report/charts/heatmap.hpp"
#include "report/charts/plot.hpp"
#include "report/markup.hpp"
#include "results/series.hpp"
#include "support/property.hpp"

namespace headroom::report {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Ordinary numbers, special ones, near neighbours, and any bits at all.
std::vector<double> awkward_numbers() {
  std::vector<double> numbers;
  for (const std::uint64_t bits : *rc::gen::container<std::vector<std::uint64_t>>(
           rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()))) {
    const std::array<double, 9> choices{std::bit_cast<double>(bits),
                                        static_cast<double>(bits % 2001) / 8 - 100,
                                        0,
                                        NAN,
                                        kInfinity,
                                        -kInfinity,
                                        1 + static_cast<double>(bits % 5) * 1e-15,
                                        -1.7e308,
                                        5e-324};
    numbers.push_back(choices.at(bits / 7 % choices.size()));
  }
  numbers.resize(std::min(numbers.size(), *rc::gen::element<std::size_t>(1, 2, 3, 100)));
  return numbers;
}

Axis any_axis() {
  return {.unit = *rc::gen::element(Unit::kNumber, Unit::kCount, Unit::kSeconds, Unit::kShare, Unit::kFactor),
          .logarithmic = *rc::gen::arbitrary<bool>(),
          .whole = *rc::gen::arbitrary<bool>(),
          .tight = *rc::gen::arbitrary<bool>()};
}

std::vector<std::string> labels_of(const std::vector<Tick>& ticks) {
  std::vector<std::string> labels;
  for (const Tick& tick : ticks) labels.push_back(tick.label);
  return labels;
}

TEST(ReportScale, KeepsOrderAndHasDistinctTicksWithinItsEnds) {
  test::expect_property([] {
    const Axis axis = any_axis();
    std::vector<double> values = awkward_numbers();
    const Scale scale(axis, values);
    std::erase_if(values, [&](double value) { return !axis.admits(value); });
    std::ranges::sort(values);
    double before = 0;
    for (const double value : values) {
      RC_ASSERT(scale.share(value) >= before && scale.share(value) <= 1);
      before = scale.share(value);
    }
    const std::vector<Tick> ticks = placed_ticks(scale);
    const std::vector<std::string> labels = labels_of(ticks);
    RC_ASSERT(ticks.size() <= 9U);
    RC_ASSERT(std::set(labels.begin(), labels.end()).size() == labels.size());
    for (std::size_t i = 1; i < ticks.size(); ++i) RC_ASSERT(ticks[i].value > ticks[i - 1].value);
  });
}

TEST(ReportScale, PlacesValuesInProportion) {
  const Scale linear({.tight = true}, {10, 30});
  EXPECT_DOUBLE_EQ(linear.share(15), 0.25);
  EXPECT_THAT(labels_of(linear.ticks()), ElementsAre("10", "15", "20", "25", "30"));
  const Scale times({.unit = Unit::kSeconds, .logarithmic = true, .tight = true}, {1e-5, 0.1, 0, NAN});
  EXPECT_DOUBLE_EQ(times.share(1e-3), 0.5);
  EXPECT_THAT(labels_of(times.ticks()), ElementsAre("10 µs", "100 µs", "1 ms", "10 ms", "100 ms"));
  EXPECT_DOUBLE_EQ(Scale({}, {7}).share(7), 0.5);
}

TEST(ReportScale, PutsDatesOnTheCalendar) {
  constexpr double kNewYear2024 = 1704067200;
  constexpr double kDay = 86400;
  EXPECT_THAT(labels_of(date_ticks(kNewYear2024 - 5, kNewYear2024 + 300 * kDay)),
              ElementsAre("2024-01", "2024-03", "2024-05", "2024-07", "2024-09"));
  EXPECT_THAT(labels_of(date_ticks(kNewYear2024 - kDay / 4, kNewYear2024 + kDay * 0.7)),
              ElementsAre("18:00", "2024-01-01", "06:00", "12:00"));
  EXPECT_THAT(labels_of(date_ticks(-1000 * kDay, 400 * kDay)), ElementsAre("1968", "1969", "1970", "1971"));
}

TEST(ReportQuantity, ReadsAsPeopleWriteIt) {
  EXPECT_EQ(show(1234.5678), "1235");
  EXPECT_EQ(show(-0.0), "0");
  EXPECT_EQ(show(2.5e-16), "2.5e-16");
  EXPECT_EQ(show(1e7), "1e7");
  EXPECT_EQ(show(1.5e6, Unit::kCount), "1.5M");
  EXPECT_EQ(show(0.00045, Unit::kShare), "0.045%");
  EXPECT_EQ(show(NAN, Unit::kFactor), "");
}

TEST(ReportCharts, DrawAnyNumbersWithFiniteCoordinates) {
  test::expect_property([] {
    const std::vector<double> x = awkward_numbers();
    const std::vector<double> y = awkward_numbers();
    Plot plot{.x = any_axis(),
              .y = any_axis(),
              .series = {{{"a", Colour::kBlue, Mark::kLineAndDots}, zip(x, y), true}}};
    Bars bars{.axis = any_axis()};
    for (const auto& [one, other] : zip(x, y)) {
      bars.groups.push_back({"b", {{.value = one, .start = other, .least = other, .most = one}}});
      plot.levels = {{other, "c"}};
    }
    const Heatmap map{.x = {"x", x}, .y = {"y", {1}}, .cells = x};
    for (const std::string& svg : {plot.svg(), bars.svg(), map.svg()}) {
      for (const char* wrong : {"nan", "inf", "=\"-"}) RC_ASSERT(svg.find(wrong) == std::string::npos);
    }
  });
}

TEST(ReportCharts, ShowALonePointAndSayWhenThereIsNone) {
  EXPECT_THAT((Plot{.series = {{{}, {{1, 2}}}}}.svg()), HasSubstr("<circle"));
  EXPECT_THAT((Plot{.series = {{{}, {{1, NAN}}}}}.svg()), HasSubstr("No finite value"));
  EXPECT_THAT(Bars().svg(), HasSubstr("No finite value"));
  EXPECT_THAT(Heatmap().svg(), HasSubstr("No finite value"));
}

TEST(ReportMarkup, LeavesNoMarkupAndCutsNoCharacter) {
  EXPECT_EQ(escape("<a href='x'>&\"\x01é\uFFFF"), "&#60;a href=&#39;x&#39;&#62;&#38;&#34;\uFFFDé\uFFFD");
  EXPECT_EQ(Canvas::fitted("价格价格价格", 40), "价格…");
}

TEST(ReportSeries, ThinningKeepsTheEndsAndTheExtremes) {
  test::expect_property([](const std::vector<int>& whole) {
    RC_PRE(!whole.empty());
    const std::vector<double> values(whole.begin(), whole.end());
    const auto stretches = *rc::gen::inRange<std::size_t>(1, 10);
    const std::vector<std::size_t> kept = results::keep_extremes(values, stretches);
    const auto value_at = [&](std::size_t i) { return values.at(i); };
    RC_ASSERT(kept.size() <= 2 * stretches + 2 && kept.front() == 0 && kept.back() == values.size() - 1);
    RC_ASSERT(std::ranges::adjacent_find(kept, std::greater_equal()) == kept.end());
    RC_ASSERT(value_at(std::ranges::max(kept, {}, value_at)) == std::ranges::max(values));
    RC_ASSERT(value_at(std::ranges::min(kept, {}, value_at)) == std::ranges::min(values));
  });
}

TEST(ReportSeries, AMapHoldsTheMedianOverTheOtherParametersInAscendingOrder) {
  const std::vector<Parameter> grid{{"a", {3, 1, 2}}, {"b", {10, 20}}, {"c", {0, 1}}};
  const std::vector<double> values{0, 1, 2, 3, 4, NAN, NAN, NAN, 8, 9, 10, 11};
  EXPECT_THAT(results::landscape_json(grid, {}, values, "sharpe").dump(),
              HasSubstr(R"("cells":[4.0,8.5,0.5,null,10.5,2.5])"));
  EXPECT_EQ(results::landscape_json(grid, {}, values, "plateau(max_drawdown)")["lower_is_better"], true);
  EXPECT_THAT(results::landscape_json(grid, std::vector<std::size_t>{10}, std::vector{7.0}, "sharpe").dump(),
              HasSubstr(R"("cells":[null,null,null,null,7.0,null])"));
}

}  // namespace
}  // namespace headroom::report
