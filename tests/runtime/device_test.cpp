#include "headroom/device.hpp"

#include <gtest/gtest.h>

#include "backtest/cost.hpp"
#include "linear/cost.hpp"
#include "runtime/execution.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom {
namespace {

TEST(Device, ReadsWhatItPrints) {
  for (const Device device : {Device{}, Device::cpu(), Device::gpu(), Device::gpu(3)}) {
    EXPECT_EQ(Device::parse(to_string(device)), device);
  }
  EXPECT_EQ(Device::parse("gpu"), Device::gpu(0));
}

TEST(Device, RefusesOtherNames) {
  for (const char* text : {"", "tpu", "gpu:", "gpu:-1", "gpu:1x", "gpu:99999999999"}) {
    EXPECT_ERROR(Device::parse(text), InputError, "unknown device");
  }
}

TEST(Execution, KeepsATinyJobOnTheCpu) {
  EXPECT_EQ(plan_execution(Request{}, {.work = linear::solve_work({.order = 10})}).device, Device::cpu());
}

TEST(Execution, SendsALongJobToAGpuIfThereIsOne) {
  EXPECT_EQ(plan_execution(Request{},
                           {.work = backtest::sweep_work({.bars = 1e6, .values = 1e4, .combinations = 1e8})})
                .device.is_gpu(),
            gpu_count() > 0);
}

TEST(Execution, NeverFallsBackFromAGpuThatWasAskedFor) {
  EXPECT_THROW(plan_execution(Request{.device = Device::gpu(999)}, {}), MachineError);
}

TEST(Execution, RefusesToReadGpuMemoryOnTheCpu) {
  EXPECT_ERROR(plan_execution(Request{.device = Device::cpu()}, {.data = Device::gpu()}), InputError,
               "the input is on gpu:0");
}

TEST(Execution, RefusesANegativeThreadCount) {
  EXPECT_ERROR(plan_execution(Request{.threads = -1}, {}), InputError, "threads");
}

TEST(Execution, StopsWhenProgressSaysSo) {
  const auto execution = plan_execution(Request{.progress = [](double share) { return share < 0.5; }}, {});
  EXPECT_NO_THROW(execution.report(0.25));
  EXPECT_THROW(execution.report(0.75), Cancelled);
}

}  // namespace
}  // namespace headroom
