// What only a batch that lies on a GPU can show.
#include <cuda_runtime.h>

#include <array>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "attention/forward/backends.hpp"
#include "base/random.hpp"
#include "runtime/cuda/calls.hpp"
#include "support/errors.hpp"

namespace headroom::attention {
namespace {

class AttendOnGpu : public OnEveryBackend {
 protected:
  static GpuQueue queue() { return gpu_queue(0); }

  static void overwrite(std::span<const std::int32_t> on_gpu, const std::vector<std::int32_t>& offsets) {
    gpu_runtime().copy(queue(), writable(on_gpu.data()), offsets.data(), on_gpu.size_bytes());
    gpu_runtime().synchronize(queue());
  }
};

TEST_P(AttendOnGpu, WaitsOnlyWhenAskedToCheck) {
  const RandomBatch input({.seqlens_q = {100, 200}});
  const UploadedBatch copy(input.batch(), queue());
  const AttendResult queued = attend(copy.batch(), copy.output(), on_backend());
  EXPECT_FALSE(queued.seconds || queued.check);
  const AttendResult checked = attend(copy.batch(), copy.output(), on_backend({.check = true}));
  EXPECT_GT(checked.seconds.value_or(0), 0);
  EXPECT_TRUE(passes(checked.check.value_or(AttendCheck{})));
}

TEST_P(AttendOnGpu, NamesItsMethod) {
  const RandomBatch input({.seqlens_q = {100}});
  const UploadedBatch copy(input.batch(), queue());
  const std::string_view method = attend(copy.batch(), copy.output(), on_backend()).method;
  const bool has_wgmma = HEADROOM_BUILT_FOR_SM90A && allows_hopper_kernels(0) && !GetParam().portable;
  if (std::getenv("CUDA_FORCE_PTX_JIT") != nullptr && has_wgmma)
    GTEST_SKIP() << "the driver chooses the code";
  EXPECT_EQ(method, has_wgmma ? "wgmma" : "mma.sync");
}

TEST_P(AttendOnGpu, ReplaysFromAGraphWithNewOffsets) {
  const RandomBatch input({.seqlens_q = {100, 200}, .heads = 2});
  const UploadedBatch copy(input.batch(), queue());
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  cuda::check(cudaStreamCreate(&stream), "creating a stream");
  const cuda::Owned<cudaStream_t, cudaStreamDestroy> owned_stream(stream);
  cuda::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "starting a capture");
  attend(copy.batch(), copy.output(), on_backend({.causal = true, .stream = stream}));
  cuda::check(cudaStreamEndCapture(stream, &graph), "ending a capture");
  const cuda::Owned<cudaGraph_t, cudaGraphDestroy> owned_graph(graph);
  cuda::check(cudaGraphInstantiate(&replay, graph, 0), "instantiating a graph");
  const cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy> owned_replay(replay);

  const std::vector<std::int32_t> offsets{0, 290, 295};
  overwrite(copy.batch().cu_seqlens_q, offsets);
  overwrite(copy.batch().cu_seqlens_k, offsets);
  cuda::check(cudaGraphLaunch(replay, stream), "launching a graph");
  AttendBatch batch = input.batch();
  batch.cu_seqlens_q = batch.cu_seqlens_k = offsets;
  const OutputBuffer answer(batch);
  copy.download(answer.output());
  EXPECT_TRUE(is_answer(batch, answer.output(), {.causal = true}));
}

TEST_P(AttendOnGpu, TakesOffsetsAndLengthsFromTheHost) {
  const PaddedBatch input({.seqlens_q = {70, 9}, .heads = 2}, {66, 9}, {70, 2}, false);
  const AttendBatch host = input.batch();
  const UploadedBatch copy(host, queue());
  const OutputBuffer answer(host);
  gpu_runtime().fill(queue(), copy.output().out.data, kPoison, answer.out().size());
  AttendBatch batch = host;
  batch.q = copy.batch().q;
  batch.k = copy.batch().k;
  batch.v = copy.batch().v;
  batch.device = device();
  attend(batch, copy.output(), on_backend());
  copy.download(answer.output());
  EXPECT_TRUE(is_answer(host, answer.output()));
}

TEST_P(AttendOnGpu, WritesNothingOutsideTheOutputOnBadOffsetsOrLengths) {
  constexpr int kMargin = 256;
  constexpr int kTokens = 300;
  constexpr int kHeads = 2;
  const std::vector<int> lengths{100, 100, 100};
  const PaddedBatch input(
      {.seqlens_q = lengths, .heads = kHeads, .key_heads = 1, .spare_tokens = 2 * kMargin}, lengths, lengths,
      false);
  const UploadedBatch copy(input.batch(), queue());
  const OutputBuffer answer(input.batch());
  gpu_runtime().fill(queue(), copy.output().out.data, kPoison, answer.out().size());
  gpu_runtime().fill(queue(), copy.output().lse, kPoison, answer.lse().size_bytes());
  AttendBatch batch = copy.batch();
  batch.q.tokens = batch.k.tokens = batch.v.tokens = kTokens;
  const AttendOutput middle{.out = packed_like(batch.q, row_of(batch.type, copy.output().out, kMargin, 0)),
                            .lse = copy.output().lse + std::ptrdiff_t{kHeads} * kMargin};
  const std::array arrays{batch.cu_seqlens_q, batch.cu_seqlens_k, batch.seqlens_q, batch.seqlens_k};
  for (int seed = 0; seed < 300; ++seed) {
    const auto draw = [seed](int position) { return random_bits(seed, 100 + position); };
    std::vector<std::int32_t> numbers = random_lengths(4, -200, 600, seed);
    if (draw(0) % 2 == 0) numbers[draw(1) % 4] = static_cast<std::int32_t>(draw(2));
    overwrite(arrays.at(draw(3) % 4), numbers);
    AttendBatch call = batch;
    call.pads_left = draw(4) % 2 == 0;
    if (draw(5) % 2 == 0) call.seqlens_q = call.seqlens_k = {};
    const AttendWindow window{.left = draw(6) % 2 == 0 ? -1 : 40};
    attend(call, middle, on_backend({.causal = draw(7) % 2 == 0, .window = window}));
    ASSERT_NO_THROW(gpu_runtime().synchronize(queue())) << "seed " << seed;
  }
  copy.download(answer.output());
  for (const auto bytes : {answer.out(), std::as_writable_bytes(answer.lse())}) {
    const std::size_t margin = bytes.size() / (kTokens + 2 * kMargin) * kMargin;
    EXPECT_EQ(std::ranges::count(bytes.first(margin), std::byte{kPoison}), margin);
    EXPECT_EQ(std::ranges::count(bytes.last(margin), std::byte{kPoison}), margin);
  }
  EXPECT_ERROR(attend(batch, middle, on_backend({.check = true})), InputError, "offsets");
}

TEST_P(AttendOnGpu, TakesStridedViewsAndLeavesTheGapsAlone) {
  constexpr std::int64_t kDim = 72;
  constexpr std::int64_t kTokens = 290;
  // Heads first, as [heads, tokens, dim] is; every other head; and one head repeated.
  const auto strided = [](AttendBatch batch) {
    batch.q = {batch.q.data, kTokens, 4, kDim, kDim, kTokens * kDim};
    batch.k = {batch.k.data, kTokens, 2, kDim, batch.k.token_stride, 2 * kDim};
    batch.v = {batch.v.data, kTokens, 2, kDim, batch.v.token_stride, 0};
    return batch;
  };
  const auto with_gaps = [](const AttendOutput& room) {
    return AttendOutput{.out = {room.out.data, kTokens, 4, kDim, 8 * kDim, 2 * kDim}};
  };
  const RandomBatch input({.seqlens_q = {20, kTokens - 20}, .heads = 8, .dim = kDim});
  const UploadedBatch copy(input.batch(), queue());
  const OutputBuffer room(input.batch());
  gpu_runtime().fill(queue(), copy.output().out.data, kPoison, room.out().size());
  attend(strided(copy.batch()), with_gaps(copy.output()), on_backend({.causal = true}));
  copy.download(room.output());
  EXPECT_TRUE(is_answer(strided(input.batch()), with_gaps(room.output()), {.causal = true}));
  constexpr std::size_t kHeadBytes = 2 * kDim;
  for (std::size_t gap = kHeadBytes; gap < room.out().size(); gap += 2 * kHeadBytes) {
    ASSERT_EQ(std::ranges::count(room.out().subspan(gap, kHeadBytes), std::byte{kPoison}), kHeadBytes) << gap;
  }
}

TEST_P(AttendOnGpu, TakesViewsOfOneTensorPastTwoToThe31Elements) {
  constexpr int kTokens = 140;
  constexpr std::int64_t kStride = std::int64_t{1} << 24;
  constexpr std::size_t kBytes = kTokens * kStride * 2;
  if (gpu_runtime().available_bytes(0) < 2 * kBytes) GTEST_SKIP() << "this GPU has too little memory";
  const RandomBatch input({.seqlens_q = {130, kTokens - 130}, .heads = 2});
  const AttendBatch host = input.batch();
  const UploadedBatch copy(host, queue());
  const DeviceBuffer<std::byte> fused(queue(), kBytes);
  const auto row_bytes = static_cast<std::size_t>(byte_offset(host.type, host.q, 1, 0));
  const auto part = [&](int index) {
    return HeadsView<void>{fused.data() + index * row_bytes, kTokens, host.q.heads, host.q.dim, kStride};
  };
  const auto copy_rows = [&](const Heads& from, const HeadsView<void>& to) {
    for (int token = 0; token < kTokens; ++token) {
      gpu_runtime().copy(queue(), row_of(host.type, to, token, 0), row_of(host.type, from, token, 0),
                         row_bytes);
    }
  };
  AttendBatch batch = copy.batch();
  int index = 0;
  for (Heads* view : {&batch.q, &batch.k, &batch.v}) {
    copy_rows(*view, part(index));
    *view = part(index++);
  }
  attend(batch, {.out = part(index), .lse = copy.output().lse}, on_backend());
  copy_rows(part(index), copy.output().out);
  const OutputBuffer answer(host);
  copy.download(answer.output());
  EXPECT_TRUE(is_answer(host, answer.output()));
}

TEST_P(AttendOnGpu, RefusesWhatTheKernelCannotTake) {
  const RandomBatch wide({.seqlens_q = {8}, .type = ElementType::kFloat32});
  EXPECT_ERROR(answer_to(wide.batch()), InputError, "not fp32");
  const RandomBatch huge({.seqlens_q = {8}, .dim = 264});
  EXPECT_ERROR(answer_to(huge.batch()), InputError, "up to 256, not 264");
}

TEST_P(AttendOnGpu, LeavesFloat32ToTheCpuAndSaysWhy) {
  const RandomBatch starter({.seqlens_q = {8}});
  attend(starter.batch(), OutputBuffer(starter.batch()).output(), on_backend());
  const RandomBatch input({.seqlens_q = {1024}, .heads = 2, .type = ElementType::kFloat32});
  const OutputBuffer answer(input.batch());
  const AttendResult result =
      attend(input.batch(), answer.output(), {.portable = GetParam().portable, .threads = 1});
  EXPECT_EQ(result.device, Device::cpu());
  EXPECT_THAT(result.fallback, testing::HasSubstr("fp32"));
}

INSTANTIATE_TEST_SUITE_P(, AttendOnGpu, testing::Values(kBestGpuBackend, kPortableGpuBackend),
                         backend_suffix);

}  // namespace
}  // namespace headroom::attention
