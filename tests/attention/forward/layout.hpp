// Random layouts of a batch, for the tests of the GPU's index arithmetic.
#pragma once

#include <initializer_list>
#include <vector>

#include "attention/common/generate.hpp"
#include "attention/forward/tiling.hpp"
#include "base/random.hpp"

namespace headroom::attention::gpu {

/// A job with no data, which is all that a tiling needs.
struct Layout {
  std::vector<int> query_offsets{0};
  std::vector<int> key_offsets{0};
  std::vector<int> query_lengths;
  std::vector<int> key_lengths;
  Job job;
  TileShape shape;
  int sm_count = 1;

  explicit Layout(int seed) {
    auto pick = [seed, position = 0](std::initializer_list<int> choices) mutable {
      return choices.begin()[random_bits(seed, position++) % choices.size()];
    };
    const int sequences = pick({1, 2, 7, 70});
    const int longest_queries = pick({1, 9, 60, 2000 / sequences});
    const int longest_keys = pick({5, 60, 4000 / sequences});
    const bool is_packed = pick({0, 1, 1}) == 1;
    const bool is_padded = pick({0, 1}) == 1;
    const bool pads_left = pick({0, 1}) == 1;
    const auto side = [&](int longest, int salt, std::vector<int>& offsets, std::vector<int>& lengths) {
      for (const int room : random_lengths(sequences, is_packed ? 0 : longest, longest, 2 * seed + salt)) {
        lengths.push_back(static_cast<int>(random_bits(seed + salt, offsets.size() + 50) % (room + 1)));
        offsets.push_back(offsets.back() + room);
      }
      return Packing{.offsets = is_packed ? offsets.data() : nullptr,
                     .sequences = sequences,
                     .tokens = is_packed ? offsets.back() + 3 : longest,
                     .lengths = is_padded ? lengths.data() : nullptr,
                     .pads_left = pads_left,
                     .is_packed = is_packed};
    };
    job.schedule = {.queries = side(longest_queries, 0, query_offsets, query_lengths),
                    .keys = side(longest_keys, 1, key_offsets, key_lengths),
                    .window = {pick({-1, -1, 0, 70}), pick({-1, 0, 0, 30})}};
    job.group = pick({1, 2, 3, 8});
    job.k.heads = pick({1, 3});
    if (pick({0, 0, 1}) == 1 && !is_packed) job.pages.pages = query_offsets.data();
    shape = {.rows = pick({64, 192}),
             .block_keys = pick({48, 128}),
             .largest_pack = 16,
             .can_span = pick({0, 1}) == 1};
    sm_count = pick({1, 5, 132});
  }
};

}  // namespace headroom::attention::gpu
