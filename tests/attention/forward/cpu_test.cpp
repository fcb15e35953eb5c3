#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "attention/forward/cpu/tile_kernel.hpp"
#include "attention/forward/trial.hpp"
#include "support/errors.hpp"

namespace headroom::attention {
namespace {

constexpr Device kCpu = Device::cpu();

TEST(AttendOnCpu, IsRightWithEveryInstructionSet) {
  cpu::with_each_instruction_set([] {
    for (const ElementType type : {ElementType::kBFloat16, ElementType::kFloat16, ElementType::kFloat32}) {
      EXPECT_TRUE(is_right_on(
          kCpu, {.seqlens_q = {3, 30, 205}, .seqlens_k = {70, 9, 205}, .heads = 1, .dim = 37, .type = type}))
          << cpu::instruction_set() << ' ' << element_name(type);
    }
  });
}

TEST(AttendOnCpu, TakesWindowsAndSoftcapWithEveryInstructionSet) {
  const RandomBatch input(
      {.seqlens_q = {30, 205}, .seqlens_k = {70, 205}, .heads = 1, .dim = 37, .type = ElementType::kFloat32});
  cpu::with_each_instruction_set([&input] {
    EXPECT_TRUE(is_right_on(kCpu, input.batch(), {.window = {66, 9}, .softcap = 2}))
        << cpu::instruction_set();
  });
}

TEST(AttendOnCpu, TakesAnyHeadSize) {
  for (const int dim : {1, 2, 3, 17, 256, 577}) {
    EXPECT_TRUE(is_right_on(kCpu, {.seqlens_q = {70}, .heads = 2, .dim = dim})) << dim;
  }
}

TEST(AttendOnCpu, ReachesElementsPastTwoToThe32) {
  constexpr std::int64_t kStride = std::int64_t{1} << 29;
  constexpr int kTokens = 10;
  constexpr std::size_t kBytes = kTokens * kStride * 2;
  void* sparse =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (sparse == MAP_FAILED) GTEST_SKIP() << "this process may not reserve 10 GB of addresses";
  const RandomBatch input({.seqlens_q = {3, kTokens - 3}, .heads = 1});
  AttendBatch batch = input.batch();
  const HeadsView<void> far{sparse, kTokens, 1, batch.k.dim, kStride};
  for (int token = 0; token < kTokens; ++token) {
    std::memcpy(row_of(batch.type, far, token, 0), row_of(batch.type, batch.k, token, 0), 2 * far.dim);
  }
  batch.k = far;
  EXPECT_TRUE(std::ranges::equal(answer_on(kCpu, batch, {}).out(), answer_on(kCpu, input.batch(), {}).out()));
  munmap(sparse, kBytes);
}

TEST(AttendOnCpu, ReportsProgressUpToOne) {
  std::vector<double> shares;
  const RandomBatch input({.seqlens_q = {300}});
  answer_on(kCpu, input.batch(), {.progress = [&](double share) {
              shares.push_back(share);
              return true;
            }});
  EXPECT_TRUE(std::ranges::is_sorted(shares));
  EXPECT_EQ(shares.back(), 1);
}

TEST(AttendOnCpu, StopsInsideATileWhenCancelled) {
  // One tile, which would take many seconds: all of its keys are the same row of memory.
  const RandomBatch input({.seqlens_q = {100}, .heads = 1});
  const std::vector<std::int32_t> cu_seqlens_k{0, 100'000'000};
  AttendBatch batch = input.batch();
  batch.cu_seqlens_k = cu_seqlens_k;
  batch.k = batch.v = {batch.k.data, cu_seqlens_k.back(), 1, batch.k.dim, 0};
  const OutputBuffer answer(batch);
  poison(answer.out());
  int reports = 0;
  const AttendOptions options{.device = kCpu, .progress = [&](double) { return ++reports < 3; }};
  EXPECT_ERROR(attend(batch, answer.output(), options), Cancelled, "cancelled");
  EXPECT_EQ(answer.out().front(), std::byte{kPoison});
}

}  // namespace
}  // namespace headroom::attention
