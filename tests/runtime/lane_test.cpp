#include "headroom/lane.hpp"

#include <fstream>
#include <set>

#include "linear/generate.hpp"
#include "linear/systems.hpp"
#include "runtime/execution.hpp"
#include "runtime/lanes/lane_driver.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "tools/lanes/jobs.hpp"
#include "tools/lanes/kernels.hpp"

namespace headroom {
namespace {

std::vector<int> sm_ids(const Lane& lane, int stream = 0) {
  return from_module<tools::LaneKernels>().sm_ids(gpu_queue(0, lane.stream(stream)));
}

double resident_bytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * 4096;
}

TEST(Lanes, AreDisjointAndOfTheGrantedSize) {
  HEADROOM_NEEDS_GPU();
  for (const Split split : {Split::kStandard, Split::kFine, Split::kLargeClusters}) {
    SCOPED_TRACE(static_cast<int>(split));
    const auto lanes =
        split_lanes({{.share = 0.25}, {}, {.sms = 2, .streams = 2}, {.sms = 10}}, {.split = split});
    std::multiset<int> all;
    for (const Lane& lane : lanes) {
      const auto ids = sm_ids(lane);
      EXPECT_EQ(ids.size(), lane.sm_count());
      EXPECT_EQ(sm_ids(lane, lane.stream_count() - 1), ids);
      all.insert(ids.begin(), ids.end());
    }
    EXPECT_EQ(all.size(), gpu_info(0).sm_count);
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
    EXPECT_GE(lanes[3].sm_count(), 10);
  }
}

TEST(Lanes, SizeTheJobsThatGetThemOrOnlyTheirStream) {
  HEADROOM_NEEDS_GPU();
  const Lane lane = split_lanes({{.sms = 8, .priority = 1000}}).front();
  EXPECT_GT(lane.priority(), 0);
  EXPECT_EQ(plan_execution(Request{.lane = lane}, {}).queue.sm_count, lane.sm_count());
  EXPECT_EQ(gpu_queue(0, lane.stream()).sm_count, lane.sm_count());
  EXPECT_ERROR(plan_execution(Request{.device = Device::cpu(), .lane = lane}, {}), InputError,
               "the lane is on gpu:0");
}

TEST(Lanes, EveryEnginePassesItsCheckInside) {
  HEADROOM_NEEDS_GPU();
  const auto lanes = split_lanes({{.sms = 8}, {}});
  const Matrix a = linear::uniform_matrix(1500, 1500, 1);
  for (const Lane& lane : lanes) {
    EXPECT_TRUE(tools::critical_job("attend", lane.device()).passes(lane));
    EXPECT_TRUE(tools::bulk_job("sweep", lane.device()).passes(lane));
    EXPECT_EQ(test::expect_accepted(a, {.lane = lane}).factor, Factor::kFp16x3);
    EXPECT_EQ(test::expect_accepted(a, {.lane = lane, .factor = Factor::kFp64}).device, lane.device());
  }
}

TEST(Lanes, EndInAnyOrderAndOutliveTheirHandlesInsideFactors) {
  HEADROOM_NEEDS_GPU();
  const Matrix a = linear::dominant_matrix(300, 1);
  std::array order{0, 1, 2};
  do {
    auto lanes = split_lanes({{.sms = 8}, {.sms = 16}, {}});
    const Factorization factors = factorize(a, {.lane = lanes[1]});
    for (const int index : order) {
      from_module<tools::LaneKernels>().launch_saturating(gpu_queue(0, lanes[index].stream()), 1, 50e-6);
      lanes[index] = {};
    }
    EXPECT_LE(factors.solve(linear::uniform_matrix(300, 1, 2)).info.backward_error, 1e-15);
  } while (std::ranges::next_permutation(order).found);
}

TEST(Lanes, AThousandRoundsLeakNothing) {
  HEADROOM_NEEDS_GPU();
  const auto rounds = [](int count) {
    for (int i = 0; i < count; ++i) {
      for (const Lane& lane : split_lanes({{.sms = 8}, {}}))
        from_module<tools::LaneKernels>().launch_small(gpu_queue(0, lane.stream()));
    }
  };
  rounds(20);
  const auto gpu_before = static_cast<double>(gpu_runtime().available_bytes(0));
  const double host_before = resident_bytes();
  rounds(1000);
  EXPECT_LE(gpu_before - static_cast<double>(gpu_runtime().available_bytes(0)), 4e6);
  EXPECT_LE(resident_bytes() - host_before, 4e6);
}

TEST(Lanes, PriorityStreamsShareTheWholeGpu) {
  HEADROOM_NEEDS_GPU();
  const Lane lane = from_module<LaneDriver>().share(0, {.sms = 8, .priority = 1});
  EXPECT_FALSE(lane.is_isolated());
  EXPECT_EQ(lane.sm_count(), gpu_info(0).sm_count);
  EXPECT_EQ(sm_ids(lane).size(), lane.sm_count());
}

TEST(Lanes, NeedAGpu) {
  EXPECT_ERROR(split_lanes({{8}}, {.device = Device::cpu()}), InputError, "parts of a GPU");
  EXPECT_THROW(split_lanes({{8}}, {.device = Device::gpu(999)}), MachineError);
  EXPECT_ERROR(Lane().sm_count(), InputError, "empty");
}

}  // namespace
}  // namespace headroom
