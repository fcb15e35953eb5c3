#include "runtime/cost/device_choice.hpp"

#include <gmock/gmock.h>

#include "attention/cost.hpp"
#include "backtest/cost.hpp"
#include "linear/cost.hpp"
#include "runtime/made_up_machine.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using attention::attend_work;
using backtest::sweep_work;
using linear::solve_threads;
using linear::solve_work;
using testing::HasSubstr;

Work square_sweep(double side) {
  return sweep_work({.bars = 150'000, .values = 2 * side, .combinations = side * side});
}

TEST(AutomaticDevice, LeavesCudaAndTheCacheAloneForASmallJob) {
  MadeUpMachine machine;
  EXPECT_FALSE(machine.takes_gpu(solve_work({.order = 500})));
  EXPECT_FALSE(machine.takes_gpu(square_sweep(8)));
  machine.warm();
  EXPECT_FALSE(machine.takes_gpu(solve_work({.order = 20})));
  EXPECT_FALSE(machine.takes_gpu(Work{}));
  EXPECT_EQ(machine.openings + machine.readings, 0);
}

TEST(AutomaticDevice, CountsTheStartUntilItIsPaid) {
  MadeUpMachine machine;
  const Choice cold = choose_device(square_sweep(100), 16, machine);
  EXPECT_EQ(cold.device, Device::cpu());
  EXPECT_THAT(cold.reason, HasSubstr("after 250 ms to start it (not calibrated)"));
  EXPECT_EQ(machine.openings, 0);
  EXPECT_TRUE(machine.takes_gpu(square_sweep(1000)));

  const Work system = solve_work({.order = 4096});
  const double whole_start = forecast(system, 16, machine, &kH100).start_seconds;
  machine.has_context = true;
  EXPECT_TRUE(machine.takes_gpu(square_sweep(100)));
  EXPECT_FALSE(machine.takes_gpu(system));
  EXPECT_LT(forecast(system, 16, machine, &kH100).start_seconds, whole_start);
  machine.warm();
  EXPECT_TRUE(machine.takes_gpu(system));
}

TEST(AutomaticDevice, CountsTheCopies) {
  MadeUpMachine machine;
  machine.warm();
  EXPECT_FALSE(machine.takes_gpu(attend_work({.query_bytes = 1e8, .key_bytes = 1e8, .operations = 1e8})));
  EXPECT_TRUE(machine.takes_gpu(attend_work({.query_bytes = 1e8, .key_bytes = 1e8, .operations = 1e11})));
}

TEST(AutomaticDevice, ExpectsLessOfAGeForce) {
  MadeUpMachine machine;
  machine.warm();
  EXPECT_GT(forecast(square_sweep(1000), 16, machine, &kRtx3060).gpu_seconds,
            10 * forecast(square_sweep(1000), 16, machine, &kH100).gpu_seconds);
  machine.gpu = &kRtx3060;
  EXPECT_TRUE(machine.takes_gpu(solve_work({.order = 16384})));
  EXPECT_THAT(choose_device(solve_work({.order = 50'000}), 16, machine).reason,
              HasSubstr("the GPU has 12.0 GB"));
  machine.gpu = nullptr;
  EXPECT_EQ(choose_device(square_sweep(1000), 16, machine).reason, "no GPU is available");
}

TEST(AutomaticDevice, NeedsFreeMemoryForTheClimbToFp64) {
  MadeUpMachine machine;
  const Work work = solve_work({.order = 20'000});  // The matrix has 3.2 GB.
  machine.free_bytes = 7'000'000'000;
  EXPECT_TRUE(machine.takes_gpu(work));
  machine.free_bytes = 6'000'000'000;
  EXPECT_FALSE(machine.takes_gpu(work));
  EXPECT_THAT(choose_device(work, 16, machine).reason, testing::ContainsRegex("the GPU has 6.0+ GB free"));
  machine.has_pools = false;
  EXPECT_FALSE(machine.takes_gpu(work));
  EXPECT_EQ(choose_device(work, 16, machine).reason, "no memory pools");
}

TEST(AutomaticDevice, PricesFp64FactorsAtTheFp64Rate) {
  const auto work = [](int columns, Factor factor) { return linear::work_of(16384, {}, columns, factor); };
  MadeUpMachine machine;
  machine.warm();
  for (const bool is_calibrated : {false, true}) {
    for (const GpuInfo* gpu : {&kH100, &kRtx3060}) {
      machine.gpu = gpu;
      if (is_calibrated)
        machine.stored = {.gpu = gpu->name,
                          .costs = default_costs(linear::kCostModel, 16, guess_rates(*gpu))};
      EXPECT_TRUE(machine.takes_gpu(work(1, Factor::kAuto)));
      EXPECT_EQ(machine.takes_gpu(work(1, Factor::kFp64)), gpu == &kH100);
      EXPECT_EQ(machine.takes_gpu(work(4096, Factor::kAuto)), gpu == &kH100);
    }
  }
}

// Within a factor of two of the datasheets.
TEST(CostModel, TellsCardsApartByTheirAttributes) {
  EXPECT_FALSE(kRtx5090.is_data_centre_chip() || kRtx5090.has_fast_fp64());
  EXPECT_TRUE(kB300.is_data_centre_chip() && !kB300.has_fast_fp64());
  const auto octaves = [](double guess, double stated) { return std::abs(std::log2(guess / stated)); };
  for (const auto& [gpu, fp64, memory] : {std::tuple{kH100, 67e12, 3.35e12},
                                          {kB300, 1.25e12, 8e12},
                                          {kRtx3060, 0.2e12, 360e9},
                                          {kRtx5090, 1.64e12, 1.79e12}}) {
    EXPECT_LT(octaves(guess_rates(gpu).fp64, fp64), 1) << gpu.name;
    EXPECT_LT(octaves(guess_rates(gpu).memory, memory), 1) << gpu.name;
  }
  EXPECT_LT(octaves(guess_rates(kRtx5090).fp16, 210e12), 1);
  EXPECT_GT(guess_rates(kB300).fp16, guess_rates(kH100).fp16);
}

// Seconds of cuSOLVER's LU in `headroom-bench solve`, on an H100.
TEST(CostModel, DefaultsMatchFp64FactorsOnAnH100) {
  for (const auto& [order, seconds] : {std::pair{16384.0, 0.145}, {32768.0, 0.734}}) {
    Work work = solve_work({.order = order, .has_fp64_factors = true});
    work.terms[kSmallCopies] = work.terms[kLargeCopies] = 0;
    EXPECT_NEAR(forecast(work, 16, MadeUpMachine(), &kH100).gpu_seconds / seconds, 1, 0.2) << order;
  }
}

TEST(AutomaticDevice, TrustsACalibrationOnlyForItsOwnCard) {
  MadeUpMachine machine;
  machine.warm();
  machine.stored = {.gpu = kH100.name, .costs = default_costs(backtest::kCostModel, 16)};
  machine.stored->costs.gpu[kCall] = 5;
  EXPECT_FALSE(machine.takes_gpu(square_sweep(100)));
  EXPECT_THAT(choose_device(square_sweep(100), 16, machine).reason, HasSubstr("(calibrated)"));
  machine.stored->gpu = "another";
  EXPECT_TRUE(machine.takes_gpu(square_sweep(100)));
}

// Seconds of `headroom-bench solve` and `sweep` on an H100. A solve's matrix is on the GPU already.
TEST(CostModel, DefaultsMatchAnH100) {
  const auto error = [](Work work, double seconds) {
    if (work.model == &linear::kCostModel) work.terms[kSmallCopies] = work.terms[kLargeCopies] = 0;
    return std::abs(seconds_of(default_costs(*work.model, 16).gpu, work.model->gpu_terms(work)) / seconds -
                    1);
  };
  EXPECT_LT(error(solve_work({.order = 8192}), 20.2e-3), 0.2);
  EXPECT_LT(error(solve_work({.order = 32768}), 244e-3), 0.2);
  EXPECT_LT(error(square_sweep(1024), 218e-3), 0.2);
  EXPECT_LT(error(sweep_work({.bars = 150'000, .values = 160, .combinations = 80}), 1.77e-3), 0.2);
}

// Milliseconds of `headroom-bench auto`, beside 16 threads of a Xeon.
TEST(CostModel, DefaultsMatchSweepsFromHostMemory) {
  for (const auto& [side, cpu, gpu] :
       {std::array{6.0, 6.21, 0.532}, {18.0, 8.26, 0.752}, {80.5, 37.2, 3.14}, {244.0, 247.0, 13.2}}) {
    MadeUpMachine machine;
    machine.warm();
    const Work work = sweep_work({.bars = 50'000, .values = 2 * side, .combinations = side * side});
    const Forecast times = forecast(work, 16, machine, &kH100);
    EXPECT_NEAR(1e3 * times.cpu_seconds / cpu, 1, 0.2) << side;
    EXPECT_NEAR(1e3 * times.gpu_seconds / gpu, 1, 0.2) << side;
    EXPECT_TRUE(machine.takes_gpu(work)) << side;
  }
}

TEST(CostModel, GivesASmallSolveFewThreads) {
  EXPECT_EQ(solve_threads(0, 16), 1);
  EXPECT_EQ(solve_threads(383, 16), 1);
  EXPECT_EQ(solve_threads(512, 16), 3);
  EXPECT_EQ(solve_threads(1e6, 16), 16);
}

TEST(CostModel, ChargesForIdleThreads) {
  const auto seconds = [](double tasks) {
    const Work work =
        sweep_work({.bars = 1e6, .values = 16 * tasks, .combinations = 8 * tasks, .tasks = tasks});
    CostTerms shared = cpu_terms(work, 16);
    shared[kCall] = shared[kLowOrder] = 0;
    return seconds_of(default_costs(backtest::kCostModel, 16).cpu, shared);
  };
  EXPECT_DOUBLE_EQ(seconds(2), seconds(16));
  EXPECT_DOUBLE_EQ(seconds(17), 2 * seconds(16));
}

const CalibrationKey kKey{"sweep", 16, "0.1.0", "Made-up CPU", "0x2330 visible:all"};
const std::filesystem::path kSample = HEADROOM_FIXTURES "/calibration-v1.json";

TEST(Calibration, ReadsTheFirstFormatAndWhatItWrites) {
  const auto first = read_calibration(kSample, kKey);
  ASSERT_TRUE(first);
  EXPECT_EQ(first->gpu, "Made-up GPU");
  EXPECT_EQ(first->costs.start_seconds, 0.35);
  EXPECT_EQ(first->costs.gpu[kHighOrder], 1.4e-12);
  const test::Scratch scratch;
  const auto again = read_calibration(scratch.file("again.json", calibration_text(*first)), kKey);
  ASSERT_TRUE(again);
  EXPECT_EQ(again->costs.cpu, first->costs.cpu);
  EXPECT_EQ(again->costs.gpu, first->costs.gpu);
}

TEST(Calibration, BelongsToOneKey) {
  std::vector others(5, kKey);
  others[0].engine = "solve";
  others[1].threads = 8;
  others[2].version = "0.2.0";
  others[3].processor = "Another CPU";
  others[4].cards = "0x2330 visible:1";
  for (const CalibrationKey& key : others) {
    EXPECT_FALSE(read_calibration(kSample, key));
    EXPECT_NE(calibration_path(key), calibration_path(kKey));
  }
  EXPECT_EQ(calibration_path(kKey).parent_path(), std::getenv("HEADROOM_CACHE_DIR"));
}

TEST(Calibration, IgnoresADamagedFile) {
  const test::Scratch scratch;
  const std::string good = test::contents_of(kSample);
  const auto with = [&](std::string_view from, std::string_view to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  };
  for (const std::string& text :
       {std::string(), good.substr(0, good.size() / 2), std::string("[]"), std::string(60'000, '['),
        with("\"format_version\": 1", "\"format_version\": 2"), with("0.35", "-1"), with("0.35", "null"),
        with("0.35", "1e999"), with("1.4e-12", "0"), with("8e-11, ", ""), with("\"Made-up GPU\"", "7")}) {
    EXPECT_FALSE(read_calibration(scratch.file("damaged.json", text), kKey)) << text.substr(0, 400);
  }
  EXPECT_FALSE(read_calibration(scratch.path("missing.json"), kKey));
  EXPECT_FALSE(read_calibration(scratch.path(""), kKey));
}

}  // namespace
}  // namespace headroom
