#include "tools/lanes/jobs.hpp"

#include <fmt/format.h>

#include "attention/common/generate.hpp"
#include "attention/common/transfer.hpp"
#include "backtest/market/generate.hpp"
#include "headroom/error.hpp"
#include "headroom/solve.hpp"
#include "linear/check/reference.hpp"
#include "linear/generate.hpp"
#include "tools/lanes/kernels.hpp"

namespace headroom::tools {
namespace {

GpuQueue queue_of(const Lane& lane) { return gpu_queue(lane.device().index, lane.stream()); }

bool stays_on_its_sms(const Lane& lane) {
  return std::ssize(from_module<LaneKernels>().sm_ids(queue_of(lane))) == lane.sm_count();
}

LaneJob small_kernel() {
  return {"a kernel of 8 short blocks",
          [](const Lane& lane) { from_module<LaneKernels>().launch_small(queue_of(lane)); },
          stays_on_its_sms};
}

LaneJob saturating_kernel() {
  constexpr int kLaunches = 20;
  constexpr int kWaves = 15;
  constexpr double kBlockSeconds = 0.3e-3;
  const auto run = [](const Lane& lane) {
    for (int i = 0; i < kLaunches; ++i) {
      from_module<LaneKernels>().launch_saturating(queue_of(lane), kWaves, kBlockSeconds);
    }
    lane.synchronize();
  };
  return {fmt::format("{} launches of a saturating kernel with 0.3 ms blocks", kLaunches), run,
          stays_on_its_sms};
}

LaneJob small_attention(Device device) {
  const attention::RandomBatch random(
      {.seqlens_q = attention::random_lengths(4, 32, 128), .heads = 8, .dim = 64});
  const GpuQueue queue = gpu_queue(device.index);
  const auto copy = std::make_shared<attention::UploadedBatch>(random.batch(), queue);
  gpu_runtime().synchronize(queue);
  const auto call = [copy](const Lane& lane, bool check) {
    return attend(copy->batch(), copy->output(), {.causal = true, .check = check, .lane = lane});
  };
  return {"attention on 4 sequences of 32 to 128 tokens", [call](const Lane& lane) { call(lane, false); },
          [call](const Lane& lane) { return call(lane, true).check.value().passed; }};
}

LaneJob large_solve(Device device) {
  constexpr int kOrder = 8192;
  struct System {
    Matrix a = linear::uniform_matrix(kOrder, kOrder, 1);
    Matrix b = linear::uniform_matrix(kOrder, 1, 2);
    Matrix resident;
  };
  const auto system = std::make_shared<System>();
  system->resident = system->a.to(device);
  const auto call = [system](const Lane& lane) { return solve(system->resident, system->b, {.lane = lane}); };
  return {fmt::format("a solve of order {}", kOrder), call, [system, call](const Lane& lane) {
            return linear::check_solution(system->a, system->b, call(lane).x).passed;
          }};
}

LaneJob long_sweep() {
  const auto prices = std::make_shared<Prices>(backtest::random_walk(150'000, 42));
  const auto call = [prices](const Lane& lane, Replay check) {
    return sweep(*prices, backtest::two_length_strategy(),
                 {backtest::spread_lengths("n", 6, 517, 512), backtest::spread_lengths("m", 6, 517, 512)},
                 {.fee = 0.00045, .check = check, .guards = false, .lane = lane});
  };
  return {"a 512 x 512 sweep of 150,000 bars", [call](const Lane& lane) { call(lane, Replay::kOff); },
          [call](const Lane& lane) { return call(lane, Replay::kSample).check.passed; }};
}

}  // namespace

LaneJob critical_job(std::string_view name, Device device) {
  if (name == "kernel") return small_kernel();
  if (name == "attend") return small_attention(device);
  throw InputError(fmt::format("unknown critical job '{}': use kernel or attend", name));
}

LaneJob bulk_job(std::string_view name, Device device) {
  if (name == "kernel") return saturating_kernel();
  if (name == "solve") return large_solve(device);
  if (name == "sweep") return long_sweep();
  throw InputError(fmt::format("unknown bulk job '{}': use kernel, solve or sweep", name));
}

}  // namespace headroom::tools
