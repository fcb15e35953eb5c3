#include "headroom/full_rate.hpp"

#include "base/element.hpp"
#include "base/random.hpp"
#include "full_rate/plan.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom::test {
namespace {

TEST(FullRate, APlanCoversItsLayerInShortStretches) {
  for (int seed = 0; seed < 2000; ++seed) {
    const auto size = [&](int which) {
      return static_cast<std::int64_t>(std::exp(14 * std::abs(random_uniform(seed, which))));
    };
    const full_rate::Plan plan(size(0), size(1), size(2));
    ASSERT_LE(plan.stretch, full_rate::kLongestStretch);
    ASSERT_GE(plan.depth(), size(1));
    ASSERT_LT(plan.depth() - plan.stretch, size(1));
    ASSERT_LE(plan.band_rows, size(0));
    ASSERT_GE(plan.end - plan.sums, 2 * plan.stretches * plan.band_rows * size(2));
    ASSERT_EQ((plan.weight | plan.weight_scales | plan.x | plan.x_scales | plan.sums) % 256, 0);
  }
}

TEST(FullRate, EveryScaledNormIsInTheUpperHalfOfItsRange) {
  for (int step = -1150; step < 1270; ++step) {
    const auto norm = static_cast<float>(std::exp2(step / 10.0));
    const int rescue = full_rate::rescuing_exponent(norm * norm);
    const float rescued = std::ldexp(norm, rescue);
    const float scaled = std::ldexp(norm, full_rate::scaling_exponent(rescued * rescued, rescue));
    ASSERT_LE(scaled, full_rate::kLargestNorm) << norm;
    ASSERT_GT(scaled, full_rate::kLargestNorm / 2) << norm;
  }
}

TEST(FullRate, RefusesWhatItCannotTake) {
  EXPECT_ERROR(full_rate_linear({.type = ElementType::kFloat32}), InputError, "not FP32");
  EXPECT_ERROR(full_rate_linear({.device = Device::cpu()}), InputError, "on a GPU");
  EXPECT_ERROR(full_rate_linear({.rows = -1}), InputError, "from 0 to");
  EXPECT_ERROR(full_rate_linear({.rows = 1, .inputs = 1, .outputs = 1}), InputError, "null");
  EXPECT_EQ(full_rate_workspace_bytes(0, 5, 5), 0);
}

TEST(FullRateOnGpu, MatchesFp64OnRaggedShapes) {
  HEADROOM_NEEDS_GPU();
  const GpuQueue queue = gpu_queue(0);
  for (const ElementType type : {ElementType::kBFloat16, ElementType::kFloat16}) {
    for (const std::int64_t inputs : {0, 5, 64, 2051, 6200}) {
      constexpr std::int64_t kRows = 35;
      const std::int64_t outputs = inputs == 64 ? 264 : 19;
      const auto random = [&](std::int64_t count, int seed) {
        std::vector<std::uint16_t> values(count);
        for (std::int64_t i = 0; i < count; ++i)
          store_element(type, values.data(), i, static_cast<float>(random_normal(seed, i)));
        return values;
      };
      const std::array host{random(kRows * inputs, 1), random(outputs * inputs, 2), random(outputs, 3)};
      const DeviceBuffer<std::uint16_t> x(queue, host[0]);
      const DeviceBuffer<std::uint16_t> weight(queue, host[1]);
      const DeviceBuffer<std::uint16_t> bias(queue, host[2]);
      const DeviceBuffer<std::uint16_t> out(queue, kRows * outputs);
      out.fill_bytes(0xFF);
      full_rate_linear({type, kRows, inputs, outputs, x.data(), weight.data(), bias.data(), out.data()});
      const std::vector<std::uint16_t> found = out.download();
      for (std::int64_t at = 0; at < kRows * outputs; ++at) {
        double exact = load_element(type, host[2].data(), at % outputs);
        for (std::int64_t i = 0; i < inputs; ++i) {
          exact += static_cast<double>(load_element(type, host[0].data(), at / outputs * inputs + i)) *
                   load_element(type, host[1].data(), at % outputs * inputs + i);
        }
        ASSERT_NEAR(load_element(type, found.data(), at), exact,
                    0.004 * std::abs(exact) + 0.015 * std::sqrt(inputs))
            << inputs;
      }
    }
  }
}

}  // namespace
}  // namespace headroom::test
