#include "runtime/lanes/lane_plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/host_device.hpp"
#include "headroom/error.hpp"

namespace headroom {
namespace {

// No GPU has more hardware queues.
constexpr int kMostStreams = 32;
constexpr double kShareSlack = 1e-6;

bool wants_rest(const LaneRequest& request) { return request.sms == 0 && request.share == 0; }

double total_share(const std::vector<LaneRequest>& requests) {
  double total = 0;
  for (const LaneRequest& request : requests) total += request.share;
  return total;
}

// The fewest SMs that honour a request.
int least_sms(const LaneRequest& request, const SmGrain& grain) {
  if (request.sms > 0) return request.sms;
  const auto steps = std::lround((request.share * grain.total - grain.smallest) / grain.step);
  return std::min(grain.total, grain.smallest + grain.step * static_cast<int>(std::max(steps, 0L)));
}

// Shrinks the largest lane, a step at a time, until they fit.
std::vector<int> sizes_that_fit(std::vector<int> sizes, const SmGrain& grain) {
  for (int& size : sizes) size = grain.round_up(std::min(size, grain.total));
  while (std::reduce(sizes.begin(), sizes.end()) > grain.total)
    *std::ranges::max_element(sizes) -= grain.step;
  return sizes;
}

[[noreturn]] void refuse(const std::vector<int>& sizes, const SmGrain& grain) {
  const int most_lanes = grain.total / grain.smallest;
  const auto advice = std::ssize(sizes) > most_lanes
                          ? fmt::format("at most {} lanes fit", most_lanes)
                          : fmt::format("{} would work", fmt::join(sizes_that_fit(sizes, grain), " + "));
  throw MachineError(
      fmt::format("cannot make lanes of {} SMs: the GPU has {}, granted as {}, {}, {} and so on; {}",
                  fmt::join(sizes, " + "), grain.total, grain.smallest, grain.smallest + grain.step,
                  grain.smallest + 2 * grain.step, advice));
}

// If the rounded shares add up to more than the GPU has, the largest shrink first.
void fit_shares(const std::vector<LaneRequest>& requests, const SmGrain& grain, std::vector<int>& sizes) {
  while (std::reduce(sizes.begin(), sizes.end(), std::int64_t{0}) > grain.total) {
    int* largest = nullptr;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const bool can_shrink = sizes[i] > grain.smallest && requests[i].share > 0;
      if (can_shrink && (largest == nullptr || sizes[i] > *largest)) largest = &sizes[i];
    }
    if (largest == nullptr) return;
    *largest = grain.round_up(*largest) - grain.step;
  }
}

}  // namespace

int SmGrain::round_up(int sms) const {
  return smallest + headroom::round_up(std::max(sms - smallest, 0), step);
}

void validate(const std::vector<LaneRequest>& requests) {
  if (requests.empty()) throw InputError("a split needs at least one lane");
  for (const LaneRequest& request : requests) {
    if (request.sms < 0) throw InputError(fmt::format("a lane cannot have {} SMs", request.sms));
    if (!(request.share >= 0 && request.share <= 1))
      throw InputError(fmt::format("a lane's share must be from 0 to 1, not {}", request.share));
    if (request.sms > 0 && request.share > 0)
      throw InputError("give a lane a count of SMs or a share, not both");
    if (request.streams < 1 || request.streams > kMostStreams) {
      throw InputError(fmt::format("a lane has from 1 to {} streams, not {}", kMostStreams, request.streams));
    }
  }
  if (std::ranges::count_if(requests, wants_rest) > 1)
    throw InputError("only one lane can take the remaining SMs");
  if (total_share(requests) > 1 + kShareSlack)
    throw InputError(fmt::format("the lanes' shares add up to {:.4g}", total_share(requests)));
}

std::vector<LaneCut> plan_lanes(const std::vector<LaneRequest>& requests, const SmGrain& grain) {
  std::vector<int> sizes;
  for (const LaneRequest& request : requests) sizes.push_back(least_sms(request, grain));
  if (std::ranges::all_of(requests, [](const LaneRequest& request) { return request.sms == 0; }))
    fit_shares(requests, grain, sizes);
  std::vector<LaneCut> cuts;
  for (std::size_t i = 0; i < requests.size(); ++i) cuts.push_back({i, sizes[i], wants_rest(requests[i])});
  std::ranges::stable_sort(cuts, {}, [](const LaneCut& cut) { return std::pair(cut.takes_rest, cut.sms); });

  const bool shares_fill_the_gpu = total_share(requests) >= 1 - kShareSlack;
  int left = grain.total;
  for (LaneCut& cut : cuts) {
    if (std::max(cut.sms, grain.smallest) > left) refuse(sizes, grain);
    cut.sms = grain.round_up(cut.sms);
    cut.takes_rest |= cut.sms >= left || (&cut == &cuts.back() && shares_fill_the_gpu);
    if (cut.takes_rest) cut.sms = left;
    left -= cut.sms;
  }
  return cuts;
}

}  // namespace headroom
