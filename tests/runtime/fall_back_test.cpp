// A job that `auto` sent to a GPU ends on the CPU when that GPU fails.
#include <gmock/gmock.h>

#include <utility>

#include "attention/common/generate.hpp"
#include "backtest/fixtures.hpp"
#include "headroom/cluster.hpp"
#include "headroom/solve.hpp"
#include "linear/check/reference.hpp"
#include "linear/cost.hpp"
#include "linear/generate.hpp"
#include "linear/spectra.hpp"
#include "runtime/execution.hpp"
#include "runtime/made_up_machine.hpp"
#include "support/gpu_memory.hpp"
#include "support/machine.hpp"
#include "support/scratch.hpp"

namespace headroom::test {
namespace {

using linear::check_solution;
using linear::uniform_matrix;

template <class Result>
void expect_taken_over(const Result& result, const std::string& cause = "") {
  EXPECT_EQ(result.device, Device::cpu());
  EXPECT_THAT(result.device_reason, testing::HasSubstr("the CPU took over from the GPU: " + cause));
}

/// Fails once, when the job has got that far.
Progress failing_at(double share) {
  return [share, has_failed = std::make_shared<bool>(false)](double finished) {
    if (finished >= share && !std::exchange(*has_failed, true)) throw MachineError("it broke");
    return true;
  };
}

SweepResult sweep_with(SweepOptions options, const Spread& spread = {}, int bars = 5000) {
  options.threads = 1;
  return sweep(ticking_prices(bars, 1), Strategy::named("hma-hma3"), {Parameter::parse("n=6:45")}, options,
               spread);
}

AttendResult attend_on(Device device) {
  const attention::RandomBatch input({.seqlens_q = {300, 200, 500}, .heads = 8});
  const attention::OutputBuffer answer(input.batch());
  return attend(input.batch(), answer.output(),
                {.causal = true, .check = true, .device = device, .threads = 1});
}

/// A machine whose calibration sends all but the smallest jobs to a GPU that cannot start.
class AutoOnABrokenGpu : public testing::Test {
 protected:
  AutoOnABrokenGpu() {
    machine.warm();
    machine.stored = {.gpu = kH100.name, .costs = {.cpu = {100}}};
    supposed_machine() = &machine;
  }
  ~AutoOnABrokenGpu() override { supposed_machine() = nullptr; }

  MadeUpMachine machine;
  const Matrix a = uniform_matrix(400, 400, 1);
  const Matrix b = uniform_matrix(400, 2, 2);
};

TEST_F(AutoOnABrokenGpu, Solves) {
  Matrix x = b.to(Device::cpu());
  expect_taken_over(solve_into(a, x, x.view()));
  EXPECT_TRUE(check_solution(a, b, x).passed);
  const Factorization factors = factorize(a);
  expect_taken_over(factors.info());
  EXPECT_TRUE(check_solution(a, b, factors.solve(b).x).passed);
}

TEST_F(AutoOnABrokenGpu, Sweeps) {
  const Scratch scratch;
  for (const Spread& spread : {Spread{}, Spread{.resume = scratch.path("checkpoint")}}) {
    const SweepResult result = sweep_with({}, spread);
    expect_taken_over(result);
    EXPECT_TRUE(same_rows(result.rows, sweep_with({.device = Device::cpu()}).rows));
  }
}

TEST_F(AutoOnABrokenGpu, Attends) {
  const AttendResult result = attend_on({});
  expect_taken_over(result);
  EXPECT_EQ(result.fallback, result.device_reason);
  EXPECT_TRUE(result.check.value().passed);
}

TEST_F(AutoOnABrokenGpu, DoesNotMoveAJobThatNeedsTheGpu) {
  EXPECT_THROW(solve(a, b, {.device = Device::gpu()}), MachineError);
  EXPECT_THROW(solve(a, b, {.factor = Factor::kFp16}), MachineError);
  EXPECT_THROW(sweep_with({.device = Device::gpu()}), MachineError);
  EXPECT_THROW(attend_on(Device::gpu()), MachineError);
  EXPECT_FALSE(plan_execution(Request{}, {.data = Device::gpu()}).may_fall_back);
}

TEST_F(AutoOnABrokenGpu, RepeatsOnlyTheMachinesFailuresAndOnlyOnce) {
  const auto runs_of = [](const auto& error) {
    Execution execution = plan_execution(Request{}, {.work = linear::solve_work({.order = 1000})});
    int runs = 0;
    const auto job = [&] {
      ++runs;
      throw error;
    };
    EXPECT_THROW(run_or_fall_back(execution, job), Error);
    return runs;
  };
  EXPECT_EQ(runs_of(MachineError("no memory")), 2);
  EXPECT_EQ(runs_of(SingularError("singular")), 1);
  EXPECT_EQ(runs_of(Cancelled()), 1);
}

/// The same choice, of the real GPU.
class AutoOnAGpu : public AutoOnABrokenGpu {
 protected:
  void SetUp() override {
    HEADROOM_NEEDS_GPU();
    machine.has_real_gpu = true;
  }
};

TEST_F(AutoOnAGpu, SolvesForTheSidesThatTheGpuOverwrote) {
  Matrix x = b.to(Device::cpu());
  expect_taken_over(solve_into(a, x, x.view(), {.progress = failing_at(1)}), "it broke");
  EXPECT_TRUE(check_solution(a, b, x).passed);

  const Factorization factors = factorize(a);
  ASSERT_EQ(factors.info().device, Device::gpu());
  x = b.to(Device::cpu());
  expect_taken_over(factors.solve_into(x, x.view(), {.progress = failing_at(1)}), "it broke");
  EXPECT_TRUE(check_solution(a, b, x).passed);
  const Solution resident = factors.solve(b.to(Device::gpu()));
  EXPECT_EQ(resident.info.device, Device::gpu());
  EXPECT_TRUE(check_solution(a, b, resident.x.to(Device::cpu())).passed);
}

TEST_F(AutoOnAGpu, CountsEachRowOfASweepOnce) {
  const Scratch scratch;
  for (const Spread& spread : {Spread{}, Spread{.resume = scratch.path("checkpoint")}}) {
    const SweepResult result = sweep_with({.progress = failing_at(0.5)}, spread);
    expect_taken_over(result, "it broke");
    EXPECT_TRUE(same_rows(result.rows, sweep_with({.device = Device::cpu()}).rows));
  }
}

// These starve every other process on the GPU, so they must not run beside other tests.
class AutoOnAFullGpu : public AutoOnAGpu {
 protected:
  void TearDown() override { release_gpu_memory(); }
};

TEST_F(AutoOnAFullGpu, StaysOnTheCpu) {
  supposed_machine() = nullptr;
  solve(a, b, {.device = Device::gpu()});
  const Matrix large = uniform_matrix(3000, 3000, 1);
  const Matrix side = uniform_matrix(3000, 1, 2);
  ASSERT_EQ(solve(large, side, {.threads = 1}).info.device, Device::gpu());
  const auto taken = take_all_memory();
  const SolveInfo info = solve(large, side, {.threads = 1}).info;
  EXPECT_EQ(info.device, Device::cpu());
  EXPECT_THAT(info.device_reason, testing::EndsWith(" free"));
}

TEST_F(AutoOnAFullGpu, EndsASweepAndAttentionOnTheCpu) {
  const auto taken = take_all_memory();
  const SweepResult swept = sweep_with({}, {}, 200'000);
  expect_taken_over(swept);
  EXPECT_TRUE(swept.check.passed);
  const AttendResult attended = attend_on({});
  expect_taken_over(attended);
  EXPECT_TRUE(attended.check.value().passed);
}

TEST_F(AutoOnAFullGpu, EndsAClimbToFp64OnTheCpu) {
  // The FP64 factors of a smaller one fit where its first factors were.
  const Matrix hard = linear::general_matrix(5000, linear::Spectrum::kGeometric, 1e12, 1);
  const Matrix side = uniform_matrix(5000, 1, 2);
  std::vector<DeviceBuffer<std::byte>> taken;
  const auto fill = [&](double share) {
    if (share > 0 && taken.empty()) taken = take_all_memory();
    return true;
  };
  const Solution solution = solve(hard, side, {.progress = fill});
  expect_taken_over(solution.info);
  EXPECT_TRUE(check_solution(hard, side, solution.x).passed);
}

TEST_F(AutoOnAFullGpu, EndsALaterSolveOfKeptFactorsOnTheCpu) {
  const Matrix large = uniform_matrix(3000, 3000, 1);
  const Matrix sides = uniform_matrix(3000, 64, 2);
  const Factorization factors = factorize(large);
  ASSERT_EQ(factors.info().device, Device::gpu());
  const auto taken = take_all_memory();
  for (int call = 0; call < 2; ++call) {
    const Solution solution = factors.solve(sides);
    expect_taken_over(solution.info);
    EXPECT_TRUE(check_solution(large, sides, solution.x, 2).passed);
  }
}

}  // namespace
}  // namespace headroom::test
