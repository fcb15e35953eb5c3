// The three engines from many threads at once, and on a GPU that has run out of memory.
#include <array>
#include <future>

#include "attention/common/generate.hpp"
#include "backtest/market/generate.hpp"
#include "headroom/error.hpp"
#include "headroom/solve.hpp"
#include "linear/check/reference.hpp"
#include "linear/generate.hpp"
#include "support/gpu_memory.hpp"
#include "support/machine.hpp"

namespace headroom::test {
namespace {

bool solves(Device device, int seed, int scale) {
  const Matrix a = linear::uniform_matrix(scale * (150 + 17 * seed), scale * (150 + 17 * seed), seed);
  const Matrix b = linear::uniform_matrix(a.rows(), 1, seed + 100);
  return linear::check_solution(a, b, solve(a, b, {.device = device, .threads = 2}).x).passed;
}

bool sweeps(Device device, int seed, int scale) {
  const Prices prices = backtest::random_walk(std::size_t{3000} * scale * scale, seed);
  return sweep(prices, Strategy::named("hma-hma3"), {backtest::spread_lengths("n", 6, 60, 10)},
               {.device = device, .threads = 2})
      .check.passed;
}

bool attends(Device device, int seed, int scale) {
  const attention::RandomBatch input(
      {.seqlens_q = attention::random_lengths(4 * scale * scale, 10, 200, seed), .heads = 2}, seed);
  const attention::OutputBuffer answer(input.batch());
  return attend(input.batch(), answer.output(),
                {.causal = true, .check = true, .device = device, .threads = 2})
      .check->passed;
}

constexpr std::array kEngines{solves, sweeps, attends};

class Stress : public OnEveryDevice {};

TEST_P(Stress, EightThreadsCallAtOnce) {
  std::array<std::future<int>, 8> right_answers;
  for (int thread = 0; thread < std::ssize(right_answers); ++thread) {
    right_answers.at(thread) = std::async(std::launch::async, [thread, on = device()] {
      int right = 0;
      for (int call = 0; call < 6; ++call)
        right += kEngines.at((thread + call) % 3)(on, thread + 1, 1) ? 1 : 0;
      return right;
    });
  }
  for (auto& count : right_answers) EXPECT_EQ(count.get(), 6);
}

HEADROOM_ON_EVERY_DEVICE(Stress);

// It starves every other process on the GPU, so it must not run beside other tests.
TEST(OutOfGpuMemory, IsAnErrorThatLeavesTheProcessUsable) {
  HEADROOM_NEEDS_GPU();
  constexpr int kScale = 8;
  for (const auto engine : kEngines) EXPECT_TRUE(engine(Device::gpu(), 1, 1));
  {
    const auto taken = take_all_memory();
    for (const auto engine : kEngines) EXPECT_THROW(engine(Device::gpu(), 1, kScale), MachineError);
  }
  for (const auto engine : kEngines) EXPECT_TRUE(engine(Device::gpu(), 1, kScale));
  release_gpu_memory();
}

}  // namespace
}  // namespace headroom::test
