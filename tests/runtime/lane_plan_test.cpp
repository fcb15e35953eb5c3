#include "runtime/lanes/lane_plan.hpp"

#include <cmath>
#include <numeric>

#include "support/errors.hpp"
#include "support/property.hpp"

namespace headroom {
namespace {

using testing::ElementsAre;

constexpr SmGrain kHopper{.total = 132, .smallest = 8, .step = 8};
constexpr SmGrain kHopperFine{.total = 132, .smallest = 2, .step = 2};
constexpr SmGrain kAmpere{.total = 108, .smallest = 4, .step = 2};

std::vector<int> sizes(const std::vector<LaneRequest>& requests, const SmGrain& grain = kHopper) {
  validate(requests);
  std::vector<int> granted(requests.size());
  for (const LaneCut& cut : plan_lanes(requests, grain)) granted[cut.request] = cut.sms;
  return granted;
}

TEST(LanePlan, RoundsCountsUpAndGivesTheRestToOneLane) {
  EXPECT_THAT(sizes({{8}, {}}), ElementsAre(8, 124));
  EXPECT_THAT(sizes({{}, {12}, {1}}), ElementsAre(108, 16, 8));
  EXPECT_THAT(sizes({{11}, {}}, kHopperFine), ElementsAre(12, 120));
  EXPECT_THAT(sizes({{1}, {5}}, kAmpere), ElementsAre(4, 6));
  EXPECT_THAT(sizes({LaneRequest{}}), ElementsAre(132));
}

TEST(LanePlan, TheLargestCountMayEndBetweenSteps) {
  EXPECT_THAT(sizes({{124}, {8}}), ElementsAre(124, 8));
  EXPECT_THAT(sizes({{130}}), ElementsAre(132));
}

TEST(LanePlan, SharesRoundToTheNearestSizeAndWasteNothing) {
  EXPECT_THAT(sizes({{.share = 0.25}, {}}), ElementsAre(32, 100));
  EXPECT_THAT(sizes({{.share = 0.5}, {.share = 0.5}}), ElementsAre(64, 68));
  EXPECT_THAT(sizes({{.share = 0.1}, {.share = 0.9}}), ElementsAre(16, 116));
  EXPECT_THAT(sizes({{.share = 0.01}, {.share = 0.99}}), ElementsAre(8, 124));
  EXPECT_THAT(sizes({{.share = 1}}), ElementsAre(132));
}

TEST(LanePlan, AnImpossibleSplitNamesSizesThatWouldWork) {
  EXPECT_ERROR(sizes({{66}, {66}}), MachineError,
               "the GPU has 132, granted as 8, 16, 24 and so on; 64 + 64 would work");
  EXPECT_ERROR(sizes({{128}, {}}), MachineError, "120 + 8 would work");
  EXPECT_ERROR(sizes({{2'000'000'000}, {2'000'000'000}}), MachineError, "64 + 64 would work");
  EXPECT_ERROR(sizes(std::vector<LaneRequest>(17, {1})), MachineError, "at most 16 lanes");
}

TEST(LanePlan, RefusesRequestsThatMakeNoSense) {
  EXPECT_ERROR(sizes({}), InputError, "at least one");
  EXPECT_ERROR(sizes({{-1}}), InputError, "-1 SMs");
  EXPECT_ERROR(sizes({{.share = NAN}}), InputError, "from 0 to 1");
  EXPECT_ERROR(sizes({{.sms = 8, .share = 0.5}}), InputError, "not both");
  EXPECT_ERROR(sizes({{.share = 0.7}, {.share = 0.6}}), InputError, "add up to 1.3");
  EXPECT_ERROR(sizes({{}, {}}), InputError, "only one");
  EXPECT_ERROR(sizes({{.streams = 0}}), InputError, "streams");
}

TEST(LanePlan, GrantsAtLeastWhatWasAskedAndNoMoreThanThereIs) {
  test::expect_property([] {
    const SmGrain grain = *rc::gen::element(kHopper, kHopperFine, kAmpere);
    const auto counts =
        *rc::gen::container<std::vector<int>>(*rc::gen::inRange(1, 6), rc::gen::inRange(1, 70));
    std::vector<LaneRequest> requests;
    int rounded_total = 0;
    for (const int count : counts) {
      requests.push_back({count});
      rounded_total += grain.round_up(count);
    }
    try {
      const auto granted = sizes(requests, grain);
      RC_ASSERT(std::ranges::equal(granted, counts, std::greater_equal()));
      RC_ASSERT(std::reduce(granted.begin(), granted.end()) <= grain.total);
    } catch (const MachineError&) {
      RC_ASSERT(rounded_total > grain.total);
    }
  });
}

TEST(LanePlan, SharesOfTheWholeAlwaysFitAndFillIt) {
  test::expect_property([] {
    const auto weights =
        *rc::gen::container<std::vector<int>>(*rc::gen::inRange(1, 9), rc::gen::inRange(1, 100));
    std::vector<LaneRequest> requests;
    for (const int weight : weights)
      requests.push_back({.share = weight / std::reduce(weights.begin(), weights.end(), 0.0)});
    const auto granted = sizes(requests);
    RC_ASSERT(std::reduce(granted.begin(), granted.end()) == kHopper.total);
  });
}

}  // namespace
}  // namespace headroom
