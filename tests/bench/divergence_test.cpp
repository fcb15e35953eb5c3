#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "attention/common/generate.hpp"
#include "attention/forward/check.hpp"
#include "divergence_order.hpp"
#include "divergence_thread.hpp"

namespace headroom::bench {
namespace {

using attention::random_lengths;

constexpr std::array kOrders{naive_order, strided_order, regrouped_order};

std::vector<int> offsets_of(std::vector<int> lengths) {
  lengths.insert(lengths.begin(), 0);
  std::partial_sum(lengths.begin(), lengths.end(), lengths.begin());
  return lengths;
}

std::vector<int> random_offsets(int seed) { return offsets_of(random_lengths(seed % 40, 0, seed, seed)); }

TEST(Divergence, EveryOrderHoldsEachQueryOnceWithItsMask) {
  for (int seed = 0; seed < 150; ++seed) {
    const std::vector<int> offsets = random_offsets(seed);
    for (const auto make : kOrders) {
      Order order = make(offsets);
      ASSERT_EQ(order.size() % kWarpLanes, 0);
      std::erase_if(order, [](const Query& query) { return query.keys == 0; });
      std::ranges::sort(order, {}, &Query::token);
      ASSERT_EQ(std::ssize(order), offsets.back());
      for (int token = 0; token < offsets.back(); ++token) {
        const int start = *(std::ranges::upper_bound(offsets, token) - 1);
        ASSERT_EQ(order[token].token, token);
        ASSERT_EQ(order[token].first_key, start);
        ASSERT_EQ(order[token].keys, token - start + 1);
      }
    }
  }
}

TEST(Divergence, ARegroupedWarpSharesItsMaskUpToTheDiagonal) {
  for (int seed = 0; seed < 150; ++seed) {
    const Order order = regrouped_order(random_offsets(seed));
    for (std::size_t thread = 0; thread < order.size(); ++thread) {
      const Query& last = order[thread | (kWarpLanes - 1)];
      ASSERT_LT(last.keys - order[thread].keys, kWarpLanes);
      ASSERT_TRUE(order[thread].keys == 0 || order[thread].first_key == last.first_key);
    }
  }
}

TEST(Divergence, ExpectsTheLanesOfSmallCases) {
  EXPECT_DOUBLE_EQ(expected_lanes(naive_order(offsets_of(std::vector<int>(32, 5)))), 32);
  EXPECT_DOUBLE_EQ(expected_lanes(naive_order(offsets_of({1, 3}))), (1 + 6) / 3.0);  // All in one warp.
  std::vector<int> one_long(32, 1);
  one_long[7] = 3;
  EXPECT_DOUBLE_EQ(expected_lanes(naive_order(offsets_of(one_long))), (31 + 6) / 6.0);
  EXPECT_DOUBLE_EQ(expected_lanes(regrouped_order(offsets_of({33}))), 33 * 17 / (1 + 33.0));
  EXPECT_DOUBLE_EQ(expected_lanes(strided_order(offsets_of({64}))), 32 * 65 / (63 + 64.0));
}

TEST(Divergence, RegroupingFillsTheWarpsAtEverySpread) {
  for (const int spread : {0, 240, 480}) {
    const std::vector<int> offsets = offsets_of(random_lengths(128, 544 - spread, 544 + spread));
    EXPECT_GT(expected_lanes(regrouped_order(offsets)), 30);
    EXPECT_LT(expected_lanes(strided_order(offsets)), 17);
  }
  EXPECT_LT(expected_lanes(naive_order(offsets_of(random_lengths(128, 64, 1024)))), 16);
}

TEST(Divergence, AThreadsAnswerMatchesTheReference) {
  const attention::RandomBatch input({.seqlens_q = {1, 70, 0, 300}, .heads = 2, .dim = kStudyDim});
  const attention::OutputBuffer output(input.batch());
  std::ranges::fill(output.out(), std::byte{0xff});
  const auto job = attention::make_job(input.batch(), output.output(), {.causal = true});
  const Offsets offsets = input.batch().cu_seqlens_q;
  for (const Query& query : regrouped_order(offsets)) {
    for (int head = 0; head < job.q.heads && query.keys > 0; ++head) {
      const StudyAnswer answer = attend_query(job, query, head, longest_of(offsets));
      void* row = attention::row_of(job.type, job.out, query.token, head);
      for (int d = 0; d < kStudyDim; ++d) store_element(job.type, row, d, answer.out.values[d]);
      job.lse[head * job.q.tokens + query.token] = answer.lse;
    }
  }
  EXPECT_TRUE(attention::check_every_row(job, 1).passed);
}

}  // namespace
}  // namespace headroom::bench
