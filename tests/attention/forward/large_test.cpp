// Batches of more tiles than a GPU runs at once. The reference takes a sample, and a GPU's every row is
// compared with the CPU's.
#include <vector>

#include "attention/forward/backends.hpp"

namespace headroom::attention {
namespace {

constexpr ElementType kHalf = ElementType::kFloat16;

class AttendAtScale : public OnEveryBackend {
 protected:
  static void expect_right(const AttendBatch& batch, const AttendOptions& options) {
    SCOPED_TRACE(describe(batch, options));
    const OutputBuffer answer = answer_to(batch, options);
    EXPECT_TRUE(passes(check_sample(make_job(batch, answer.output(), options), check_threads())));
    if (!device().is_gpu()) return;
    EXPECT_TRUE(agree(batch, answer.output(), answer_on(Device::cpu(), batch, options).output()));
    EXPECT_TRUE(std::ranges::equal(answer.out(), answer_to(batch, options).out())) << "a repeat differs";
  }

  static void expect_right(const BatchShape& shape, const AttendOptions& options) {
    expect_right(RandomBatch(shape).batch(), options);
  }
};

TEST_P(AttendAtScale, ShortSequences) {
  expect_right({.seqlens_q = random_lengths(300, 0, 128), .heads = 2}, {.causal = true});
  expect_right(
      {.seqlens_q = random_lengths(400, 1, 40), .heads = 4, .key_heads = 1, .dim = 64, .type = kHalf}, {});
}

TEST_P(AttendAtScale, MixedSequences) {
  expect_right({.seqlens_q = random_lengths(16, 64, 1024), .heads = 4, .key_heads = 2}, {.causal = true});
  expect_right({.seqlens_q = random_lengths(20, 0, 700),
                .seqlens_k = random_lengths(20, 0, 700, 2),
                .heads = 6,
                .key_heads = 2,
                .dim = 72,
                .type = kHalf},
               {.causal = true});
}

TEST_P(AttendAtScale, OneLongSequenceAmongShortOnes) {
  std::vector<int> lengths = random_lengths(40, 1, 100);
  lengths[23] = 2500;
  expect_right({.seqlens_q = lengths, .heads = 8, .key_heads = 1, .dim = 64},
               {.causal = true, .window = {.left = 700}});
}

TEST_P(AttendAtScale, ThirtyTwoHeadsOnOne) {
  expect_right({.seqlens_q = {600, 1, 3, 500},
                .seqlens_k = {600, 900, 2, 640},
                .heads = 32,
                .key_heads = 1,
                .type = kHalf},
               {});
}

TEST_P(AttendAtScale, WideHeads) {
  expect_right({.seqlens_q = random_lengths(12, 1, 600), .heads = 4, .key_heads = 2, .dim = 256},
               {.causal = true, .softcap = 50});
}

TEST_P(AttendAtScale, Padding) {
  const std::vector<int> lengths = random_lengths(24, 0, 512);
  const BatchShape room{.seqlens_q = std::vector(lengths.size(), 512), .heads = 4, .dim = 64};
  expect_right(PaddedBatch(room, lengths, lengths, true).batch(), {.window = {200, 30}, .softcap = 5});
}

HEADROOM_ON_EVERY_BACKEND(AttendAtScale);

TEST(AttendPeers, DisagreeOnAnotherMaskOrARowALittleOff) {
  const RandomBatch input({.seqlens_q = {200}, .heads = 1});
  const AttendBatch batch = input.batch();
  const OutputBuffer answer = answer_on(Device::cpu(), batch, {});
  EXPECT_FALSE(
      agree(batch, answer_on(Device::cpu(), batch, {.window = {198, -1}}).output(), answer.output()));
  const OutputBuffer spoilt = answer_on(Device::cpu(), batch, {});
  store_element(batch.type, spoilt.out().data(), 5, load_element(batch.type, answer.out().data(), 5) + 0.02F);
  EXPECT_FALSE(agree(batch, spoilt.output(), answer.output()));
}

}  // namespace
}  // namespace headroom::attention
