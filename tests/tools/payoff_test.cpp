#include "headroom/payoff.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "attention/forward/job.hpp"
#include "attention/forward/scene.hpp"
#include "linear/cost.hpp"
#include "results/tools.hpp"
#include "runtime/cost/device_choice.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "tools/made_up_subject.hpp"
#include "tools/payoff/fit.hpp"
#include "tools/payoff/text.hpp"

namespace headroom::tools {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Fit, IsTheBestWithNoNegativeTerm) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    std::vector<Sample> samples;
    for (int i = 0; i < 8; ++i) {
      const double n = std::exp2(i);
      samples.push_back({{n * n * n, n * n, n, 1}, std::pow(n, seed % 4) * (1.5 + random_uniform(seed, i))});
    }
    const std::vector<double> fit = fit_non_negative(samples);
    // At the optimum the error's slope is zero along each term in use, and rises along the others.
    for (std::size_t term = 0; term < fit.size(); ++term) {
      double slope = 0;
      double scale = 0;
      for (const Sample& sample : samples) {
        slope +=
            (weighted_sum(fit, sample.amounts) / sample.seconds - 1) * sample.amounts[term] / sample.seconds;
        scale += sample.amounts[term] / sample.seconds;
      }
      EXPECT_GE(fit[term], 0);
      EXPECT_GT(slope / scale, -1e-6);
      EXPECT_LT(fit[term] > 0 ? slope / scale : 0, 1e-6);
    }
  }
}

TEST(Fit, LeavesEachSampleOut) {
  const std::vector<Sample> samples{{{1}, 1}, {{2}, 2}, {{3}, 30}};
  EXPECT_NEAR(predict_left_out(samples)[2], 3, 1e-12);
}

TEST(Fit, DropsATermThatOneSampleInforms) {
  const std::vector<Sample> samples{{{1, 1}, 5}, {{2, 0}, 2}, {{3, 0}, 3}};
  EXPECT_EQ(fit_non_negative(samples)[1], 0);
}

TEST(Fit, FollowsASolveThroughTheSizeAtWhichThreadsJoinIn) {
  // Measured on 16 Xeon cores. The first two orders take one thread.
  const std::vector<double> orders{256, 352, 512, 736, 1024, 1440, 2048, 2912, 4096, 5792, 8192, 11584};
  const std::map<Path, std::vector<double>> milliseconds{
      {Path::kCpu, {0.7819, 1.537, 3.767, 6.404, 11.44, 18.2, 36.33, 65.7, 122.2, 289.5, 647.4}},
      {Path::kNaive, {0.8718, 1.926, 4.641, 8.976, 13.97, 22.77, 43.96, 84.84, 185.9, 473.1, 851.1, 2189}}};
  const auto subject = solve_subject({}, {}, {}, kMadeUpExecution);
  for (const auto& [path, times] : milliseconds) {
    std::vector<Sample> samples;
    for (std::size_t i = 0; i < times.size(); ++i) {
      Sample& sample = samples.emplace_back(Sample{.seconds = 1e-3 * times[i]});
      for (const FitTerm& term : subject->terms(path, orders[i])) sample.amounts.push_back(term.amount);
    }
    const std::vector<double> predictions = predict_left_out(samples);
    for (std::size_t i = 0; i < times.size(); ++i)
      EXPECT_NEAR(predictions[i] / samples[i].seconds, 1, 0.2) << orders[i];
  }
}

// T_cpu = a B and T_gpu = O + b B, over 4096 combinations.
MadeUpSubject linear_sweep(double a, double overhead, double b, double naive = 10) {
  const Strategy rule{.long_rule = "sma(n) > sma(m)"};
  return {
      sweep_subject({}, rule, {Parameter::parse("n=2:65"), Parameter::parse("m=2:65")}, {}, kMadeUpExecution),
      [=](Path path, double size) {
        return path == Path::kGpu ? overhead + b * size : (path == Path::kCpu ? a : naive * a) * size;
      }};
}

Payoff study(MadeUpSubject subject, double budget = 20) {
  return run_study(subject, subject.setting(), {.budget = budget});
}

TEST(Payoff, FollowsTheFormulasOfALinearJob) {
  const Payoff payoff = study(linear_sweep(1e-5, 2e-3, 1e-6));
  const PayoffGpu& gpu = payoff.gpu.value();
  EXPECT_NEAR(payoff.algorithm_factor.value, 10, 1e-9);
  EXPECT_NEAR(gpu.warm.factor.value, 4096e-5 / (2e-3 + 4096e-6), 1e-9);
  EXPECT_NEAR(gpu.total_factor.value, payoff.algorithm_factor.value * gpu.warm.factor.value, 1e-9);
  EXPECT_NEAR(gpu.overhead_seconds, 2e-3, 1e-9);
  EXPECT_NEAR(gpu.limit_factor.value(), 10, 1e-3);
  EXPECT_EQ(gpu.warm.break_even.value().value, std::ceil(2e-3 / (1e-5 - 1e-6)));
  EXPECT_NEAR(gpu.warm.half_speed_batch.value().value, 2e-3 / 1e-6, 1);
  EXPECT_FALSE(gpu.warm.break_even->extrapolated);

  EXPECT_NEAR(gpu.start_seconds, 0.4, 1e-9);
  EXPECT_EQ(gpu.cold.break_even.value().value, std::ceil(0.402 / (1e-5 - 1e-6)));
  EXPECT_NEAR(gpu.cold.half_speed_batch.value().value, 0.402 / 1e-6, 1);
  EXPECT_TRUE(gpu.cold.break_even->extrapolated);
  EXPECT_THAT(payoff.verdict, HasSubstr("once it is running: it runs at 6.72x"));
  EXPECT_THAT(payoff.verdict, HasSubstr("from about 44667 combinations"));
  EXPECT_THAT(payoff_text(payoff), HasSubstr("break-even  223 warm, ~44667 cold"));
  EXPECT_THAT(results::json_text(results::payoff_json(payoff)), HasSubstr("\"cold.break_even\""));
  EXPECT_TRUE(payoff.calibration.empty());
}

TEST(Payoff, GivesEachVerdict) {
  EXPECT_THAT(study(linear_sweep(2e-4, 2e-3, 1e-6)).verdict, StartsWith("The GPU pays for this job: "));
  const Payoff never = study(linear_sweep(1e-6, 2e-3, 2e-6));
  EXPECT_THAT(never.verdict, StartsWith("The GPU does not pay"));
  EXPECT_FALSE(never.gpu.value().warm.break_even);

  MadeUpSubject level = linear_sweep(1e-5, 0, 1e-5);
  level.noise = 0.1;
  EXPECT_THAT(study(std::move(level)).verdict, HasSubstr("are level"));

  MadeUpSubject wrong = linear_sweep(1e-5, 2e-3, 1e-6);
  wrong.failing_size = wrong.outline().sizes[3];
  const Payoff failed = study(std::move(wrong));
  EXPECT_FALSE(failed.passed);
  EXPECT_THAT(failed.verdict, HasSubstr("failed its check"));
}

TEST(Payoff, DoubtsErraticTimingsAndAPoorFit) {
  EXPECT_THAT(study(linear_sweep(1e-5, 2e-3, 1e-6)).verdict, testing::Not(HasSubstr("uncertain")));
  MadeUpSubject noisy = linear_sweep(1e-5, 2e-3, 1e-6);
  noisy.noise = 0.9;
  EXPECT_THAT(study(std::move(noisy)).verdict, HasSubstr("runs of this job took from"));

  const Payoff jagged = study(
      {solve_subject({}, {}, {}, kMadeUpExecution), [](Path path, double n) {
         return path == Path::kGpu || static_cast<int>(std::round(2 * std::log2(n))) % 2 == 0 ? 1e-3 : 1e-2;
       }});
  EXPECT_THAT(jagged.verdict, HasSubstr("uncertain: the best CPU path's fit misses a size by"));
  EXPECT_THAT(jagged.notes, Contains(HasSubstr("too erratic")));
  EXPECT_TRUE(jagged.calibration.empty());
}

TEST(Payoff, TimesTheJobItselfWhereTheBudgetAllows) {
  const Payoff payoff = study(
      {sweep_subject({}, Strategy::named("hma-hma3"), {Parameter::parse("n=6:200")}, {}, kMadeUpExecution),
       [](Path path, double size) {
         if (path == Path::kNaive) return 0.04 * std::ceil(size / 16);
         return path == Path::kCpu ? 9e-3 + 1e-4 * size : 1.5e-3 + 2e-5 * size;
       }},
      4.5 + 3.2);  // The ladder's share, and the ceilings'.
  EXPECT_FALSE(payoff.algorithm_factor.extrapolated);
  EXPECT_GE(
      std::ranges::count_if(payoff.points, [](const PayoffPoint& point) { return point.naive.runs > 0; }), 5);
  EXPECT_LE(payoff.seconds, 4.5);
}

TEST(Payoff, KeepsToItsBudgetAndMarksWhatItDidNotReach) {
  for (const double budget : {2.0, 4.0, 20.0}) {
    const Payoff payoff = study(linear_sweep(1e-4, 2e-3, 1e-6, 60), budget);
    EXPECT_LE(payoff.seconds, budget);
    EXPECT_EQ(payoff.points.back().naive.runs, 0);
    EXPECT_TRUE(payoff.algorithm_factor.extrapolated);
    EXPECT_NEAR(payoff.algorithm_factor.value, 60, 60 * 0.35);
    EXPECT_EQ(payoff.roofline.size(), budget > 5 ? 2 : 0);
  }
}

TEST(Payoff, GoesOnWithoutAGpuThatRefusesUnlessItWasAskedFor) {
  const auto refusing_from = [](double limit) {
    return MadeUpSubject(solve_subject({}, {}, {.refine = Refine::kGmres}, kMadeUpExecution),
                         [=](Path path, double n) {
                           if (path == Path::kGpu && n >= limit) throw MachineError("too little memory");
                           return 1e-3 + 1e-13 * n * n * n;
                         });
  };
  const Payoff partly = study(refusing_from(4096));
  EXPECT_EQ(partly.size, 2912);
  EXPECT_THAT(partly.notes, Contains(HasSubstr("from 4096 unknowns on: too little memory")));
  EXPECT_FALSE(study(refusing_from(0)).gpu);

  MadeUpSubject subject = refusing_from(0);
  Setting required = subject.setting();
  required.requires_gpu = true;
  EXPECT_ERROR(run_study(subject, required, {}), MachineError, "too little memory");
}

// Near an H100's, beside a CPU half as fast as the defaults expect, with a step where uploads change their
// way.
double solve_seconds(Path path, double n) {
  const double idling = 16.0 / linear::solve_threads(n, 16);
  if (path != Path::kGpu)
    return (path == Path::kCpu ? 1 : 1.8) *
           (1e-4 + 2e-6 * n + 6e-9 * n * n * std::sqrt(idling) + 1.6e-12 * n * n * n * idling);
  return 1e-3 + 1.75e-6 * n + 6.5e-11 * n * n + 3.4e-15 * n * n * n + 8 * n * n / (n < 512 ? 9e9 : 25e9);
}

MadeUpSubject standard_solve() {
  MadeUpSubject subject(solve_subject({}, {}, {}, kMadeUpExecution), solve_seconds);
  subject.noise = 0.05;
  return subject;
}

/// Keeps a made-up calibration from the other tests of this process.
class PayoffCalibration : public testing::Test {
 protected:
  void SetUp() override { setenv("HEADROOM_CACHE_DIR", scratch_.path("a/b").c_str(), 1); }
  void TearDown() override {
    setenv("HEADROOM_CACHE_DIR", earlier_.c_str(), 1);
    forget_calibrations();
  }

  test::Scratch scratch_;
  std::string earlier_ = std::getenv("HEADROOM_CACHE_DIR");
};

TEST_F(PayoffCalibration, FitsASolveAndTeachesTheAutomaticChoice) {
  const Payoff payoff = study(standard_solve(), 6);
  EXPECT_LT(payoff.cpu_fit.worst_error.value(), 0.2);
  EXPECT_LT(payoff.gpu.value().fit.worst_error.value(), 0.2);
  EXPECT_EQ(payoff.roofline.at(0).bound, "compute");
  EXPECT_EQ(payoff.roofline.at(1).bound, "link");
  EXPECT_NEAR(payoff.roofline[1].intensity, payoff.size / 12, 1);

  EXPECT_EQ(payoff.calibration.parent_path(), scratch_.path("a/b"));
  forget_calibrations();
  for (const double n : {300, 1000, 3000, 8000}) {
    const Forecast times = forecast(linear::solve_work({.order = n}), 16, this_machine(), nullptr);
    EXPECT_TRUE(times.is_calibrated);
    EXPECT_NEAR(times.cpu_seconds / solve_seconds(Path::kCpu, n), 1, 0.1) << n;
    EXPECT_NEAR(times.gpu_seconds / solve_seconds(Path::kGpu, n), 1, 0.1) << n;
  }
}

TEST_F(PayoffCalibration, SurvivesAFolderThatCannotBeMade) {
  static_cast<void>(scratch_.file("a", "in the way"));
  const Payoff payoff = study(standard_solve());
  EXPECT_TRUE(payoff.calibration.empty());
  EXPECT_THAT(payoff.notes, Contains(HasSubstr("calibration was not stored")));
}

TEST_F(PayoffCalibration, IsNotMadeInALane) {
  MadeUpSubject subject = standard_solve();
  Setting setting = subject.setting();
  setting.execution.queue.sm_count = 8;
  EXPECT_TRUE(run_study(subject, setting, {}).calibration.empty());
}

TEST(Payoff, CutsABatchWithoutOffsetsIntoRightParts) {
  attention::Scene scene({.queries = {60, 9, 40},
                          .keys = {90, 70, 40},
                          .pads_left = true,
                          .value_dim = 24,
                          .slopes = attention::Slopes::kOfSequences,
                          .has_sinks = true});
  const auto subject = attend_subject(scene.batch(), {.causal = true}, {});
  const Outline outline = subject->outline();
  EXPECT_FALSE(subject->is_generated());
  ASSERT_GT(outline.sizes.size(), 3);
  EXPECT_EQ(outline.sizes.back(), attention::count_operations(scene.batch(), true));
  for (const double size : outline.sizes) {
    subject->prepare(size);
    subject->time(Path::kCpu);
    EXPECT_TRUE(subject->check(Path::kCpu)) << size;
  }
}

TEST(Payoff, RefusesAMaskAndPages) {
  attention::Scene masked({.queries = {9}, .mask = {attention::Pattern::kNoise}});
  EXPECT_ERROR(payoff(masked.batch(), {.device = Device::cpu()}), InputError, "a mask or a bias");
  attention::Scene paged({.queries = {9}, .key_layout = attention::Layout::kPaged});
  EXPECT_ERROR(payoff(paged.batch(), {.device = Device::cpu()}), InputError, "a block table");
}

TEST(Payoff, RefusesInputOnAGpu) {
  EXPECT_ERROR(payoff(AttendBatch{.device = Device::gpu()}), InputError, "host memory");
}

}  // namespace
}  // namespace headroom::tools
