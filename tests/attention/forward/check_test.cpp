// The reference on values worked by hand, and the check on planted errors.
#include <gmock/gmock.h>

#include <array>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <vector>

#include "attention/common/reference.hpp"
#include "attention/forward/trial.hpp"

namespace headroom::attention {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

TEST(AttendReference, FollowsTheFormula) {
  // Three queries on two keys, with scores 0 and ln 3: the weights are 1/4 and 3/4.
  const std::array<float, 3> q{2, 2, 2};
  const std::array<float, 2> k{0, std::log(3.0F)};
  const std::array<float, 2> v{4, 8};
  const std::array<std::int32_t, 2> cu_seqlens_q{0, 3};
  const std::array<std::int32_t, 2> cu_seqlens_k{0, 2};
  const AttendBatch batch{.type = ElementType::kFloat32,
                          .q = {q.data(), 3, 1, 1},
                          .k = {k.data(), 2, 1, 1},
                          .v = {v.data(), 2, 1, 1},
                          .cu_seqlens_q = cu_seqlens_q,
                          .cu_seqlens_k = cu_seqlens_k};
  const OutputBuffer unused(batch);
  const Job job = make_job(batch, unused.output(), {.causal = true, .scale = 0.5});
  EXPECT_THAT(exact_row(job, 0, 0).out, ElementsAre(0));
  EXPECT_EQ(exact_row(job, 0, 0).lse, -HUGE_VAL);
  EXPECT_THAT(exact_row(job, 1, 0).out, ElementsAre(4));
  EXPECT_THAT(exact_row(job, 2, 0).out, ElementsAre(DoubleNear(7, 1e-7)));
  EXPECT_NEAR(exact_row(job, 2, 0).lse, 2 * std::numbers::ln2, 1e-7);
  EXPECT_EQ(count_operations(batch, true), 4 * 3);
  EXPECT_EQ(count_operations(batch, false), 4 * 6);

  const Job windowed = make_job(batch, unused.output(), {.window = {0, 1}});
  EXPECT_THAT(exact_row(windowed, 0, 0).out, ElementsAre(4));
  EXPECT_EQ(exact_row(windowed, 1, 0).keys, 2);
  EXPECT_THAT(exact_row(windowed, 2, 0).out, ElementsAre(8));

  // tanh(ln 3 / 2) is 1/2, so the capped scores are 0 and 1.
  const Job with_cap = make_job(batch, unused.output(), {.scale = 0.5, .softcap = 2});
  EXPECT_NEAR(exact_row(with_cap, 0, 0).lse, std::log(1 + std::numbers::e), 1e-7);
}

TEST(AttendReference, AddsBiasesAlibiAndSinks) {
  // One query on three keys, whose products are all 1.
  const std::array<float, 3> ones{1, 1, 1};
  const std::array<float, 3> v{4, NAN, 8};
  std::array<float, 3> bias{std::log(4.0F), -HUGE_VALF, 0};
  AttendBatch batch{.type = ElementType::kFloat32,
                    .q = {ones.data(), 1, 1, 1},
                    .k = {ones.data(), 3, 1, 1},
                    .v = {v.data(), 3, 1, 1},
                    .mask = {bias.data(), ElementType::kFloat32}};
  const OutputBuffer unused(batch);
  const auto row = [&] { return exact_row(make_job(batch, unused.output(), {}), 0, 0); };
  EXPECT_NEAR(row().out[0], (4 * 4 + 8) / 5.0, 1e-6);
  EXPECT_EQ(count_operations(batch, false), 4 * 2);

  // The first key is two places from the query, which takes back its bias.
  const std::array slope{std::numbers::ln2_v<float>};
  batch.alibi_slopes = slope;
  EXPECT_NEAR(row().out[0], (4 + 8) / 2.0, 1e-6);
  batch.sinks = std::span(ones).first(1);
  EXPECT_NEAR(row().out[0], (4 + 8) / 3.0, 1e-6);
  EXPECT_NEAR(row().lse, 1 + std::log(3), 1e-6);

  bias.fill(-HUGE_VALF);
  EXPECT_THAT(row().out, ElementsAre(0));
  EXPECT_EQ(row().lse, 1);
}

TEST(AttendCheckOfABias, IsNoLooserForTheLowestNumber) {
  const RandomBatch input({.seqlens_q = {2}, .seqlens_k = {100}, .heads = 1});
  std::vector<float> bias(200, -FLT_MAX);
  std::fill_n(bias.begin(), 50, 0.0F);
  AttendBatch batch = input.batch();
  batch.cu_seqlens_q = batch.cu_seqlens_k = {};
  batch.mask = {.data = bias.data(), .bias_type = ElementType::kFloat32, .query_stride = 100};
  for (const int token : {0, 1}) {
    const OutputBuffer answer = answer_on(Device::cpu(), batch, {});
    EXPECT_TRUE(passes(check_answer(batch, answer.output(), {})));
    void* row = row_of(batch.type, answer.output().out, token, 0);
    store_element(batch.type, row, 0, load_element(batch.type, row, 0) + 0.02F);
    EXPECT_FALSE(check_answer(batch, answer.output(), {}).passed) << token;
  }
}

class AttendCheckOf : public testing::TestWithParam<ElementType> {
 protected:
  static constexpr int kLongRow = 5;

  [[nodiscard]] bool passed(const AttendOptions& options = {.causal = true}) const {
    return check_answer(batch_, answer_.output(), options).passed;
  }

  void multiply_row(int token, float factor) const {
    void* row = row_of(batch_.type, answer_.output().out, token, 0);
    for (int d = 0; d < batch_.q.dim; ++d) {
      store_element(batch_.type, row, d, factor * load_element(batch_.type, row, d));
    }
  }

  [[nodiscard]] float& lse(int token) const { return answer_.lse()[token]; }

 private:
  RandomBatch input_{{.seqlens_q = {4, 4}, .seqlens_k = {3, 4000}, .heads = 1, .type = GetParam()}};
  AttendBatch batch_ = input_.batch();
  OutputBuffer answer_ = answer_on(Device::cpu(), batch_, {.causal = true});
};

TEST_P(AttendCheckOf, PassesTheRightAnswerToTheRightQuestionOnly) {
  EXPECT_TRUE(passed());
  EXPECT_FALSE(passed({.causal = false}));
  EXPECT_FALSE(passed({.causal = true, .scale = 0.09}));
  EXPECT_FALSE(passed({.causal = true, .window = {.left = 3900}}));
  EXPECT_FALSE(passed({.causal = true, .softcap = 30}));
}

TEST_P(AttendCheckOf, FailsALongRowThatIsALittleOff) {
  multiply_row(kLongRow, GetParam() == ElementType::kFloat32 ? 1.001F : 1.05F);
  EXPECT_FALSE(passed());
}

TEST_P(AttendCheckOf, FailsANanEvenInARowWithoutKeys) {
  multiply_row(0, NAN);
  EXPECT_FALSE(passed());
}

TEST_P(AttendCheckOf, FailsAWrongLse) {
  lse(kLongRow) += 1e-3F;
  EXPECT_FALSE(passed());
}

TEST_P(AttendCheckOf, FailsAFiniteLseInARowWithoutKeys) {
  lse(0) = 0;
  EXPECT_FALSE(passed());
}

INSTANTIATE_TEST_SUITE_P(, AttendCheckOf,
                         testing::Values(ElementType::kBFloat16, ElementType::kFloat16,
                                         ElementType::kFloat32),
                         [](const auto& instance) { return std::string(element_name(instance.param)); });

TEST(AttendSample, HoldsTheEndOfTheLongestSequence) {
  const RandomBatch input({.seqlens_q = {200, 300, 200}, .heads = 4, .dim = 16});
  const OutputBuffer answer = answer_on(Device::cpu(), input.batch(), {});
  const Job job = make_job(input.batch(), answer.output(), {});
  EXPECT_TRUE(passes(check_sample(job, 1)));
  EXPECT_EQ(check_sample(job, 1).rows, 256);
  store_element(job.type, row_of(job.type, job.out, 499, 3), 0, 1);
  EXPECT_FALSE(check_sample(job, 1).passed);
}

TEST(AttendSample, IsNotSpentOnPadding) {
  const RandomBatch input({.seqlens_q = {5000, 5000}, .heads = 1, .dim = 16});
  const std::array<std::int32_t, 2> lengths{9, 30};
  AttendBatch batch = input.batch();
  batch.seqlens_q = batch.seqlens_k = lengths;
  const OutputBuffer answer = answer_on(Device::cpu(), batch, {});
  const Job job = make_job(batch, answer.output(), {});
  EXPECT_TRUE(passes(check_sample(job, 1)));
  store_element(job.type, row_of(job.type, job.out, 4, 0), 0, 9);
  EXPECT_FALSE(check_sample(job, 1).passed);
}

}  // namespace
}  // namespace headroom::attention
