// The rate-cap verdict and the comparison of two probes, on made-up figures.
#include <gmock/gmock.h>

#include <limits>

#include "ceilings/rate_cap.hpp"
#include "ceilings/text.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

namespace headroom::ceilings {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

RateCap verdict(double ratio, double spread = 0) {
  return judge_rate_cap({512, 512 * ratio, 512 * ratio, 256 * ratio, spread});
}

TEST(RateCap, IsARatioOnOneCard) {
  EXPECT_EQ(judge_rate_cap({512, 256, 256, 128}), RateCap::kCapped);
  EXPECT_EQ(judge_rate_cap({512, 512, 512, 256}), RateCap::kFull);
  EXPECT_EQ(judge_rate_cap({1290, 1280, 1280, 640}), RateCap::kFull)
      << "Hopper's mma.sync is far from its datasheet";
  EXPECT_EQ(verdict(0.59), RateCap::kCapped);
  EXPECT_EQ(verdict(0.61), RateCap::kUnknown);
  EXPECT_EQ(verdict(0.84), RateCap::kUnknown);
  EXPECT_EQ(verdict(0.86), RateCap::kFull);
}

TEST(RateCap, IsUnknownOnNoisyOrSenselessFigures) {
  EXPECT_EQ(verdict(0.5, 0.05), RateCap::kCapped);
  EXPECT_EQ(verdict(0.58, 0.05), RateCap::kUnknown);
  EXPECT_EQ(verdict(0.88, 0.05), RateCap::kUnknown);
  EXPECT_EQ(verdict(0.3, 0.4), RateCap::kUnknown);
  EXPECT_EQ(verdict(2), RateCap::kUnknown);
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  for (const IssueRates& rates :
       {IssueRates{}, {512, 0, 0, 0}, {0, 256, 256, 128}, {kNan, 1, 1, 1}, {512, 256, 256, 128, kNan}}) {
    EXPECT_EQ(judge_rate_cap(rates), RateCap::kUnknown);
    EXPECT_THAT(slowed_by_cap(rates), IsEmpty());
  }
  EXPECT_THAT(explain_rate_cap({512, 256, 256, 128, 0.4}), HasSubstr("vary too much"));
  EXPECT_THAT(explain_rate_cap({512, 370, 370, 185}), AllOf(HasSubstr("0.72"), HasSubstr("neither")));
  EXPECT_THAT(explain_rate_cap({}), HasSubstr("not measured"));
}

TEST(RateCap, NoiseWithinTheSpreadNeverGivesTheOppositeVerdict) {
  test::expect_property([] {
    const int percent = *rc::gen::inRange(0, 100);
    const double error = 1 + *rc::gen::inRange(-percent, percent + 1) / 100.0;
    RC_ASSERT(verdict(0.5 * error, percent / 100.0) != RateCap::kFull);
    RC_ASSERT(verdict(error, percent / 100.0) != RateCap::kCapped);
  });
}

TEST(RateCap, SlowsEachTypeByItsOwnMeasuredShare) {
  std::vector<std::string> slowed;
  for (const auto& [engine, type, at_most] : slowed_by_cap({512, 256, 128, 256})) {
    slowed.push_back(std::string(engine) + ' ' + std::string(type) + ' ' +
                     std::to_string(std::lround(at_most)));
  }
  EXPECT_THAT(slowed, ElementsAre("solve fp16 2", "solve fp16x3 2", "solve bf16 4", "attend fp16 2",
                                  "attend bf16 4"));
  EXPECT_THAT(slowed_by_cap({512, 512, 512, 256}), IsEmpty());
}

// A made-up probe of a capped GeForce card.
std::filesystem::path capped_probe_file() {
  return std::filesystem::path(HEADROOM_FIXTURES) / "probe-v1.json";
}

ProbeProduct& product_of(Probe& probe, ProductType type) {
  return probe.gpus.at(0).products.at(static_cast<std::size_t>(type));
}

// The same card without its cap.
Probe unlocked_probe() {
  Probe probe = read_probe(capped_probe_file());
  GpuProbe& gpu = probe.gpus.at(0);
  gpu.issue_rates = {512, 512, 512, 256, 0.001};
  gpu.rate_cap = judge_rate_cap(gpu.issue_rates);
  product_of(probe, ProductType::kTf32).flops = 82.6e12;
  product_of(probe, ProductType::kFp16).flops = 118.4e12;
  product_of(probe, ProductType::kBf16).flops = 157.5e12;
  return probe;
}

TEST(ProbeFile, KeepsTheCardsAttributesWhereItHasThem) {
  Probe probe = read_probe(capped_probe_file());
  EXPECT_EQ(probe.gpus.at(0).fp64_ratio, 0);
  probe.gpus[0].fp64_ratio = 64;
  probe.gpus[0].memory_bus_bits = 384;
  const test::Scratch scratch;
  write_probe(scratch.path("probe.json"), probe);
  const GpuProbe again = read_probe(scratch.path("probe.json")).gpus.at(0);
  EXPECT_EQ(again.fp64_ratio, 64);
  EXPECT_EQ(again.memory_bus_bits, 384);
}

class ProbeComparing : public testing::Test {
 protected:
  [[nodiscard]] ProbeComparison compare() const { return compare_probes(before, after); }

  [[nodiscard]] ProbeGain gain(const std::string& figure) const {
    const std::vector<ProbeGain> gains = compare().gpus.at(0).gains;
    return gains.at(std::ranges::find(gains, figure, &ProbeGain::figure) - gains.begin());
  }

  void SetUp() override {
    product_of(before, ProductType::kFp32).throttling.clear();
    product_of(after, ProductType::kFp32).throttling.clear();
  }

  Probe before = read_probe(capped_probe_file());
  Probe after = unlocked_probe();
};

TEST_F(ProbeComparing, AnUnlockGainsAndChangesNoBit) {
  EXPECT_DOUBLE_EQ(gain("bf16").gain, 1.8);
  EXPECT_FALSE(gain("bf16").within_noise);
  EXPECT_EQ(gain("bf16").identical, true);
  EXPECT_TRUE(gain("int8").within_noise);
  EXPECT_EQ(gain("memory").identical, std::nullopt);
  EXPECT_EQ(compare().gpus.at(0).attention_identical, true);
  EXPECT_THAT(compare().warnings, IsEmpty());
  EXPECT_THAT(format_comparison(compare()),
              AllOf(ContainsRegex("bf16 +87.5 TFLOP/s +158 TFLOP/s +1.80x +identical"),
                    HasSubstr("was capped and is full")));
}

TEST_F(ProbeComparing, APowerLimitIsNamedAndDoesNotChangeTheVerdict) {
  after.gpus[0].power_limit_watts = 225;
  ProbeProduct& product = product_of(after, ProductType::kBf16);
  product.flops = 87.5e12 * 1.25;
  product.sm_clock_mhz = 1300;
  product.throttling = {"power"};
  EXPECT_DOUBLE_EQ(gain("bf16").gain, 1.25);
  EXPECT_EQ(compare().gpus.at(0).rate_cap_after, RateCap::kFull);
  EXPECT_THAT(compare().warnings, ElementsAre("gpu:0: the power limit changed from 450 to 225 W",
                                              HasSubstr("bf16 (2040 to 1300 MHz)"),
                                              HasSubstr("may hide a gain, for bf16 (power)")));
  EXPECT_THAT(compare_probes(after, before).warnings, Contains(HasSubstr("may explain a gain, for bf16")));
}

TEST_F(ProbeComparing, WarnsOfEverySettingThatChanged) {
  after.version = "9.0.0";
  after.cpu.threads = 4;
  after.gpus[0].driver = "590.1";
  after.gpus[0].max_sm_clock_mhz = 2200;
  after.gpus[0].memory_clock_mhz = 9751;
  EXPECT_THAT(compare().warnings,
              ElementsAre(HasSubstr("to 9.0.0"), HasSubstr("threads changed from 16 to 4"),
                          HasSubstr("driver changed from 580.82.07 to 590.1"), HasSubstr("2100 to 2200 MHz"),
                          HasSubstr("10501 to 9751 MHz")));
  after.gpus[0].driver.clear();
  EXPECT_THAT(compare().warnings, Contains(HasSubstr("no NVML")));
}

TEST_F(ProbeComparing, AGainInsideTheSpreadIsCalledNoise) {
  product_of(after, ProductType::kFp16).spread = 0.4;
  EXPECT_TRUE(gain("fp16").within_noise);
  EXPECT_THAT(compare().warnings, ElementsAre(HasSubstr("vary by over 10% for fp16")));
}

TEST_F(ProbeComparing, ChangedBitsAreReportedOnlyForTheSameProduct) {
  product_of(after, ProductType::kTf32).digest = "1";
  product_of(after, ProductType::kFp64).digest = "2";
  product_of(after, ProductType::kFp64).order = 1024;
  product_of(after, ProductType::kInt8).flops = 0;
  after.gpus[0].attention_digest = "3";
  EXPECT_EQ(gain("tf32").identical, false);
  EXPECT_EQ(gain("fp64").identical, std::nullopt);
  EXPECT_THAT(compare().warnings,
              ElementsAre(HasSubstr("bits differ for tf32"), HasSubstr("only one run measured int8"),
                          HasSubstr("order differs for fp64"), HasSubstr("attention")));
  EXPECT_THAT(format_comparison(compare()), ContainsRegex("attention +DIFFERENT"));
  before.gpus[0].attention_digest = after.gpus[0].attention_digest = "";
  EXPECT_EQ(compare().gpus.at(0).attention_identical, std::nullopt);
}

TEST_F(ProbeComparing, CardsAreMatchedByAddressWhenTheirOrderChanges) {
  GpuProbe twin = after.gpus[0];
  twin.pci_address = "0000:02:00.0";
  twin.memory_bandwidth /= 2;
  before.gpus.push_back(twin);
  after.gpus.insert(after.gpus.begin(), twin);
  EXPECT_EQ(gain("memory").gain, 1);
  EXPECT_EQ(compare().gpus.at(1).rate_cap_before, RateCap::kCapped);
  after.gpus[0].name = "Another";
  EXPECT_THAT(compare().warnings,
              ElementsAre(HasSubstr("(Another) is only in the later"), HasSubstr("only in the earlier")));
  after.gpus.clear();
  EXPECT_THAT(compare().gpus, IsEmpty());
  EXPECT_EQ(compare().cpu.size(), 3);
}

TEST_F(ProbeComparing, TheTextGivesTheVerdictItsEvidenceAndItsCost) {
  EXPECT_THAT(format_probe(before),
              AllOf(ContainsRegex("rate cap +capped"), HasSubstr("0.50 of FP16 into FP16 (256 and 512"),
                    HasSubstr("attend by at most 2.0x in fp16, 2.0x in bf16"), HasSubstr("power limit 450 W"),
                    ContainsRegex("bf16 +8192 +87.5 TFLOP/s +0.4% +99.4 op/byte +2040 MHz"),
                    HasSubstr("no fp8: needs compute capability 8.9")));
  EXPECT_THAT(format_probe(after), ContainsRegex("slows +nothing"));
  EXPECT_THAT(format_probe(before), ContainsRegex("remedy +headroom.accelerate"));
}

}  // namespace
}  // namespace headroom::ceilings
