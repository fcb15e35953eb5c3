// Every back end against the reference, on every row.
#include <cmath>
#include <vector>

#include "attention/forward/backends.hpp"

namespace headroom::attention {
namespace {

class Attend : public OnEveryBackend {};

TEST_P(Attend, MatchesTheReferenceAroundEveryTileEdge) {
  const std::vector<int> lengths{1, 15, 17, 63, 64, 65, 127, 128, 129, 193, 260};
  for (const ElementType type : types()) {
    for (const int dim : {64, 128, 256}) {
      EXPECT_TRUE(is_right({.seqlens_q = lengths, .heads = 1, .dim = dim, .type = type}));
    }
  }
}

TEST_P(Attend, AlignsUnequalLengthsAtTheBottomRight) {
  EXPECT_TRUE(
      is_right({.seqlens_q = {1, 70, 300, 130, 5, 200}, .seqlens_k = {500, 200, 70, 129, 1, 3}, .heads = 2}));
}

TEST_P(Attend, TakesEmptySequencesAmongFullOnes) {
  EXPECT_TRUE(
      is_right({.seqlens_q = {0, 40, 0, 0, 140, 9, 0}, .seqlens_k = {0, 40, 30, 0, 0, 9, 0}, .heads = 2}));
}

TEST_P(Attend, TakesBatchesWithoutQueriesKeysOrSequences) {
  EXPECT_TRUE(is_right({.seqlens_q = {0}, .seqlens_k = {50}}));
  EXPECT_TRUE(is_right({.seqlens_q = {50}, .seqlens_k = {0}}));
  EXPECT_TRUE(is_right(BatchShape{}));
}

TEST_P(Attend, SharesKeyHeads) {
  EXPECT_TRUE(is_right({.seqlens_q = {33, 70}, .heads = 21, .key_heads = 7, .dim = 64}));
  for (const int group : {2, 3, 4, 8, 32}) {
    EXPECT_TRUE(is_right({.seqlens_q = {5, 41}, .heads = 2 * group, .key_heads = 2}));
  }
}

TEST_P(Attend, TakesHeadSizesBetweenTheUsualOnes) {
  for (const int dim : {8, 40, 72, 96, 120, 136, 192, 248}) {
    EXPECT_TRUE(is_right({.seqlens_q = {70, 131}, .heads = 2, .dim = dim}));
  }
}

TEST_P(Attend, TakesEightyThousandSequences) {
  EXPECT_TRUE(is_right({.seqlens_q = random_lengths(80'000, 0, 3), .heads = 1, .dim = 8}));
}

TEST_P(Attend, StaysAccurateOverManyKeys) {
  for (const ElementType type : types()) {
    EXPECT_TRUE(is_right({.seqlens_q = {5}, .seqlens_k = {40'000}, .heads = 1, .type = type}));
  }
}

// The walk meets that key after it has settled on a row max. The larger factor overflows an exponential in
// FP32.
TEST_P(Attend, FollowsAKeyThatOutweighsAllOthers) {
  for (const ElementType type : types()) {
    for (const auto& [queries, dim] : {std::pair{20, 64}, {20, 96}, {20, 128}, {130, 128}, {20, 256}}) {
      for (const float factor : {12.0F, 150.0F}) {
        const RandomBatch input(
            {.seqlens_q = {queries}, .seqlens_k = {400}, .heads = 1, .dim = dim, .type = type});
        const AttendBatch batch = input.batch();
        void* const keys = const_cast<void*>(batch.k.data);
        for (int i = 200 * dim; i < 201 * dim; ++i)
          store_element(type, keys, i, factor * load_element(type, keys, i));
        EXPECT_TRUE(is_right(batch)) << "factor " << factor;
      }
    }
  }
}

TEST_P(Attend, FollowsTheScale) {
  for (const ElementType type : types()) {
    const RandomBatch input({.seqlens_q = {150}, .heads = 2, .dim = 64, .type = type});
    for (const double scale : {1e-6, 1.0, 300.0}) {
      EXPECT_TRUE(is_right(input.batch(), {.causal = true, .scale = scale}));
    }
  }
}

TEST_P(Attend, ZeroesTokensAfterTheLastOffsetWithoutReadingThem) {
  constexpr int kUsed = 90;
  const RandomBatch input({.seqlens_q = {20, kUsed - 20}, .heads = 2, .spare_tokens = 300});
  const AttendBatch batch = input.batch();
  for (const Heads& view : {batch.q, batch.k, batch.v}) {
    poison({static_cast<std::byte*>(writable(row_of(batch.type, view, kUsed, 0))),
            static_cast<std::size_t>(byte_offset(batch.type, view, 300, 0))});
  }
  const OutputBuffer answer = answer_to(batch);
  EXPECT_TRUE(is_answer(batch, answer.output()));
  EXPECT_EQ(answer.out().back(), std::byte{0});
  EXPECT_EQ(answer.lse().back(), -HUGE_VALF);
}

TEST_P(Attend, KeepsANanInsideItsSequence) {
  for (const auto tensor : {&AttendBatch::k, &AttendBatch::v}) {
    const RandomBatch input({.seqlens_q = {30, 30, 30}, .heads = 1, .dim = 64});
    const AttendBatch batch = input.batch();
    for (const int token : {30, 59}) {
      store_element(batch.type, writable(row_of(batch.type, batch.*tensor, token, 0)), 3, NAN);
    }
    const OutputBuffer answer = answer_to(batch);
    for (int token = 0; token < 90; ++token) {
      const float element = load_element(batch.type, row_of(batch.type, answer.output().out, token, 0), 3);
      ASSERT_EQ(std::isnan(element), token / 30 == 1)
          << "token " << token << ", with NaN in " << (tensor == &AttendBatch::k ? 'k' : 'v');
    }
  }
}

TEST_P(Attend, RepeatsBitForBit) {
  const RandomBatch input({.seqlens_q = random_lengths(12, 1, 400), .heads = 3});
  const OutputBuffer first = answer_to(input.batch(), {.causal = true, .threads = 1});
  const OutputBuffer second = answer_to(input.batch(), {.causal = true, .threads = 3});
  EXPECT_TRUE(std::ranges::equal(first.out(), second.out()));
  EXPECT_TRUE(std::ranges::equal(first.lse(), second.lse()));
}

TEST_P(Attend, TakesStridedHostViewsAndLeavesTheGapsAlone) {
  const RandomBatch fused({.seqlens_q = {70, 140}, .heads = 8, .dim = 64});
  AttendBatch batch = fused.batch();
  const Heads all = batch.q;
  const auto part = [&](int first_head, int heads) {
    return Heads{row_of(batch.type, all, 0, first_head), all.tokens, heads, all.dim, all.token_stride};
  };
  batch.q = part(0, 4);
  batch.k = part(4, 2);
  batch.v = part(6, 2);
  const OutputBuffer room(fused.batch());
  poison(room.out());
  const AttendOutput output{
      .out = {room.out().data(), all.tokens, 4, all.dim, all.dim, 2 * all.tokens * all.dim}};
  const AttendResult result = attend(batch, output, on_backend({.check = true}));
  EXPECT_EQ(result.device, device());
  EXPECT_TRUE(passes(result.check.value_or(AttendCheck{})));
  EXPECT_TRUE(is_answer(batch, output));
  EXPECT_EQ(room.out()[byte_offset(batch.type, output.out, all.tokens, 0)], std::byte{kPoison});
}

HEADROOM_ON_EVERY_BACKEND(Attend);

}  // namespace
}  // namespace headroom::attention
