#include "ceilings/measure.hpp"

#include <gmock/gmock.h>

#include <cstring>
#include <map>

#include "base/element.hpp"
#include "ceilings/gpu_products.hpp"
#include "ceilings/kernels.hpp"
#include "ceilings/rate_cap.hpp"
#include "ceilings/seeded.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom::ceilings {
namespace {

using testing::ElementsAre;

template <class T>
double loaded(Format format, T element) {
  return load(format, std::as_bytes(std::span(&element, 1)), 0);
}

TEST(ProbeParts, ShortFloatsAreReadExactly) {
  for (std::uint16_t bits = 0; bits < 0xfc00U; ++bits) {
    if (const float value = from_float16(bits); std::isfinite(value)) {
      ASSERT_EQ(loaded(Format::kFp16, bits), value);
    }
    if (const float value = from_bfloat16(bits); std::isfinite(value)) {
      ASSERT_EQ(loaded(Format::kBf16, bits), value);
    }
  }
  const std::map<std::uint8_t, double> e4m3{
      {0x01, 0x1p-9}, {0x08, 0x1p-6}, {0x38, 1}, {0x7e, 448}, {0xc4, -3}};
  for (const auto& [bits, value] : e4m3) EXPECT_EQ(loaded(Format::kE4m3, bits), value);
}

// Sums in FP32 on the host, and rounds the answer as a GPU would.
struct HalfProduct {
  static constexpr int kOrder = 256;

  explicit HalfProduct(ElementType type) {
    for (std::size_t i = 0; i < a.size(); ++i) {
      store_element(type, a.data(), i, static_cast<float>(random_operand(1, i)));
      store_element(type, b.data(), i, static_cast<float>(random_operand(2, i)));
    }
    for (std::size_t i = 0; i < c.size(); ++i) {
      float sum = 0;
      for (int k = 0; k < kOrder; ++k) {
        sum += load_element(type, a.data(), i / kOrder * kOrder + k) *
               load_element(type, b.data(), i % kOrder * kOrder + k);
      }
      store_element(type, c.data(), i, sum);
    }
  }

  std::vector<std::uint16_t> a = std::vector<std::uint16_t>(std::size_t{kOrder} * kOrder);
  std::vector<std::uint16_t> b = a;
  std::vector<std::uint16_t> c = a;
};

TEST(ProbeParts, TheCheckPassesRoundingAndFailsPlantedErrors) {
  for (const auto& [element, type] : {std::pair(ElementType::kFloat16, ProductType::kFp16),
                                      std::pair(ElementType::kBFloat16, ProductType::kBf16)}) {
    HalfProduct product(element);
    const Matrices matrices{type, HalfProduct::kOrder, product.a.data(), product.b.data(), product.c.data()};
    EXPECT_TRUE(check_product(matrices, std::memcpy));
    EXPECT_FALSE(check_product({type, matrices.order, matrices.b, matrices.a, matrices.c}, std::memcpy));
    const std::int64_t last = std::ssize(product.c) - 1;
    for (const float wrong : {load_element(element, product.c.data(), last) + 2, NAN, INFINITY}) {
      store_element(element, product.c.data(), last, wrong);
      EXPECT_FALSE(check_product(matrices, std::memcpy)) << wrong;
    }
  }
}

TEST(ProbeParts, ADigestSeesEveryBitAndTheOrderOfWords) {
  std::vector<std::byte> bytes(21, std::byte{7});
  const std::uint64_t digest = digest_of(bytes);
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::vector<std::byte> changed = bytes;
    changed[bit / 8] ^= std::byte{1} << (bit % 8);
    ASSERT_NE(digest_of(changed), digest);
  }
  const std::array<std::uint64_t, 4> words{1, 2, 2, 1};
  EXPECT_NE(digest_of(std::as_bytes(std::span(words).first(2))),
            digest_of(std::as_bytes(std::span(words).last(2))));
}

TEST(ProbeParts, OneOutlierMovesNeitherMedianNorSpread) {
  EXPECT_EQ(summarize({10, 500, 9, 11, 8}).median, 10);
  EXPECT_DOUBLE_EQ(summarize({10, 500, 9, 11, 8}).spread, 0.2);
  EXPECT_EQ(summarize({1, 2, 4, 8}).median, 3);
}

TEST(ProbeParts, ProductsShrinkOnASmallOrSlowCard) {
  constexpr std::size_t kAmple = 20'000'000'000;
  EXPECT_EQ(product_order({.sm_count = 132, .fp64_ratio = 2}, ProductType::kFp64, kAmple), 8192);
  EXPECT_EQ(product_order({.sm_count = 82, .fp64_ratio = 64}, ProductType::kFp64, kAmple), 2048);
  EXPECT_EQ(product_order({.compute_capability = 86, .sm_count = 82}, ProductType::kBf16, kAmple), 8192);
  EXPECT_EQ(product_order({.compute_capability = 86, .sm_count = 20}, ProductType::kBf16, kAmple), 4096);
  EXPECT_EQ(product_order({.compute_capability = 90, .sm_count = 132}, ProductType::kFp32, 600'000'000),
            4096);
}

TEST(ProbeParts, GivesNoRateToATypeThatTheEnvironmentReplaces) {
  const Sensors sensors("", [](const char* /*name*/) { return nullptr; });
  for (const auto& [value, replaced] : {std::pair{"0", ProductType::kTf32}, {"1", ProductType::kFp32}}) {
    setenv("NVIDIA_TF32_OVERRIDE", value, 1);
    for (const ProductType type : kProductTypes) EXPECT_EQ(overriding_of(type).empty(), type != replaced);
    const ProbeProduct product = measure_product({}, replaced, 512, sensors);
    EXPECT_EQ(product.flops, 0);
    EXPECT_THAT(product.reason, testing::HasSubstr("NVIDIA_TF32_OVERRIDE"));
  }
  unsetenv("NVIDIA_TF32_OVERRIDE");
  for (const ProductType type : kProductTypes) EXPECT_EQ(overriding_of(type), "");
}

// An old NVML with one card, which cannot tell its power limit.
void* find_in_made_up_nvml(const char* name) {
  static int card = 0;
  const auto entry = [](auto function) { return reinterpret_cast<void*>(+function); };
  const std::map<std::string, void*> functions{
      {"nvmlInit_v2", entry([] { return 0; })},
      {"nvmlDeviceGetHandleByPciBusId_v2", entry([](const char* address, void** device) {
         *device = &card;
         return std::string(address) == "0000:3b:00.0" ? 0 : 6;
       })},
      {"nvmlDeviceGetEnforcedPowerLimit", entry([](void* /*device*/, unsigned* /*limit*/) { return 3; })},
      {"nvmlDeviceGetClockInfo", entry([](void* /*device*/, int clock, unsigned* mhz) {
         *mhz = clock == 1 ? 1410 : 9501;
         return 0;
       })},
      {"nvmlDeviceGetCurrentClocksThrottleReasons", entry([](void* /*device*/, unsigned long long* reasons) {
         *reasons = 0x1U | 0x4U | 0x20U;
         return 0;
       })}};
  return functions.contains(name) ? functions.at(name) : nullptr;
}

TEST(ProbeParts, SensorsReadWhatNvmlHasAndLeaveTheRest) {
  GpuProbe gpu;
  ProbeProduct product;
  Sensors("0000:3b:00.0", [](const char* /*name*/) { return nullptr; }).read_load(product);
  Sensors("0000:01:00.0", find_in_made_up_nvml).read_load(product);
  EXPECT_EQ(product.sm_clock_mhz, 0);
  const Sensors sensors("0000:3b:00.0", find_in_made_up_nvml);
  sensors.read_settings(gpu);
  sensors.read_load(product);
  EXPECT_EQ(gpu.memory_clock_mhz, 9501);
  EXPECT_EQ(gpu.power_limit_watts, 0);
  EXPECT_EQ(product.sm_clock_mhz, 1410);
  EXPECT_THAT(product.throttling, ElementsAre("power", "heat"));
}

TEST(ProbeParts, CanBeCancelledAndRefusesBadThreads) {
  EXPECT_THROW(probe({.device = Device::cpu(), .progress = [](double /*share*/) { return false; }}),
               Cancelled);
  EXPECT_ERROR(probe({.device = Device::cpu(), .threads = -1}), InputError, "threads");
}

TEST(ProbeOnGpu, IssueRatesArePossible) {
  HEADROOM_NEEDS_GPU();
  EXPECT_THAT(pci_address(0), testing::MatchesRegex("[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]"));
  const IssueRates rates = measure_issue_rates(0);
  for (const double rate :
       {rates.fp16_into_fp16, rates.fp16_into_fp32, rates.bf16_into_fp32, rates.tf32_into_fp32}) {
    EXPECT_GT(rate, 0);
    EXPECT_LE(rate, 4096) << "no SM does more, so the loop lost instructions";
  }
}

TEST(ProbeOnGpu, AnH100IsNotCapped) {
  HEADROOM_NEEDS_GPU();
  if (gpu_info(0).compute_capability != 90) GTEST_SKIP() << "not a Hopper card";
  const IssueRates rates = measure_issue_rates(0);
  EXPECT_EQ(judge_rate_cap(rates), RateCap::kFull) << explain_rate_cap(rates);
}

TEST(ProbeOnGpu, TheDriverDescribesTheCard) {
  HEADROOM_NEEDS_GPU();
  const GpuInfo& gpu = gpu_info(0);
  EXPECT_GE(gpu.fp64_ratio, 2);
  EXPECT_GE(gpu.memory_bus_bits, 64);
  EXPECT_GT(gpu.memory_clock_hz, 5e8);
  if (!gpu.name.starts_with("NVIDIA H100") && !gpu.name.starts_with("NVIDIA H200")) return;
  EXPECT_TRUE(gpu.has_fast_fp64()) << gpu.fp64_ratio;
  EXPECT_GT(gpu.memory_bus_bits, 512);
}

TEST(ProbeOnGpu, OperandsAndDigestAreTheHosts) {
  HEADROOM_NEEDS_GPU();
  const GpuQueue queue = gpu_queue(0);
  const DeviceBuffer<std::uint64_t> words(queue, 300'001);
  const DeviceBuffer<std::uint64_t> digest(queue, 1);
  digest.fill_bytes(0);
  from_module<Meters>().fill_random(queue, Format::kFp64, words.data(), words.size(), 5);
  from_module<Meters>().add_to_digest(queue, {words.data(), words.size()}, digest.data());
  std::vector<double> expected(words.size());
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = random_operand(5, i);
  EXPECT_EQ(digest.download().front(), digest_of(std::as_bytes(std::span(expected))));
}

TEST(ProbeOnGpu, EveryTypePassesItsCheck) {
  HEADROOM_NEEDS_GPU();
  const Sensors sensors(pci_address(0));
  for (const ProductType type : kProductTypes) {
    const ProbeProduct product = measure_product(gpu_queue(0), type, 512, sensors);
    EXPECT_TRUE(product.passed) << to_string(type);
    const bool lacks_it = type == ProductType::kFp8 && gpu_info(0).compute_capability < 89;
    EXPECT_EQ(product.flops == 0, lacks_it) << to_string(type) << ": " << product.reason;
  }
}

}  // namespace
}  // namespace headroom::ceilings
