#include "headroom/decode.hpp"

#include <sys/mman.h>

#include <climits>
#include <cmath>

#include "attention/decoding/cache.hpp"
#include "attention/decoding/check.hpp"
#include "attention/decoding/plan.hpp"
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
  for (const int bad : {INT_MIN, -1, 1000, INT_MAX}) {
    Cache cache({.lengths = {50, 60, 70}, .appended = 4, .page_size = 8});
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

TEST(DecodeInput, IsRefusedWithItsCause) {
  const auto spoilt = [](auto spoil) {
    Cache cache({.lengths = {5, 3}, .page_size = 4});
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
      {[](Cache&, DecodeBatch& b) { b.table_device = Device::gpu(); }, "the block table is on gpu"}};
  for (const auto& fault : faults) EXPECT_ERROR(spoilt(fault.first), InputError, fault.second);
  Cache cache({.lengths = {5}});
  EXPECT_ERROR(decode(cache.batch(), cache.output(), {.scale = -1}), InputError, "scale");
  EXPECT_ERROR(decode(cache.batch(), cache.output(), {.device = Device::gpu()}), InputError, "host memory");
}

}  // namespace
}  // namespace headroom::attention::decoding
