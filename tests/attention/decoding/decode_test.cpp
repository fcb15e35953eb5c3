#include "headroom/decode.hpp"

#include <sys/mman.h>

#include <array>
#include <climits>
#include <cmath>

#include "attention/decoding/cache.hpp"
#include "attention/decoding/check.hpp"
#include "attention/decoding/plan.hpp"
#include "attention/decoding/step.hpp"
#include "attention/forward/cpu/tile_kernel.hpp"
#include "base/random.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"

namespace headroom::attention::decoding {
namespace {

testing::AssertionResult decodes(Device device, const CacheShape& shape, const AttendOptions& options = {}) {
  Cache cache(shape);
  cache.decode_on(device, options);
  return cache.is_right(options);
}

class Decode : public test::OnEveryDevice {};
HEADROOM_ON_EVERY_DEVICE(Decode);

TEST_P(Decode, TakesAnyPageSize) {
  for (const int page_size : {0, 1, 7, 16, 256}) {
    EXPECT_TRUE(decodes(device(), {.lengths = {0, 1, 15, 16, 700, 31, 255}, .page_size = page_size}))
        << page_size;
  }
}

TEST_P(Decode, TakesHeadSizesUpTo256InBothTypes) {
  for (const ElementType type : {ElementType::kBFloat16, ElementType::kFloat16}) {
    for (const int dim : {8, 64, 72, 128, 136, 256}) {
      EXPECT_TRUE(decodes(device(), {.lengths = {300, 5}, .dim = dim, .type = type})) << dim;
    }
  }
}

TEST_P(Decode, TakesOddHeadSizesAndValuesOfTheirOwnSize) {
  for (const auto& [dim, value_dim] : {std::pair{1, 1}, {20, 20}, {192, 128}, {64, 255}}) {
    EXPECT_TRUE(decodes(device(), {.lengths = {300, 5}, .page_size = 16, .dim = dim, .value_dim = value_dim}))
        << dim;
  }
}

TEST_P(Decode, RotatesQueriesAndNewKeys) {
  for (const int queries : {1, 3, 40}) {
    for (const bool interleaved : {false, true}) {
      CacheShape shape{.lengths = {100, 0, 7},
                       .queries = queries,
                       .appended = 3,
                       .rotary_dim = interleaved ? 64 : 32,
                       .rotary_interleaved = interleaved};
      EXPECT_TRUE(decodes(device(), shape)) << queries;
      shape.queries_advance = true;
      EXPECT_TRUE(decodes(device(), shape, {.causal = true})) << queries;
      shape.rotary_type = ElementType::kFloat32;
      EXPECT_TRUE(decodes(device(), shape, {.window = {.left = 30}})) << queries;
    }
  }
}

TEST_P(Decode, SkipsPaddingOnTheLeft) {
  for (const int queries : {1, 40}) {
    const CacheShape shape{
        .lengths = {300, 20, 0, 9}, .queries = queries, .appended = 4, .leftpad = {170, 20, 2, 13}};
    EXPECT_TRUE(decodes(device(), shape, {.causal = true})) << queries;
  }
}

TEST_P(Decode, SharesKeysAmongAnyGroup) {
  for (const auto& [heads, key_heads] : {std::pair{21, 7}, {3, 3}, {16, 1}, {71, 1}}) {
    const CacheShape shape{.lengths = {150, 9}, .queries = 2, .heads = heads, .key_heads = key_heads};
    EXPECT_TRUE(decodes(device(), shape, {.causal = true})) << heads;
  }
}

TEST_P(Decode, GivesZerosWhereNoKeyIsSeen) {
  EXPECT_TRUE(decodes(device(), {.lengths = {0, 40, 0, 2}, .queries = 5, .appended = 0}, {.causal = true}));
  EXPECT_TRUE(decodes(device(), {.lengths = {0, 0}, .appended = 0, .page_size = 4}));
}

TEST_P(Decode, AppendsWithoutQueriesAndTakesAnEmptyBatch) {
  EXPECT_TRUE(decodes(device(), {.lengths = {3, 8}, .queries = 0, .appended = 6, .page_size = 4}));
  EXPECT_TRUE(decodes(device(), {}));
}

TEST_P(Decode, SplitsOneLongSequence) {
  EXPECT_TRUE(
      decodes(device(), {.lengths = {40'000}, .page_size = 48, .heads = 2, .key_heads = 1, .dim = 16}));
}

TEST_P(Decode, Takes80000Sequences) {
  EXPECT_TRUE(
      decodes(device(), {.lengths = random_lengths(80'000, 0, 2), .heads = 1, .key_heads = 1, .dim = 8}));
}

TEST_P(Decode, AgreesWithTheReferenceOnRandomCalls) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    std::uint64_t position = 0;
    const auto below = [&](int limit) { return static_cast<int>(random_bits(seed, position++) % limit); };
    const int key_heads = 1 + below(3);
    const CacheShape shape{.lengths = random_lengths(1 + below(5), 0, below(400), seed),
                           .queries = 1 + below(2) * below(12),
                           .appended = below(2) * below(20),
                           .page_size = below(2) * below(40),
                           .heads = key_heads * (1 + below(5)),
                           .key_heads = key_heads,
                           .dim = 8 + 8 * below(5)};
    const AttendOptions options{
        .causal = below(2) == 0,
        .scale = 0.1 * (1 + below(4)),
        .window = {.left = below(2) * below(200) - 1, .right = below(2) * below(6) - 1},
        .softcap = below(3) == 0 ? 2.5 : 0};
    EXPECT_TRUE(decodes(device(), shape, options)) << "seed " << seed;
  }
}

TEST_P(Decode, AgreesWithTheReferenceAndItsOwnCheckOnRandomFeatures) {
  for (std::uint64_t seed = 0; seed < 80 && !HasFailure(); ++seed) {
    std::uint64_t position = 0;
    const auto below = [&](int limit) { return static_cast<int>(random_bits(seed, position++) % limit); };
    const AttendOptions options{
        .causal = below(2) == 0, .window = {.left = below(2) * below(200) - 1}, .portable = below(2) == 0};
    CacheShape shape{.lengths = random_lengths(1 + below(3), 0, below(4) == 0 ? 2000 : 300, seed),
                     .queries = 1 + below(2) * below(20),
                     .appended = 1 + below(2) * below(20),
                     .page_size = std::array{0, 5, 16, 256}.at(below(4)),
                     .heads = 2 * std::array{1, 2, 3, 7}.at(below(4)),
                     .dim = below(3) == 0 ? 1 + below(40) : 8 + 8 * below(4),
                     .type = below(2) == 0 ? ElementType::kBFloat16 : ElementType::kFloat16,
                     .rotary_interleaved = below(2) == 0,
                     .queries_advance = options.causal || options.window.left >= 0,
                     .has_slopes = below(4) == 0,
                     .has_sinks = below(4) == 0};
    if (below(4) == 0) shape.value_dim = 1 + below(40);
    shape.rotary_dim = 2 * below(2) * below(shape.dim / 2 + 1);
    if (below(2) == 0) shape.leftpad = shape.lengths;
    for (int& count : shape.leftpad) count = below(count + shape.appended + 1);
    Cache cache(shape, seed);
    cache.decode_on(device(), options);
    EXPECT_TRUE(cache.is_right(options)) << "seed " << seed;
    cache.run_on(device(), [&](const DecodeBatch& batch, const DecodeOutput& output) {
      AttendOptions checked = options;
      checked.check = true;
      EXPECT_TRUE(passes(decode(batch, output, checked).check.value_or(AttendCheck{}))) << "seed " << seed;
    });
  }
}

TEST_P(Decode, RepeatsBitForBit) {
  Cache cache({.lengths = {3000, 20, 900}, .page_size = 16});
  cache.decode_on(device(), {.threads = 1});
  const Bytes first = cache.out;
  cache.decode_on(device(), {.threads = 3});
  EXPECT_TRUE(cache.out == first);
}

TEST_P(Decode, NeedsNoPagesBeforeTheWindow) {
  Cache cache({.lengths = {100}, .page_size = 8});
  std::fill_n(cache.table.begin(), 10, -1);
  const AttendOptions options{.window = {.left = 20}};
  cache.decode_on(device(), options);
  EXPECT_TRUE(cache.is_right(options));
}

TEST_P(Decode, ChecksItselfAndWaitsOnlyThen) {
  Cache cache({.lengths = {200, 0, 77}, .queries = 3, .appended = 3, .page_size = 5});
  cache.run_on(device(), [&](const DecodeBatch& batch, const DecodeOutput& output) {
    EXPECT_EQ(decode(batch, output).seconds.has_value(), !device().is_gpu());
    const AttendResult result =
        decode(batch, output, {.causal = true, .window = {.left = 50}, .check = true});
    EXPECT_TRUE(passes(result.check.value_or(AttendCheck{})));
    EXPECT_EQ(result.check.value_or(AttendCheck{}).rows, 3 * 3 * 4);
  });
}

TEST_P(Decode, TakesLengthsAndPagesFromTheHost) {
  Cache cache({.lengths = {200, 77}, .page_size = 5});
  cache.run_on(device(), [&](DecodeBatch batch, const DecodeOutput& output) {
    batch.cache_seqlens = cache.lengths;
    batch.block_table = cache.table;
    batch.lengths_device = batch.table_device = Device::cpu();
    decode(batch, output);
  });
  EXPECT_TRUE(cache.is_right());
}

TEST_P(Decode, ReachesPastTwoToThe31Elements) {
  constexpr std::int64_t kStride = (std::int64_t{1} << 31) + 64;
  constexpr std::size_t kEntryBytes = std::size_t{44} * 2 * 64 * 2;
  constexpr std::size_t kBytes = 2 * (kStride + kEntryBytes);
  const bool on_gpu = device().is_gpu();
  const auto copy = [&](void* to, const void* from) {
    on_gpu ? gpu_runtime().copy(gpu_queue(0), to, from, kEntryBytes)
           : void(std::memcpy(to, from, kEntryBytes));
  };
  const auto gpu = on_gpu ? DeviceBuffer<std::byte>(gpu_queue(0), kBytes) : DeviceBuffer<std::byte>();
  void* host =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(host, MAP_FAILED);
  Cache cache({.lengths = {30, 40}});
  cache.run_on(device(), [&](DecodeBatch batch, const DecodeOutput& output) {
    const EntriesView<void> near = batch.k_cache;
    batch.k_cache.data = on_gpu ? gpu.data() : host;
    batch.k_cache.entry_stride = kStride;
    const auto entry = [&](const EntriesView<void>& view, int i) {
      return row_at(batch.type, view, i, 0, 0);
    };
    for (const int i : {0, 1}) copy(entry(batch.k_cache, i), entry(near, i));
    decode(batch, output);
    for (const int i : {0, 1}) copy(entry(near, i), entry(batch.k_cache, i));
  });
  munmap(host, kBytes);
  EXPECT_TRUE(cache.is_right());
}

TEST(DecodeOnGpu, GivesNanForBadLengthsAndPages) {
  HEADROOM_NEEDS_GPU();
  for (int trial = 0; trial < 8; ++trial) {
    const int bad = std::array{INT_MIN, -1, 1000, INT_MAX}.at(trial / 2);
    // Sinks send the call to attend's kernels.
    Cache cache({.lengths = {50, 60, 70},
                 .appended = 4,
                 .page_size = 8,
                 .rotary_dim = trial % 3 * 16,
                 .has_sinks = trial % 2 == 1});
    cache.lengths[0] = bad;
    std::fill(cache.table.end() - 8, cache.table.end(), bad);
    cache.decode_on(Device::gpu());
    const DecodeOutput output = cache.output();
    for (int sequence = 0; sequence < 3; ++sequence)
      EXPECT_EQ(std::isnan(output.lse[sequence * output.out.tokens * output.out.heads]), sequence != 1)
          << bad;
    EXPECT_ERROR(cache.decode_on(Device::gpu(), {.check = true}), InputError, "sequence 0");
  }
}

TEST(DecodeOnCpu, IsRightInFloat32WithEveryInstructionSet) {
  cpu::with_each_instruction_set([] {
    const CacheShape shape{.lengths = {300, 5}, .queries = 3, .dim = 37, .type = ElementType::kFloat32};
    EXPECT_TRUE(decodes(Device::cpu(), shape, {.causal = true})) << cpu::instruction_set();
  });
}

TEST(DecodeCheck, FailsAWrongRowAndALostAppend) {
  Cache cache({.lengths = {5, 3}, .page_size = 4});
  const Job job = make_job(cache.batch(), cache.output(), {});
  cache.decode_on(Device::cpu());
  EXPECT_TRUE(check_sequences(job, {}, {}).passed);
  cache.out.back() ^= std::byte{1};
  EXPECT_FALSE(check_sequences(job, {}, {}).passed);
  DecodeBatch without_new = cache.batch();
  without_new.new_k = without_new.new_v = {};
  decode(without_new, cache.output());
  EXPECT_FALSE(check_sequences(job, {}, {}).passed);
}

TEST(DecodePlan, KeepsBadLengthsAndPagesInsideTheCache) {
  Cache cache({.lengths = {10}, .page_size = 4});
  const Job job = make_job(cache.batch(), cache.output(), {});
  for (const int bad : {INT_MIN, -1, 17, INT_MAX}) {
    cache.lengths[0] = cache.table[0] = bad;
    EXPECT_EQ(keys_read(job, 0).end, bad < 0 ? 1 : 16);
    EXPECT_FALSE(fits(job, 0));
    EXPECT_LT(slot_of(job, 0, 0).page, 0);
    EXPECT_LT(slot_of(job, 0, 16).page, 0);
  }
}

// What the GPU's piece kernel does, with scores of 0 and the numbers of the keys as values.
TEST(DecodePlan, GivesEachKeyToOnePieceAndMergesThemAll) {
  for (int seed = 0; seed < 20; ++seed) {
    const std::vector<int> lengths = random_lengths(1 + seed % 4, 0, 900, seed);
    Cache cache({.lengths = lengths,
                 .heads = 20,
                 .key_heads = 1,
                 .dim = 1,
                 .leftpad = std::vector(lengths.size(), seed % 2)});
    const Job job = make_job(cache.batch(), cache.output(), {.window = {.left = seed % 3 * 200 - 1}});
    std::vector<std::int64_t> starts{0};
    for (int sequence = 0; sequence < job.q.entries; ++sequence)
      starts.push_back(starts.back() + steps_of(job, sequence));
    const int shares = share_count(job, 1 + 3 * seed);
    std::vector<float> partials(partial_floats(job, shares));
    const Plan plan{shares, starts.data(), partials.data()};
    for (int worker = 0; worker < shares * workers_per_share(job); ++worker) {
      for_each_piece(job, plan, worker, [&](const Piece& piece) {
        for (int i = 0; i < piece.rows * piece.keys.size(); ++i) {
          float* partial = piece.partial + i % piece.rows * partial_width(job);
          const int key = piece.keys.begin + i / piece.rows;
          partial[0] += static_cast<float>(key);
          partial[2] += 1;
        }
      });
    }
    for (std::int64_t row = 0; row < row_count(job); ++row) {
      const Span keys = keys_read(job, row / job.q.heads);
      float mean = 0;
      EXPECT_NEAR(std::exp(merge_row(job, plan, row, 0, 1, &mean).lse), keys.size(), 0.01) << "seed " << seed;
      EXPECT_EQ(mean, keys.size() == 0 ? 0 : (keys.begin + keys.end - 1) / 2.0) << "seed " << seed;
    }
  }
}

TEST(DecodeStep, MakesNanOfASequenceWithABadLengthPaddingOrPage) {
  Cache cache({.lengths = {10, 10, 10, 10}, .page_size = 4, .leftpad = {0, 0, 0, 5}});
  const Job job = make_job(cache.batch(), cache.output(), {});
  cache.lengths[0] = INT_MAX;
  cache.leftpad[1] = 12;
  cache.table[2 * job.table_width + 2] = -1;
  cache.table[3 * job.table_width] = -1;  // It holds only padding.
  std::vector<float> lse(row_count(job));
  for (int sequence = 0; sequence < 4; ++sequence) {
    const bool is_faulty = finds_fault(job, sequence, 0, 2) || finds_fault(job, sequence, 1, 2);
    finish_sequence(job, {.lse = lse.data()}, sequence, is_faulty);
    EXPECT_EQ(std::isnan(load_element(job.type, row_at(job.type, job.out, sequence, 0, 3), 63)),
              sequence < 3);
    EXPECT_EQ(std::isnan(job.lse[sequence * job.q.heads]), sequence < 3);
  }
}

TEST(DecodeInput, IsRefusedWithItsCause) {
  const auto spoilt = [](auto spoil) {
    Cache cache({.lengths = {5, 3}, .page_size = 4, .leftpad = {0, 0}, .rotary_dim = 16});
    DecodeBatch batch = cache.batch();
    spoil(cache, batch);
    decode(batch, cache.output());
  };
  using Spoil = void (*)(Cache&, DecodeBatch&);
  const std::vector<std::pair<Spoil, const char*>> faults{
      {[](Cache& c, DecodeBatch&) { c.lengths[1] = -1; }, "sequence 1 has a cache length of -1"},
      {[](Cache& c, DecodeBatch&) { c.lengths[0] = 12; }, "12 cached and 1 new keys, but room for 12"},
      {[](Cache& c, DecodeBatch&) { c.lengths[1] = 4; }, "page 1 of sequence 1 is number -1"},
      {[](Cache& c, DecodeBatch&) { c.table[0] = 6; }, "is number 6, but the cache has 6"},
      {[](Cache& c, DecodeBatch&) { c.lengths[1] = 1, c.table[3] = c.table[1]; }, "two new keys"},
      {[](Cache&, DecodeBatch& b) { b.cache_seqlens = b.cache_seqlens.first(1); }, "1 cache lengths"},
      {[](Cache&, DecodeBatch& b) { b.block_table = b.block_table.first(5); }, "do not make a row"},
      {[](Cache&, DecodeBatch& b) { b.v_cache.tokens = 3; }, "v_cache is [6, 3, 2, 64]"},
      {[](Cache&, DecodeBatch& b) { b.new_v = {}; }, "the new v is [0, 0, 0, 0]"},
      {[](Cache&, DecodeBatch& b) { b.k_cache.entry_stride = 0; }, "overlap"},
      {[](Cache& c, DecodeBatch&) { c.leftpad[1] = 5; }, "cache_leftpad of 5, but it must be 0 to 4"},
      {[](Cache&, DecodeBatch& b) { b.cache_leftpad = b.cache_leftpad.first(1); }, "cache_leftpad has 1"},
      {[](Cache& c, DecodeBatch&) { c.lengths[0] = 7; }, "needs 8 rotary positions, but the tables have 7"},
      {[](Cache&, DecodeBatch& b) { b.rotary_sin = {}; }, "rotary_sin is [0, 0]"},
      {[](Cache&, DecodeBatch& b) { b.rotary_cos.dim = b.rotary_sin.dim = 33; }, "turn 66 elements"},
      {[](Cache&, DecodeBatch& b) { b.new_k = b.new_v = {}; }, "need new keys"},
      {[](Cache&, DecodeBatch& b) { b.table_device = Device::gpu(); }, "the block table is on gpu"}};
  for (const auto& fault : faults) EXPECT_ERROR(spoilt(fault.first), InputError, fault.second);
  Cache cache({.lengths = {5}});
  EXPECT_ERROR(decode(cache.batch(), cache.output(), {.scale = -1}), InputError, "scale");
  EXPECT_ERROR(decode(cache.batch(), cache.output(), {.device = Device::gpu()}), InputError, "host memory");
}

}  // namespace
}  // namespace headroom::attention::decoding
