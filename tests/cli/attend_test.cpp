#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "attention/backward/check.hpp"
#include "attention/forward/backends.hpp"
#include "attention/forward/scene.hpp"
#include "io/tensors/safetensors.hpp"
#include "support/command.hpp"
#include "support/scratch.hpp"

namespace headroom::attention {
namespace {

using test::Outcome;
using testing::HasSubstr;

io::Tensor tensor_of(const Heads& view) {
  return {
      .dtype = "BF16",
      .shape = {view.tokens, view.heads, view.dim},
      .bytes = {static_cast<const std::byte*>(view.data), static_cast<std::size_t>(2 * element_count(view))}};
}

template <class Integer>
io::Tensor tensor_of(std::span<const Integer> offsets) {
  return {.dtype = "I" + std::to_string(8 * sizeof(Integer)),
          .shape = {std::ssize(offsets)},
          .bytes = std::as_bytes(offsets)};
}

/// A good batch, which a test may spoil before it runs the command.
struct AttendRun {
  test::Scratch scratch;
  RandomBatch input{{.seqlens_q = {70, 0, 30}, .heads = 4, .key_heads = 2, .dim = 64}};
  AttendBatch batch = input.batch();
  io::Tensors tensors{{"q", tensor_of(batch.q)},
                      {"k", tensor_of(batch.k)},
                      {"v", tensor_of(batch.v)},
                      {"cu_seqlens_q", tensor_of(batch.cu_seqlens_q)},
                      {"cu_seqlens_k", tensor_of(batch.cu_seqlens_k)}};

  [[nodiscard]] Outcome with(std::vector<std::string> flags,
                             const std::vector<std::string>& environment = {}) const {
    io::write_safetensors(scratch.path("batch.safetensors"), tensors);
    flags.insert(flags.begin(), {"attend", scratch.path("batch.safetensors")});
    return test::run_headroom(flags, environment);
  }
};

void expect_exit(const Outcome& outcome, int code, const std::string& cause) {
  EXPECT_EQ(outcome.exit_code, code) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr(cause));
}

class AttendCommand : public OnEveryBackend {
 protected:
  static std::vector<std::string> flags_and(std::vector<std::string> flags) {
    flags.insert(flags.end(), {"--device", to_string(device())});
    if (GetParam().portable) flags.emplace_back("--portable");
    return flags;
  }
};

TEST_P(AttendCommand, WritesTheRightAnswerAndDescribesIt) {
  const AttendRun run;
  const auto path = run.scratch.path("out.safetensors");
  const Outcome outcome = run.with(flags_and({"--causal", "--scale", "0.2", "--json", "-o", path}));
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(json["device"], device().is_gpu() ? "gpu" : "cpu");
  EXPECT_TRUE(json["method"] == "mma.sync" || !GetParam().portable) << json["method"];
  EXPECT_EQ(json["sequences"], 3);
  EXPECT_EQ(json["tokens"], 100);
  EXPECT_EQ(json["check"]["passed"], true);
  EXPECT_NEAR(json["tflops"].get<double>() * json["seconds"].get<double>() * 1e12, 4 * 4 * 64 * (2485 + 465),
              1);

  const io::SafetensorsFile file(path);
  ASSERT_THAT(file.at("out").shape, testing::ElementsAre(100, 4, 64));
  ASSERT_THAT(file.at("lse").shape, testing::ElementsAre(4, 100));
  const AttendOutput written{.out = packed_like(run.batch.q, writable(file.at("out").bytes.data())),
                             .lse = static_cast<float*>(writable(file.at("lse").bytes.data()))};
  EXPECT_TRUE(passes(check_answer(run.batch, written, {.causal = true, .scale = 0.2})));
}

HEADROOM_ON_EVERY_BACKEND(AttendCommand);

/// Two sequences with room for 50 tokens, with NaN in the padding on their left.
struct PaddedRun : AttendRun {
  PaddedBatch padded{{.seqlens_q = {50, 50}, .heads = 4, .key_heads = 2, .dim = 64}, {7, 45}, {7, 45}, true};

  PaddedRun() {
    batch = padded.batch();
    tensors = {{"q", tensor_of(batch.q)}, {"k", tensor_of(batch.k)}, {"v", tensor_of(batch.v)}};
    for (auto& [name, tensor] : tensors) tensor.shape = {2, 50, tensor.shape[1], tensor.shape[2]};
    tensors["seqlens"] = tensor_of(batch.seqlens_q);
  }
};

TEST(AttendFile, MayBePaddedAndTakeAWindowAndASoftcap) {
  const PaddedRun run;
  const auto path = run.scratch.path("out.safetensors");
  const Outcome outcome = run.with({"--pads-left", "--window", "-1,3", "--softcap", "1.5", "-o", path});
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("padded on the left, window -1,3, softcap 1.5"));

  const io::SafetensorsFile file(path);
  ASSERT_THAT(file.at("out").shape, testing::ElementsAre(2, 50, 4, 64));
  ASSERT_THAT(file.at("lse").shape, testing::ElementsAre(2, 4, 50));
  const auto* written = static_cast<float*>(writable(file.at("lse").bytes.data()));
  std::vector<float> lse(400);
  for (int i = 0; i < 400; ++i) lse[i / 50 % 4 * 100 + i / 200 * 50 + i % 50] = written[i];
  const AttendOutput output{.out = packed_like(run.batch.q, writable(file.at("out").bytes.data())),
                            .lse = lse.data()};
  EXPECT_TRUE(passes(check_answer(run.batch, output, {.window = {-1, 3}, .softcap = 1.5})));
}

TEST(AttendFile, GetsItsGradientsWithBackward) {
  PaddedRun run;
  expect_exit(run.with({"--pads-left", "--backward"}), 2, "d_out");
  run.tensors["d_out"] = run.tensors["k"];
  expect_exit(run.with({"--pads-left", "--backward"}), 2, "BF16 [2, 50, 4, 64], as out is");
  run.tensors["d_out"] = run.tensors["q"];
  std::vector<float> bias(50, 0.5F);
  std::vector<float> d_lse(400);
  const std::vector<float> sinks{1, 2, 3, 4};
  d_lse[99] = 3;  // Sequence 0, head 1, the last token.
  const auto floats = [](std::vector<std::int64_t> shape, std::span<const float> values) {
    return io::Tensor{"F32", std::move(shape), std::as_bytes(values)};
  };
  run.tensors.insert(
      {{"mask", floats({50}, bias)}, {"sinks", floats({4}, sinks)}, {"d_lse", floats({2, 4, 50}, d_lse)}});
  const auto path = run.scratch.path("out.safetensors");
  const Outcome outcome = run.with(
      {"--pads-left", "--backward", "--dropout", "0.2", "--dropout-seed", "9", "--json", "-o", path});
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_EQ(nlohmann::json::parse(outcome.out)["backward"]["check"]["passed"], true);

  AttendBatch batch = run.batch;
  batch.cu_seqlens_q = batch.cu_seqlens_k = {};
  for (auto* heads : {&batch.q, &batch.k, &batch.v})
    *heads = {heads->data, 50, heads->heads, heads->dim, heads->token_stride, heads->head_stride, 2};
  batch.mask = {bias.data(), ElementType::kFloat32};
  batch.sinks = sinks;
  std::swap(d_lse[99], d_lse[149]);
  const AttendOptions options{.dropout = 0.2, .dropout_seed = 9};
  const OutputBuffer answer = answer_on(Device::cpu(), batch, options);
  const io::SafetensorsFile file(path);
  ASSERT_THAT(file.at("dk").shape, testing::ElementsAre(2, 50, 2, 64));
  ASSERT_THAT(file.at("d_mask").shape, testing::ElementsAre(50));
  const auto data = [&](const char* name) { return writable(file.at(name).bytes.data()); };
  const BackwardTensors written{{answer.output().out, answer.output().lse, batch.q, d_lse.data()},
                                {packed_like(batch.q, data("dq")),
                                 packed_like(batch.k, data("dk")),
                                 packed_like(batch.v, data("dv")),
                                 {data("d_mask")},
                                 static_cast<float*>(data("d_sinks"))}};
  EXPECT_TRUE(passes(check_every_row(make_job(batch, written, options), 2)));
}

TEST(AttendFile, MustDescribeItsPaddingRightly) {
  PaddedRun run;
  expect_exit(run.with({}), 2, "q[0, 0, 0, 0] is NaN");
  const std::array<std::int64_t, 2> too_long{7, 51};
  run.tensors["seqlens_k"] = tensor_of<std::int64_t>(too_long);
  expect_exit(run.with({}), 2, "the key length at index 1 is 51, but it must be 0 to 50");
  run.tensors["seqlens_k"] = tensor_of<std::int64_t>({});
  expect_exit(run.with({}), 2, "seqlens_k is I64 [0], but it must be [2]");
  run.tensors.erase("seqlens_k");
  run.tensors["attention_mask"] = run.tensors["seqlens"];
  run.tensors.erase("seqlens");
  expect_exit(run.with({}), 2, "from seqlens, not from attention_mask");
  run.tensors["v"].shape = {4, 25, 2, 64};
  expect_exit(run.with({}), 2, "v is BF16 [4, 25, 2, 64], but it must be [2, length, heads, dim]");
  run.tensors["q"] = {.dtype = "BF16", .shape = {2'000'000'000, 0, 4, 64}};
  expect_exit(run.with({}), 2, "with no zero");
}

io::Tensor tensor_of(const char* dtype, std::vector<std::int64_t> shape, const void* data,
                     std::size_t bytes) {
  for (const std::int64_t extent : shape) bytes *= extent;
  return {.dtype = dtype, .shape = std::move(shape), .bytes = {static_cast<const std::byte*>(data), bytes}};
}

/// Two sequences of 20 queries on 90 keys, with four heads on two.
struct SceneRun : AttendRun {
  Scene scene;

  explicit SceneRun(Layout key_layout, const SceneMask& mask = {})
      : scene({.queries = {20, 20},
               .keys = {90, 90},
               .key_layout = key_layout,
               .heads = 4,
               .key_heads = 2,
               .value_dim = 24,
               .mask = mask,
               .slopes = Slopes::kOfSequences,
               .has_sinks = true}) {
    batch = scene.batch();
    const auto whole = [&](const Heads& view) {
      return tensor_of("BF16",
                       {key_layout == Layout::kPaged ? view.entries : 2, view.tokens, view.heads, view.dim},
                       view.data, 2);
    };
    tensors = {{"q", whole(batch.q)},
               {"k", whole(batch.k)},
               {"v", whole(batch.v)},
               {"alibi_slopes", tensor_of("F32", {2, 4}, batch.alibi_slopes.data(), 4)},
               {"sinks", tensor_of("F32", {4}, batch.sinks.data(), 4)}};
    if (key_layout == Layout::kPaged) {
      tensors["block_table"] = tensor_of("I32", {2, 6}, batch.block_table.data(), 4);
      tensors["seqlens_k"] = tensor_of(batch.seqlens_k);
    }
    // The command takes no NaN among the real tokens, even where a mask hides it.
    for (const Heads& view : {batch.k, batch.v}) {
      for (std::int64_t i = 0; mask.pattern != Pattern::kNone && i < element_count(view); ++i) {
        if (std::isnan(load_element(batch.type, view.data, i)))
          store_element(batch.type, writable(view.data), i, 1);
      }
    }
  }

  void expect_right(const std::string& words) const {
    const auto path = scratch.path("out.safetensors");
    const Outcome outcome = with({"-o", path});
    ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
    EXPECT_THAT(
        outcome.out,
        HasSubstr("2 sequences, 40 tokens, 4 heads on 2 of size 16, bf16, values of size 24, " + words));
    const io::SafetensorsFile file(path);
    ASSERT_THAT(file.at("out").shape, testing::ElementsAre(2, 20, 4, 24));
    EXPECT_TRUE(passes(
        check_answer(batch, {.out = packed_output(batch, writable(file.at("out").bytes.data()))}, {})));
  }
};

TEST(AttendFile, MayHoldAMaskOrABiasThatBroadcasts) {
  SceneRun masked(Layout::kPadded, {Pattern::kNoise, std::nullopt, "sk"});
  masked.tensors["mask"] = tensor_of("U8", {2, 1, 1, 90}, masked.batch.mask.data, 1);
  masked.expect_right("a mask, ALiBi, sinks");
  SceneRun biased(Layout::kPadded, {Pattern::kNoise, ElementType::kFloat32, "hqk"});
  biased.tensors["mask"] = tensor_of("F32", {4, 20, 90}, biased.batch.mask.data, 4);
  biased.expect_right("a bias");
  const auto* bias = static_cast<const float*>(biased.batch.mask.data);
  std::vector<double> wide(bias, bias + std::ptrdiff_t{4} * 20 * 90);
  std::ranges::replace(wide, -FLT_MAX, -DBL_MAX);
  biased.tensors["mask"] = tensor_of("F64", {4, 20, 90}, wide.data(), 8);
  biased.expect_right("a bias");
}

TEST(AttendFile, MustHoldAClearMaskAndGoodSlopesAndSinks) {
  SceneRun run(Layout::kPadded);
  std::vector<float> numbers(1800);
  const auto expect_refused = [&](const char* name, const char* dtype, const std::vector<std::int64_t>& shape,
                                  const char* cause) {
    const io::Tensors before = run.tensors;
    run.tensors[name] = tensor_of(dtype, shape, numbers.data(), 4);
    expect_exit(run.with({}), 2, cause);
    run.tensors = before;
  };
  expect_refused("mask", "F32", {20, 89},
                 "mask is F32 [20, 89], but it must be [2, 4, 20, 90], or broadcast to that");
  expect_refused("mask", "F32", {2, 90}, "all four axes");
  expect_refused("mask", "I32", {20, 90}, "BOOL or U8, or a bias");
  expect_refused("alibi_slopes", "F32", {4, 2}, "must be [4] or [2, 4]");
  expect_refused("sinks", "F32", {2}, "must be [4]");
  numbers[3] = HUGE_VALF;
  expect_refused("mask", "F32", {20, 90}, "mask[0, 3] is infinite");
  numbers[3] = NAN;
  expect_refused("alibi_slopes", "F32", {4}, "alibi_slopes[3] is NaN");
  expect_refused("sinks", "F32", {4}, "sinks[3] is NaN");
  AttendRun packed;
  packed.tensors["mask"] = tensor_of("F32", {100}, numbers.data(), 4);
  expect_exit(packed.with({}), 2, "a mask needs q, k and v of [sequences, length, heads, dim]");
}

TEST(AttendFile, MayHoldPagesWithTheirLengths) {
  SceneRun run(Layout::kPaged);
  run.expect_right("pages of 16");
  run.scene.block_table[7] = 12;
  expect_exit(run.with({}), 2, "page 1 of sequence 1 is number 12, but k has 12 pages");
  run.tensors.erase("seqlens_k");
  expect_exit(run.with({}), 2, "a block table needs the lengths in seqlens_k");
}

TEST(AttendFile, MayHoldOneListOfWideOffsetsAndMisalignedData) {
  AttendRun run;
  const std::array<std::int64_t, 3> offsets{0, 70, 98};
  run.tensors.erase("cu_seqlens_q");
  run.tensors.erase("cu_seqlens_k");
  run.tensors["cu_seqlens"] = tensor_of<std::int64_t>(offsets);
  run.tensors["a_flag"] = {.dtype = "U8", .shape = {1}, .bytes = run.tensors["q"].bytes.first(1)};
  const Outcome outcome = run.with({});
  expect_exit(outcome, 0, "2 tokens of q lie after the last offset");
  EXPECT_THAT(outcome.out, HasSubstr("check   passed"));
}

TEST(AttendFile, MustBeThereAndWhole) {
  const AttendRun run;
  ASSERT_EQ(run.with({}).exit_code, 0);
  const std::string whole = test::contents_of(run.scratch.path("batch.safetensors"));
  expect_exit(test::run_headroom({"attend", run.scratch.path("absent")}), 2, "absent: No such file");
  expect_exit(test::run_headroom({"attend", run.scratch.file("empty", "")}), 2, "empty: the file is empty");
  expect_exit(test::run_headroom({"attend", run.scratch.file("cut", whole.substr(0, whole.size() - 1))}), 2,
              "cut: the file is truncated");
}

TEST(AttendFile, MustHoldTheRightTensors) {
  AttendRun run;
  run.tensors["cu_seqlens_k"].dtype = "F32";
  expect_exit(run.with({}), 2, "cu_seqlens_k is F32 [4], but it must be I32 or I64");
  run.tensors.erase("cu_seqlens_k");
  expect_exit(run.with({}), 2, R"(no tensor "cu_seqlens_k")");
  run.tensors["v"].dtype = "F16";
  expect_exit(run.with({}), 2, "v is F16 [100, 2, 64], but it must be BF16, as q is");
  run.tensors["q"].shape = {100, 256};
  expect_exit(run.with({}), 2, "q is BF16 [100, 256], but it must be [tokens, heads, dim]");
}

TEST(AttendFile, MustHoldGoodOffsetsAndFiniteNumbers) {
  AttendRun run;
  store_element(run.batch.type, writable(row_of(run.batch.type, run.batch.v, 71, 1)), 5, NAN);
  expect_exit(run.with({}), 2, "batch.safetensors: v[71, 1, 5] is NaN");
  const std::array<std::int32_t, 4> offsets{0, 70, 60, 100};
  run.tensors["cu_seqlens_q"] = tensor_of<std::int32_t>(offsets);
  expect_exit(run.with({}), 2, "batch.safetensors: the query offsets fall from 70 to 60 at index 2");
}

TEST(AttendExit, IsOneWhenScoresOverflowAndTheOldOutputStays) {
  const AttendRun run;
  store_element(run.batch.type, writable(run.batch.q.data), 0, 1e30F);
  store_element(run.batch.type, writable(run.batch.k.data), 0, 1e30F);
  const auto path = run.scratch.file("out.safetensors", "earlier");
  expect_exit(run.with({"-o", path}), 1, "failed its check");
  EXPECT_EQ(test::contents_of(path), "earlier");
}

TEST(AttendExit, NamesABadFlagOrAMissingGpu) {
  const AttendRun run;
  expect_exit(run.with({"--casual"}), 2, "--casual");
  expect_exit(run.with({"--window", "5"}), 2, "--window");
  expect_exit(run.with({"--window", "5,-2"}), 2, "each side of the window");
  expect_exit(run.with({"--softcap", "-1"}), 2, "softcap must be");
  expect_exit(run.with({"--pads-left"}), 2, "padding on the left needs");
  expect_exit(run.with({"--scale", "-1"}), 2, "scale must be positive");
  expect_exit(run.with({"--device", "gpu"}, {"CUDA_VISIBLE_DEVICES="}), 3, "no GPU is available");
}

}  // namespace
}  // namespace headroom::attention
