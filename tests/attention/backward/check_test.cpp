// The reference is held to finite differences of the forward pass, and the check must fail planted errors.
#include "attention/backward/check.hpp"

#include <cmath>

#include "attention/backward/reference.hpp"
#include "attention/backward/training_scene.hpp"
#include "attention/forward/trial.hpp"
#include "support/errors.hpp"

namespace headroom::attention {
namespace {

/// The sum of the outputs and of `lse`, each times its gradient.
double loss_of(const BackwardJob& job) {
  double loss = 0;
  for (std::int64_t row = 0; row < token_count(job.q) * job.q.heads; ++row) {
    const std::int64_t head = row % job.q.heads;
    const EntryToken at = token_at(job.q, row / job.q.heads);
    const ExactRow exact = exact_row(job, row / job.q.heads, head);
    for (std::int64_t d = 0; d < job.v.dim; ++d)
      loss += exact.out[d] * load_element(job.type, row_of(job.type, job.d_out, at, head), d);
    loss += exact.lse * job.d_lse[row_index(job, at, head)];
  }
  return loss;
}

TEST(GradientReference, AgreesWithFiniteDifferences) {
  TrainingScene scene({.queries = {4},
                       .keys = {9},
                       .key_heads = 1,
                       .dim = 3,
                       .type = ElementType::kFloat32,
                       .mask = {Pattern::kNoise, ElementType::kFloat32, "qk"},
                       .slopes = Slopes::kOfHeads,
                       .has_sinks = true},
                      {.through_lse = true});
  const AttendOptions options{.causal = true, .softcap = 2, .device = Device::cpu(), .dropout = 0.2};
  scene.run(options);
  const BackwardJob job = scene.job(options);
  const auto slope_at = [&](const void* entry) {
    float& value = *static_cast<float*>(writable(entry));
    const float middle = value;
    const auto loss_at = [&](float step) {
      value = middle + step;
      return std::pair{double{value}, loss_of(job)};
    };
    const auto [right, above] = loss_at(1e-3F);
    const auto [left, below] = loss_at(-1e-3F);
    value = middle;
    return (above - below) / (right - left);
  };
  GradientReference reference(job, false);
  const auto expect_slope = [&](const GradientSum& sum, const void* entry) {
    EXPECT_NEAR(sum.exact, slope_at(entry), 1e-5);
    return std::abs(sum.exact);
  };
  EXPECT_GT(expect_slope(reference.query_row(2, 1)[0], row_of(job.type, job.q, 2, 1)), 1e-3);
  EXPECT_GT(expect_slope(reference.sink_entry(0), job.sinks), 1e-3);
  double sizes[3] = {};
  // The mask hides key 3, which holds NaN.
  for (const int key : {0, 1, 2, 4, 5, 6, 7, 8}) {
    const auto [dk, dv] = reference.key_rows(key, 0);
    sizes[0] += expect_slope(dk[0], row_of(job.type, job.k, key, 0));
    sizes[1] += expect_slope(dv[0], row_of(job.type, job.v, key, 0));
    const float* bias = static_cast<const float*>(job.mask.data) + 2 * job.mask.query_stride + key;
    if (*bias > -100) sizes[2] += expect_slope(reference.bias_entry(0, 0, 2, key), bias);
  }
  for (const double size : sizes) EXPECT_GT(size, 1e-2);
}

TEST(GradientCheck, FailsAnErrorPlantedInAnyGradient) {
  for (const ElementType type : kElementTypes) {
    TrainingScene scene({.queries = {40},
                         .keys = {120},
                         .type = type,
                         .mask = {Pattern::kNoise, type, "hk"},
                         .has_sinks = true});
    const AttendOptions options{.device = Device::cpu()};
    scene.scene.run(options);
    const BackwardJob job = scene.job(options);
    const auto spoil = [](ElementType stored, void* data, std::int64_t count, double error) {
      for (std::int64_t i = 0; i < count; ++i)
        store_element(stored, data, i, static_cast<float>(load_element(stored, data, i) * (1 + error)));
    };
    const double error = std::max(24 * element_traits(type).epsilon, 1e-3);
    for (int gradient = 0; gradient < 5; ++gradient) {
      scene.run_backward(options);
      ASSERT_TRUE(scene.is_right(options));
      if (gradient < 3)
        spoil(type, row_of(type, std::array{job.dq, job.dk, job.dv}.at(gradient), 20, 1), job.q.dim, error);
      if (gradient == 3) spoil(type, job.d_bias.data, 120, error);
      if (gradient == 4) spoil(ElementType::kFloat32, job.d_sinks, 1, error);
      EXPECT_FALSE(check_every_row(job, 2).passed) << element_name(type) << ' ' << gradient;
    }
  }
}

TEST(GradientCheck, OfALargeJobFailsTheGradientsOfAnotherMaskOrSeed) {
  TrainingScene scene({.queries = {1500}, .heads = 1, .dim = 32});
  const AttendOptions options{.window = {.left = 300}, .device = Device::cpu(), .dropout = 0.1};
  scene.run(options);
  EXPECT_TRUE(passes(check_sample(scene.job(options), 2)));
  AttendOptions narrower = options;
  narrower.window.left = 299;
  AttendOptions reseeded = options;
  reseeded.dropout_seed = 1;
  for (const AttendOptions& other : {narrower, reseeded}) {
    scene.run_backward(other);
    EXPECT_FALSE(check_sample(scene.job(options), 2).passed);
  }
}

TEST(BackwardJob, NamesWhatIsWrong) {
  TrainingScene scene({.queries = {5, 5}, .keys = {7, 7}, .mask = {Pattern::kNoise, ElementType::kFloat32}});
  const auto expect_refusal = [&](const char* cause, auto change) {
    AttendBatch batch = scene.scene.batch();
    BackwardTensors tensors = scene.tensors();
    change(batch, tensors);
    EXPECT_ERROR(attend_backward(batch, tensors.upstream, tensors.gradients), InputError, cause);
  };
  float sink = 0;
  expect_refusal("needs the lse", [](auto&, auto& tensors) { tensors.upstream.lse = nullptr; });
  expect_refusal("d_out is [2, 4, 2, 16]", [](auto&, auto& tensors) { tensors.upstream.d_out.tokens = 4; });
  expect_refusal("dk has no data", [](auto&, auto& tensors) { tensors.gradients.dk.data = nullptr; });
  expect_refusal("dv is written to", [](auto&, auto& tensors) { tensors.gradients.dv.head_stride = 0; });
  expect_refusal("d_bias is written to",
                 [](auto&, auto& tensors) { tensors.gradients.d_bias.query_stride = 1; });
  expect_refusal("has no bias", [](auto& batch, auto&) { batch.mask = {}; });
  expect_refusal("has no sinks", [&](auto&, auto& tensors) { tensors.gradients.d_sinks = &sink; });
  EXPECT_ERROR(scene.run_backward({.dropout = 1.5}), InputError, "from 0 to 1, not 1.5");
  EXPECT_ERROR(TrainingScene({.queries = {5}, .key_layout = Layout::kPaged}).run({}), InputError,
               "no block table");
}

TEST(Dropout, KeepsItsShareWithNoPatternAlongAnyAxis) {
  constexpr int kSide = 512;
  const auto dropped = [](std::uint64_t seed, int head, int query, int key) {
    const Dropout dropout{.threshold = 1U << 30U, .seed = seed};
    return (dropout.keeps(dropout.row_seed(head, query, 0), key) ? 0 : 1) - 0.25;
  };
  // Each sum below has a standard deviation of at most this.
  const double deviation = kSide * std::sqrt(0.25 * 0.75);
  std::array<double, 7> sums{};
  for (int i = 0; i < kSide * kSide; ++i) {
    const int query = i / kSide;
    const int key = i % kSide;
    const std::array others{1.0,
                            dropped(1, 0, query, key),
                            dropped(0, 1, query, key),
                            dropped(0, 0, query + 1, key),
                            dropped(0, 0, query, key + 1),
                            dropped(0, 0, query, key + 64),
                            dropped(0, 0, query + 1, key + 1)};
    for (std::size_t j = 0; j < sums.size(); ++j) sums.at(j) += dropped(0, 0, query, key) * others.at(j);
  }
  EXPECT_LT(std::abs(sums[0]), 4 * deviation);
  for (std::size_t j = 1; j < sums.size(); ++j)
    EXPECT_LT(std::abs(sums.at(j)), 4 * deviation * std::sqrt(0.25 * 0.75)) << j;
}

}  // namespace
}  // namespace headroom::attention
