// What attend refuses, and that the message names the cause.
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "attention/forward/trial.hpp"
#include "support/errors.hpp"

namespace headroom::attention {
namespace {

struct Arguments {
  AttendBatch batch;
  AttendOutput output;
  AttendOptions options;
};

void expect_refusal(const std::string& cause, const std::function<void(Arguments&)>& spoil) {
  const RandomBatch input({.seqlens_q = {4, 6}, .heads = 4, .key_heads = 2, .dim = 8});
  const OutputBuffer answer(input.batch());
  Arguments call{.batch = input.batch(), .output = answer.output()};
  spoil(call);
  EXPECT_ERROR(attend(call.batch, call.output, call.options), InputError, cause);
}

TEST(AttendRefuses, ShapesThatDoNotFit) {
  expect_refusal("not a multiple of k's 3",
                 [](Arguments& call) { call.batch.k.heads = call.batch.v.heads = 3; });
  expect_refusal("v is [9, 2, 8], but k is [10, 2, 8]", [](Arguments& call) { call.batch.v.tokens = 9; });
  expect_refusal("q has head size 4, but k has 8", [](Arguments& call) { call.batch.q.dim = 4; });
  expect_refusal("k has 0 heads", [](Arguments& call) { call.batch.k.heads = 0; });
  expect_refusal("q has 3000000000 tokens", [](Arguments& call) { call.batch.q.tokens = 3'000'000'000; });
  expect_refusal("out is [10, 2, 8]", [](Arguments& call) { call.output.out.heads = 2; });
  expect_refusal("but it must be [10, 4, 4]", [](Arguments& call) { call.batch.v.dim = 4; });
}

TEST(AttendRefuses, MemoryThatItCannotUse) {
  expect_refusal("k has no data", [](Arguments& call) { call.batch.k.data = nullptr; });
  expect_refusal("negative stride", [](Arguments& call) { call.batch.q.head_stride = -8; });
  expect_refusal("rows overlap", [](Arguments& call) { call.output.out.token_stride = 24; });
  expect_refusal("rows overlap", [](Arguments& call) { call.output.out.head_stride = 0; });
  expect_refusal("offsets are on gpu:0", [](Arguments& call) { call.batch.offsets_device = Device::gpu(); });
}

TEST(AttendRefuses, BadOffsets) {
  const auto expect_offsets_refused = [](const std::string& cause, const std::vector<std::int32_t>& offsets) {
    expect_refusal(cause, [&](Arguments& call) { call.batch.cu_seqlens_k = offsets; });
  };
  expect_offsets_refused("key offsets start at 4", {4, 6, 10});
  expect_offsets_refused("key offsets fall from 7 to 5 at index 2", {0, 7, 5});
  expect_offsets_refused("key offsets end at 11, but k has 10 tokens", {0, 4, 11});
  expect_offsets_refused("3 query offsets, but 2 key offsets", {0, 10});
  expect_refusal("1 sequences, but 3 key offsets", [](Arguments& call) { call.batch.cu_seqlens_q = {}; });
  expect_refusal("q has 2 sequences, but k has 1", [](Arguments& call) { call.batch.cu_seqlens_k = {}; });
  expect_refusal("q is [2, 10, 4, 8], but with offsets", [](Arguments& call) { call.batch.q.entries = 2; });
}

TEST(AttendRefuses, ABadBlockTable) {
  const auto expect_table_refused = [](const std::string& cause, const std::vector<std::int32_t>& table) {
    expect_refusal(cause, [&](Arguments& call) {
      call.batch.k =
          call.batch.v = {.data = call.batch.k.data, .tokens = 2, .heads = 2, .dim = 8, .entries = 5};
      call.batch.block_table = table;
    });
  };
  expect_table_refused("3 pages do not make a row for each of 2", {0, 1, 2});
  expect_table_refused("sequence 1 has 6 keys, but its row of the block table has room for 4", {0, 1, 2, 3});
  expect_table_refused("page 2 of sequence 1 is number 5, but k has 5 pages", {0, 1, -1, 2, 3, 5});
  expect_table_refused("page 1 of sequence 0 is number -1", {0, -1, -1, 2, 3, 4});
}

TEST(AttendRefuses, ABadMaskSlopesOrSinks) {
  const std::vector<float> numbers(400);
  const auto expect_mask_refused = [](const std::string& cause, const MaskView& mask) {
    expect_refusal(cause, [&](Arguments& call) {
      call.batch.cu_seqlens_q = call.batch.cu_seqlens_k = {};
      call.batch.mask = mask;
    });
  };
  expect_mask_refused("mask has a negative stride", {.data = numbers.data(), .query_stride = -10});
  expect_mask_refused("mask is not aligned",
                      {std::as_bytes(std::span(numbers)).data() + 2, ElementType::kFloat32});
  expect_refusal("without offsets or a block table",
                 [&](Arguments& call) { call.batch.mask.data = numbers.data(); });
  expect_refusal("2 ALiBi slopes, but they must be [4] or [2, 4]",
                 [&](Arguments& call) { call.batch.alibi_slopes = std::span(numbers).first(2); });
  expect_refusal("8 sinks, but 4 heads",
                 [&](Arguments& call) { call.batch.sinks = std::span(numbers).first(8); });
}

TEST(AttendTakes, AnyOffsetsDeviceWithoutOffsets) {
  const RandomBatch input({.seqlens_q = {10}});
  AttendBatch batch = input.batch();
  batch.cu_seqlens_q = batch.cu_seqlens_k = {};
  batch.offsets_device = Device::gpu();
  EXPECT_TRUE(is_right_on(Device::cpu(), batch));
}

TEST(AttendRefuses, BadLengths) {
  const auto expect_lengths_refused = [](const std::string& cause, const std::vector<std::int32_t>& lengths) {
    expect_refusal(cause, [&](Arguments& call) { call.batch.seqlens_q = lengths; });
    expect_refusal(cause, [&](Arguments& call) { call.batch.seqlens_k = lengths; });
  };
  expect_lengths_refused("length at index 0 is 5, but it must be 0 to 4", {5, 6});
  expect_lengths_refused("length at index 1 is -1", {4, -1});
  expect_lengths_refused("lengths, but 2 sequences", {4});
}

TEST(AttendRefuses, ABadWindowOrSoftcap) {
  expect_refusal("not (-2, 0)", [](Arguments& call) { call.options.window = {-2, 0}; });
  expect_refusal("not (0, -2)", [](Arguments& call) { call.options.window = {0, -2}; });
  for (const double softcap : {-1.0, 1e-9, HUGE_VAL, std::nan("")}) {
    expect_refusal("softcap must be", [softcap](Arguments& call) { call.options.softcap = softcap; });
  }
}

TEST(AttendRefuses, AScaleThatIsNotPositive) {
  for (const double scale : {0.0, -1.0, HUGE_VAL, std::nan("")}) {
    expect_refusal("scale must be positive", [scale](Arguments& call) { call.options.scale = scale; });
  }
}

}  // namespace
}  // namespace headroom::attention
