// Every element of every gradient against the FP64 reference, on every back end.
#include <gmock/gmock.h>

#include <cmath>
#include <string>
#include <vector>

#include "attention/backward/check.hpp"
#include "attention/backward/training_scene.hpp"
#include "attention/forward/backends.hpp"
#include "attention/forward/cpu/tile_kernel.hpp"
#include "attention/forward/random_scene.hpp"

namespace headroom::attention {
namespace {

class AttendBackward : public OnEveryBackend {
 protected:
  static testing::AssertionResult trains(const SceneShape& shape, const AttendOptions& options = {},
                                         const Wanted& wanted = {}) {
    TrainingScene scene(shape, wanted);
    scene.run(on_backend(options));
    return scene.is_right(on_backend(options));
  }

  static SceneShape unpaged(SceneShape shape) {
    if (shape.key_layout == Layout::kPaged) shape.key_layout = shape.query_layout;
    return shape;
  }
};

TEST_P(AttendBackward, InEachLayoutWithEmptySequencesAndRowsWithoutKeys) {
  for (const Layout queries : {Layout::kPacked, Layout::kPadded}) {
    for (const Layout keys : {Layout::kPacked, Layout::kPadded}) {
      for (const bool pads_left : {false, true}) {
        const SceneShape shape{.queries = {200, 0, 30, 9},
                               .keys = {140, 5, 70, 0},
                               .query_layout = queries,
                               .key_layout = keys,
                               .pads_left = pads_left,
                               .key_heads = 1};
        EXPECT_TRUE(trains(shape, {.causal = true}));
        EXPECT_TRUE(trains(shape, {.window = {20, 70}}, {.through_lse = true}));
      }
    }
  }
}

TEST_P(AttendBackward, InEachTypeAndHeadSize) {
  for (const ElementType type : types()) {
    for (const auto& [dim, value_dim] :
         {std::pair{1, 1}, {37, 37}, {64, 64}, {96, 96}, {128, 128}, {192, 128}, {24, 256}}) {
      const SceneShape shape{.queries = {135, 3},
                             .query_layout = Layout::kPacked,
                             .heads = 1,
                             .dim = dim,
                             .value_dim = value_dim,
                             .type = type};
      EXPECT_TRUE(trains(shape, {.causal = true}));
      EXPECT_TRUE(trains(shape, {.causal = true, .softcap = 2}));
    }
  }
}

TEST_P(AttendBackward, OnLongSequencesOfWideHeads) {
  for (const ElementType type : types()) {
    EXPECT_TRUE(trains({.queries = {290, 10}, .key_heads = 1, .dim = 72, .type = type}, {.window = {90, 0}}));
  }
}

TEST_P(AttendBackward, OnManyShortSequences) {
  EXPECT_TRUE(
      trains({.queries = random_lengths(40, 0, 50), .query_layout = Layout::kPacked}, {.causal = true}));
  EXPECT_TRUE(trains({.queries = random_lengths(40, 0, 50),
                      .keys = random_lengths(40, 0, 30, 2),
                      .query_layout = Layout::kPacked},
                     {.dropout = 0.2}));
}

TEST_P(AttendBackward, WithManyQueriesOnFewKeys) {
  for (const Layout layout : {Layout::kPacked, Layout::kPadded}) {
    const SceneShape shape{
        .queries = {700, 90}, .keys = {70, 20}, .query_layout = layout, .heads = 6, .key_heads = 1, .dim = 8};
    EXPECT_TRUE(trains(shape));
    EXPECT_TRUE(trains(shape, {.dropout = 0.2}));
  }
}

TEST_P(AttendBackward, WithHiddenOpenAndPartialBlocksOfEachType) {
  for (const auto type : kMaskTypes) {
    EXPECT_TRUE(trains({.queries = {400},
                        .keys = {520},
                        .heads = 1,
                        .dim = 8,
                        .mask = {.pattern = Pattern::kBlocks, .bias_type = type, .hides_nan = false}}));
    EXPECT_TRUE(trains({.queries = {70, 200},
                        .keys = {301, 133},
                        .pads_left = true,
                        .key_heads = 1,
                        .dim = 8,
                        .mask = {Pattern::kBlocks, type, "sqk"}},
                       {.causal = true}));
  }
}

TEST_P(AttendBackward, WithRowsOfOnlyTheLowestNumberAndRowsThatSeeNothing) {
  for (const ElementType type : types()) {
    for (const auto mask_type : kMaskTypes)
      EXPECT_TRUE(trains({.queries = {24},
                          .keys = {100},
                          .dim = 64,
                          .type = type,
                          .mask = {.pattern = Pattern::kNoise,
                                   .bias_type = mask_type,
                                   .hides_nan = type == ElementType::kFloat16}}));
  }
}

TEST_P(AttendBackward, SumsTheGradientOfABiasAlongTheAxesItLacks) {
  for (const char* axes : {"", "k", "q", "h", "sk", "hk", "qk", "kq", "hqk", "sqk", "qhsk", "shq"}) {
    const SceneShape shape{.queries = {70, 19},
                           .keys = {40, 36},
                           .heads = 4,
                           .key_heads = 2,
                           .dim = 8,
                           .mask = {Pattern::kNoise, ElementType::kFloat32, axes, false, false}};
    EXPECT_TRUE(trains(shape, {.softcap = 4, .dropout = 0.1}, {.through_lse = true})) << axes;
    EXPECT_TRUE(trains(shape, {.causal = true}, {.bias_axes = "shqk"})) << axes;
  }
}

TEST_P(AttendBackward, WithAlibiAndSinks) {
  for (const Layout layout : {Layout::kPacked, Layout::kPadded}) {
    for (const Slopes slopes : {Slopes::kNone, Slopes::kOfHeads, Slopes::kOfSequences}) {
      const SceneShape shape{.queries = {140, 0, 30, 9},
                             .keys = {100, 5, 11, 0},
                             .query_layout = layout,
                             .heads = 3,
                             .slopes = slopes,
                             .has_sinks = slopes != Slopes::kOfHeads};
      EXPECT_TRUE(trains(shape, {.causal = slopes == Slopes::kNone}, {.through_lse = true}));
    }
  }
}

TEST_P(AttendBackward, WithoutQueriesKeysOrSequences) {
  const SceneMask mask{Pattern::kNoise, ElementType::kFloat16, "h"};
  EXPECT_TRUE(trains({.queries = {0, 0}, .keys = {9, 9}, .mask = mask, .has_sinks = true}));
  EXPECT_TRUE(trains({.queries = {9, 9}, .keys = {0, 0}, .mask = mask, .has_sinks = true}, {},
                     {.through_lse = true}));
  EXPECT_TRUE(trains({}));
  EXPECT_TRUE(trains({.query_layout = Layout::kPacked}));
}

TEST_P(AttendBackward, KeepsANanToItsOwnSequence) {
  const SceneShape shape{
      .queries = {30, 20, 40}, .query_layout = Layout::kPacked, .heads = 1, .type = ElementType::kFloat16};
  TrainingScene clean(shape);
  clean.run(on_backend());
  const std::vector<float> expected = clean.real_rows();
  for (int operand = 0; operand < 4; ++operand) {
    TrainingScene spoilt(shape);
    const AttendBatch batch = spoilt.scene.batch();
    const std::array views{batch.q, batch.k, batch.v, spoilt.tensors().upstream.d_out};
    store_element(shape.type, writable(row_of(shape.type, views.at(operand), 35, 0)), 2, NAN);
    spoilt.run(on_backend());
    std::vector<float> rows = spoilt.real_rows();
    const std::span middle =
        std::span(rows).subspan(std::size_t{3} * 30 * shape.dim, std::size_t{3} * 20 * shape.dim);
    EXPECT_TRUE(std::ranges::any_of(middle, [](float value) { return std::isnan(value); })) << operand;
    std::copy_n(expected.begin() + (middle.data() - rows.data()), middle.size(), middle.begin());
    EXPECT_THAT(rows, testing::Pointwise(testing::FloatNear(3e-3F), expected)) << operand;
  }
}

TEST_P(AttendBackward, DropsTheSameWeightsInEveryLayoutAndOnTheCpu) {
  SceneShape shape{.queries = {40, 3, 17},
                   .keys = {90, 70, 5},
                   .query_layout = Layout::kPacked,
                   .type = ElementType::kFloat16};
  AttendOptions options{.device = Device::cpu(), .dropout = 0.25, .dropout_seed = 11};
  const auto rows = [&shape](const AttendOptions& chosen) {
    TrainingScene scene(shape);
    scene.run(chosen);
    return scene.real_rows();
  };
  const auto is_the_same = testing::Pointwise(testing::FloatNear(1e-2F), rows(options));
  shape.pads_left = true;
  for (const Layout layout : {Layout::kPacked, Layout::kPadded}) {
    shape.query_layout = shape.key_layout = layout;
    EXPECT_THAT(rows(on_backend(options)), is_the_same);
  }
  ++options.dropout_seed;
  EXPECT_THAT(rows(on_backend(options)), testing::Not(is_the_same));
}

TEST_P(AttendBackward, IsCheckedWhereItLiesAndTakenFromTheHost) {
  TrainingScene scene({.queries = {60, 40},
                       .keys = {90, 130},
                       .value_dim = 24,
                       .is_unaligned = true,
                       .heads_first = true,
                       .mask = {Pattern::kNoise, ElementType::kFloat32, "hqk", true},
                       .has_sinks = true},
                      {.through_lse = true});
  const AttendOptions options = on_backend({.check = true, .dropout = 0.1});
  EXPECT_TRUE(passes(scene.run(options).check.value_or(AttendCheck{})));
  scene.poison_gradients();
  const auto [upstream, gradients] = scene.tensors();
  EXPECT_EQ(attend_backward(scene.scene.batch(), upstream, gradients, options).device, device());
  EXPECT_TRUE(scene.is_right(options));
}

TEST_P(AttendBackward, OnMoreTilesThanRunAtOnce) {
  const int scale = device().is_gpu() ? 8 : 1;
  for (const std::vector<int>& lengths :
       {random_lengths(40 * scale, 0, 128), random_lengths(3 * scale, 64, 900), {1700}}) {
    TrainingScene scene({.queries = lengths,
                         .query_layout = Layout::kPacked,
                         .heads = 4,
                         .key_heads = 2,
                         .dim = 16 * scale,
                         .type = ElementType::kFloat16});
    const AttendOptions options = on_backend({.causal = true, .check = true});
    EXPECT_TRUE(passes(scene.run(options).check.value_or(AttendCheck{})));
    const std::vector<float> rows = scene.real_rows();
    scene.run({.causal = true, .device = Device::cpu(), .threads = device().is_gpu() ? 0 : 1});
    const auto is_near = [tolerance = device().is_gpu() ? 2e-2F : 0](float a, float b) {
      return std::abs(a - b) <= tolerance;
    };
    EXPECT_TRUE(std::ranges::equal(rows, scene.real_rows(), is_near));
  }
}

TEST_P(AttendBackward, AtRandomAndRepeatsBitForBit) {
  const std::uint64_t seeds = device().is_gpu() ? 100 : 30;
  for (std::uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    RandomScene draw(seed);
    TrainingScene scene(unpaged(draw.shape()), {.through_lse = seed % 3 == 0});
    AttendOptions options = on_backend(draw.options());
    options.dropout = seed % 4 == 1 ? 0.2 : 0;
    options.threads = 1;
    scene.run(options);
    EXPECT_TRUE(scene.is_right(options));
    const std::vector<std::byte> first = scene.bits();
    options.threads = 3;
    scene.run_backward(options);
    EXPECT_TRUE(scene.bits() == first) << "seed " << seed;
  }
}

TEST_P(AttendBackward, StaysInBoundsWhateverItsIndicesOnAGpuHold) {
  if (!device().is_gpu()) GTEST_SKIP() << "indices on the host are validated";
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    RandomScene draw(seed);
    TrainingScene scene(unpaged(draw.shape()));
    spoil_indices(scene.scene, seed);
    ASSERT_NO_THROW(scene.run(on_backend(draw.options()))) << "seed " << seed;
    ASSERT_TRUE(scene.kept_to_its_gradients()) << "seed " << seed;
  }
}

HEADROOM_ON_EVERY_BACKEND(AttendBackward);

TEST(AttendBackwardOnCpu, IsRightInFloat32WithEveryInstructionSet) {
  cpu::with_each_instruction_set([] {
    for (const bool is_plain : {true, false}) {
      TrainingScene scene({.queries = {105, 2},
                           .keys = {75, 130},
                           .key_heads = 1,
                           .dim = is_plain ? 70 : 5,
                           .value_dim = 19,
                           .type = ElementType::kFloat32,
                           .mask = {is_plain ? Pattern::kNone : Pattern::kNoise, ElementType::kFloat32}});
      const AttendOptions options{.causal = true,
                                  .softcap = is_plain ? 0.0 : 5.0,
                                  .device = Device::cpu(),
                                  .dropout = is_plain ? 0 : 0.2};
      scene.run(options);
      EXPECT_TRUE(scene.is_right(options)) << cpu::instruction_set();
    }
  });
}

/// Small enough for compute-sanitizer.
TEST(EveryBackwardKernel, GivesTheRightGradients) {
  HEADROOM_NEEDS_GPU();
  std::vector<SceneShape> shapes{
      {.queries = {800}, .keys = {9}, .key_heads = 1},
      {.queries = {260, 20}, .keys = {130, 30}, .pads_left = true, .heads = 1, .dim = 128},
      {.queries = {140, 30}, .query_layout = Layout::kPacked, .heads = 1, .dim = 96},
      // Many queries take the largest tiles.
      {.queries = {2050}, .keys = {70}, .heads = 1, .dim = 128},
      {.queries = {2050}, .keys = {70}, .heads = 1, .dim = 256}};
  for (const int dim : {64, 128, 256}) {
    shapes.push_back({.queries = {140, 30}, .query_layout = Layout::kPacked, .heads = 1, .dim = dim});
    shapes.push_back({.queries = {70},
                      .keys = {130},
                      .heads = 1,
                      .dim = dim,
                      .mask = {Pattern::kNoise, kMaskTypes.at(dim == 128 ? 0 : 1), "shqk", false, dim == 64},
                      .has_sinks = true});
  }
  for (const SceneShape& shape : shapes) {
    for (const bool portable : {false, true}) {
      TrainingScene scene(shape);
      const AttendOptions options{
          .portable = portable, .device = Device::gpu(), .dropout = shape.has_sinks ? 0.1 : 0};
      scene.run(options);
      EXPECT_TRUE(scene.is_right(options));
    }
  }
}

}  // namespace
}  // namespace headroom::attention
