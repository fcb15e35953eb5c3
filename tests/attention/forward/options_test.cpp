// Windows, softcap and padding on every back end, alone and together.
#include <climits>
#include <cmath>
#include <vector>

#include "attention/forward/backends.hpp"
#include "attention/forward/naive.hpp"
#include "base/random.hpp"

namespace headroom::attention {
namespace {

class AttendWith : public OnEveryBackend {};

TEST_P(AttendWith, WindowsAroundEveryTileEdge) {
  const RandomBatch input(
      {.seqlens_q = {9, 300, 70, 140}, .seqlens_k = {9, 300, 280, 40}, .heads = 1, .dim = 64});
  for (const AttendWindow window : std::vector<AttendWindow>{
           {0, 0}, {1, 0}, {63, 0}, {64, 0}, {127, 1}, {128, 64}, {5, -1}, {-1, 5}, {0, 129}, {200, 200}}) {
    EXPECT_TRUE(is_right(input.batch(), {.window = window}));
  }
}

TEST_P(AttendWith, AWindowOfOneKeyThatCopiesTheValues) {
  const RandomBatch input({.seqlens_q = {3, 400, 31}, .heads = 2});
  const OutputBuffer answer = answer_to(input.batch(), {.window = {0, 0}});
  EXPECT_TRUE(std::equal(answer.out().begin(), answer.out().end(),
                         static_cast<const std::byte*>(input.batch().v.data)));
}

TEST_P(AttendWith, AWindowThatTheCausalMaskCuts) {
  const RandomBatch input({.seqlens_q = {200}, .heads = 1});
  const OutputBuffer answer = answer_to(input.batch(), {.causal = true, .window = {30, 50}});
  EXPECT_TRUE(is_answer(input.batch(), answer.output(), {.window = {30, 0}}));
}

TEST_P(AttendWith, TheWidestWindow) {
  const RandomBatch input({.seqlens_q = {150, 20}, .seqlens_k = {20, 150}, .heads = 1});
  EXPECT_TRUE(is_answer(input.batch(), answer_to(input.batch(), {.window = {INT_MAX, INT_MAX}}).output()));
}

TEST_P(AttendWith, SoftcapsFromTightToIdle) {
  for (const ElementType type : types()) {
    const RandomBatch input({.seqlens_q = {7, 140}, .heads = 1, .dim = 64, .type = type});
    for (const double softcap : {1e-6, 0.5, 50.0, 1e6}) {
      EXPECT_TRUE(is_right(input.batch(), {.causal = true, .softcap = softcap}));
    }
    EXPECT_TRUE(is_right(input.batch(), {.scale = 4, .softcap = 30}));
  }
}

TEST_P(AttendWith, ASoftcapThatKeepsANan) {
  const RandomBatch input({.seqlens_q = {30}, .heads = 1});
  const AttendBatch batch = input.batch();
  store_element(batch.type, writable(batch.k.data), 3, NAN);
  EXPECT_TRUE(std::isnan(load_element(batch.type, answer_to(batch, {.softcap = 20}).out().data(), 0)));
}

TEST_P(AttendWith, PaddingThatHoldsNan) {
  const std::vector<int> lengths{200, 0, 1, 64, 129, 17};
  const BatchShape room{.seqlens_q = std::vector(lengths.size(), 200), .heads = 2, .key_heads = 1};
  for (const bool pads_left : {false, true}) {
    const PaddedBatch input(room, lengths, lengths, pads_left);
    EXPECT_TRUE(is_right(input.batch(), {.causal = true}));
    EXPECT_TRUE(is_right(input.batch()));
  }
}

TEST_P(AttendWith, PaddingOnOneSideOnly) {
  const BatchShape room{.seqlens_q = {20, 20, 20}, .seqlens_k = {300, 300, 300}, .heads = 2, .dim = 64};
  for (const bool pads_left : {false, true}) {
    EXPECT_TRUE(is_right(PaddedBatch(room, {}, {290, 0, 11}, pads_left).batch(), {.causal = true}));
    EXPECT_TRUE(is_right(PaddedBatch(room, {0, 19, 3}, {}, pads_left).batch(), {.causal = true}));
  }
}

TEST_P(AttendWith, PaddingThatGivesTheAnswerOfThePackedBatch) {
  const RandomBatch input({.seqlens_q = {150, 150}, .heads = 1});
  const std::vector<int> lengths{40, 150};
  AttendBatch padded = input.batch();
  padded.seqlens_q = padded.seqlens_k = lengths;
  padded.pads_left = true;
  const OutputBuffer answer = answer_to(padded, {.causal = true});

  // The padding becomes a sequence of queries without keys.
  const std::vector<int> cu_seqlens_q{0, 110, 150, 300};
  const std::vector<int> cu_seqlens_k{0, 0, 40, 190};
  AttendBatch packed = input.batch();
  packed.cu_seqlens_q = cu_seqlens_q;
  packed.cu_seqlens_k = cu_seqlens_k;
  for (Heads* view : {&packed.k, &packed.v}) {
    *view = {row_of(packed.type, *view, 110, 0), 190, view->heads, view->dim};
  }
  EXPECT_TRUE(is_answer(packed, answer.output(), {.causal = true}));
}

/// Draws shapes and options. Each seed gives the same ones on every back end.
class RandomCase {
 public:
  explicit RandomCase(std::uint64_t seed) : seed_(seed) {}

  PaddedBatch batch(const std::vector<ElementType>& types) {
    const int sequences = 1 + below(5);
    const int key_heads = 1 + below(2);
    const std::vector<int> queries = lengths(sequences);
    const BatchShape room{.seqlens_q = queries,
                          .seqlens_k = below(2) == 0 ? queries : lengths(sequences),
                          .heads = key_heads * (1 + below(3)),
                          .key_heads = key_heads,
                          .dim = 8 * (1 + below(below(4) == 0 ? 32 : 16)),
                          .type = types[below(6) % types.size()],
                          .spare_tokens = below(3)};
    return {room, real_lengths(room.seqlens_q), real_lengths(room.seqlens_k), below(2) == 0};
  }

  AttendOptions options() {
    return {.causal = below(2) == 0,
            .scale = below(2) == 0 ? std::nullopt : std::optional(0.02 * (1 + below(20))),
            .window = {reach(), reach()},
            .softcap = below(3) == 0 ? 1.0 + below(30) : 0};
  }

 private:
  int below(int bound) { return static_cast<int>(random_bits(seed_, position_++) % bound); }
  int reach() { return below(2) == 0 ? -1 : below(150); }

  std::vector<int> lengths(int sequences) {
    std::vector<int> drawn(sequences);
    for (int& length : drawn) length = below(below(2) == 0 ? 30 : 280);
    return drawn;
  }

  std::vector<int> real_lengths(std::vector<int> room) {
    if (below(3) != 0) return {};
    for (int& length : room) length = below(length + 1);
    return room;
  }

  std::uint64_t seed_;
  std::uint64_t position_ = 0;
};

TEST_P(AttendWith, RandomShapesAndOptionsThatRepeatBitForBit) {
  for (std::uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    RandomCase draw(seed);
    const PaddedBatch input = draw.batch(types());
    const AttendOptions options = draw.options();
    const OutputBuffer answer = answer_to(input.batch(), options);
    EXPECT_TRUE(is_answer(input.batch(), answer.output(), options)) << "seed " << seed;
    const OutputBuffer again = answer_to(input.batch(), options);
    EXPECT_TRUE(std::ranges::equal(answer.out(), again.out()) &&
                std::ranges::equal(answer.lse(), again.lse()))
        << "seed " << seed << ": " << describe(input.batch(), options);
  }
}

HEADROOM_ON_EVERY_BACKEND(AttendWith);

TEST(NaiveAttend, MatchesTheReferenceAndTheKernel) {
  for (std::uint64_t seed = 100; seed < 115; ++seed) {
    RandomCase draw(seed);
    const PaddedBatch input = draw.batch({ElementType::kBFloat16, ElementType::kFloat16});
    const AttendOptions options = draw.options();
    const AttendBatch batch = input.batch();
    SCOPED_TRACE(describe(batch, options));
    const OutputBuffer answer(batch);
    poison(answer.out());
    naive_attend(batch, answer.output(), options);
    EXPECT_TRUE(passes(check_answer(batch, answer.output(), options)));
    EXPECT_TRUE(agree(batch, answer.output(), answer_on(Device::cpu(), batch, options).output()));
  }
}

}  // namespace
}  // namespace headroom::attention
