// Scenes and options at random, for property tests.
#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <optional>
#include <vector>

#include "attention/common/generate.hpp"
#include "attention/forward/scene.hpp"
#include "base/random.hpp"

namespace headroom::attention {

inline constexpr std::array<std::optional<ElementType>, 4> kMaskTypes{
    std::nullopt, ElementType::kBFloat16, ElementType::kFloat16, ElementType::kFloat32};

/// Each seed gives the same scene on every back end.
class RandomScene {
 public:
  explicit RandomScene(std::uint64_t seed) : seed_(seed) {}

  SceneShape shape() {
    const int sequences = 1 + below(3);
    const bool has_few_queries = one_in(3);
    SceneShape drawn{
        .queries = lengths(sequences, has_few_queries ? 4 : 150),
        .keys = lengths(sequences, has_few_queries ? 2500 : 450),
        .query_layout = one_of(std::array{Layout::kPacked, Layout::kPadded}),
        .key_layout = one_of(std::array{Layout::kPacked, Layout::kPadded, Layout::kPaged}),
        .page_size = one_of(std::array{5, 16, 256}),
        .pads_left = one_in(2),
        .key_heads = 1 + below(2),
        .type = one_of(std::array{ElementType::kBFloat16, ElementType::kFloat16}),
        .is_unaligned = one_in(6),
        .heads_first = one_in(3),
        .slopes = one_in(3) ? one_of(std::array{Slopes::kOfHeads, Slopes::kOfSequences}) : Slopes::kNone,
        .has_sinks = one_in(3),
        .seed = seed_};
    const bool is_wide = one_in(3);
    drawn.heads = drawn.key_heads * (is_wide ? 1 + below(2) : one_of(std::array{1, 2, 3, 4, 7}));
    drawn.dim = is_wide ? one_of(std::array{64, 96, 128, 192, 256, 1 + below(256)}) : 1 + below(24);
    drawn.value_dim = one_in(3) ? 1 + below(is_wide ? 256 : 24) : drawn.dim;
    if (one_in(2)) return drawn;
    drawn.query_layout = drawn.key_layout = Layout::kPadded;
    drawn.mask = {one_of(std::array{Pattern::kBlocks, Pattern::kNoise}), one_of(kMaskTypes),
                  one_of(std::array{"shqk", "sqk", "hqk", "qk", "sk", "skq"}), one_in(3), seed_ % 3 == 0};
    return drawn;
  }

  AttendOptions options() {
    return {.causal = one_in(2), .window = {reach(), reach()}, .softcap = one_in(4) ? 1.0 + below(30) : 0};
  }

 private:
  int below(int bound) { return static_cast<int>(random_bits(seed_, position_++) % bound); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T, std::size_t kCount>
  T one_of(const std::array<T, kCount>& choices) {
    return choices.at(below(kCount));
  }
  int reach() { return one_in(4) ? below(300) : -1; }

  std::vector<int> lengths(int sequences, int most) {
    // Even lengths that 8 divides are what a GPU's quickest loads of a bias need.
    if (one_in(3)) return std::vector(sequences, most < 8 ? 1 + below(most) : round_up(1 + below(most), 8));
    return random_lengths(sequences, 0, most, seed_ * 1000 + position_++);
  }

  std::uint64_t seed_;
  std::uint64_t position_ = 0;
};

inline void spoil_indices(Scene& scene, std::uint64_t seed) {
  std::uint64_t position = 1000;
  for (auto* array :
       {&scene.cu_seqlens_q, &scene.cu_seqlens_k, &scene.seqlens_q, &scene.seqlens_k, &scene.block_table}) {
    for (std::int32_t& number : *array) {
      const std::uint64_t bits = random_bits(seed, position++);
      const std::array choices{number,
                               number,
                               INT_MIN,
                               INT_MAX,
                               static_cast<int>(bits >> 32U),
                               static_cast<int>((bits >> 8U) % 900) - 200};
      number = choices.at(bits % choices.size());
    }
  }
}

}  // namespace headroom::attention
