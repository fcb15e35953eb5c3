// Masks, biases, ALiBi, sinks, pages and odd shapes on every back end, alone and together.
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "attention/forward/backends.hpp"
#include "attention/forward/cpu/tile_kernel.hpp"
#include "attention/forward/naive.hpp"
#include "attention/forward/random_scene.hpp"

namespace headroom::attention {
namespace {

class AttendScene : public OnEveryBackend {
 protected:
  static testing::AssertionResult plays(const SceneShape& shape, const AttendOptions& options = {}) {
    Scene scene(shape);
    scene.run(on_backend(options));
    return scene.is_right(on_backend(options));
  }
};

TEST_P(AttendScene, WithHiddenOpenAndPartialBlocksOfEachType) {
  for (const auto type : kMaskTypes) {
    EXPECT_TRUE(
        plays({.queries = {400}, .keys = {776}, .heads = 1, .dim = 8, .mask = {Pattern::kBlocks, type}}));
    EXPECT_TRUE(plays({.queries = {70, 200},
                       .keys = {601, 333},
                       .pads_left = true,
                       .key_heads = 1,
                       .dim = 8,
                       .mask = {Pattern::kBlocks, type, "sqk"}},
                      {.causal = true}));
  }
}

TEST_P(AttendScene, WithRowsOfOnlyTheLowestNumberAndRowsThatSeeNothing) {
  for (const ElementType type : types()) {
    for (const auto mask_type : kMaskTypes) {
      EXPECT_TRUE(plays(
          {.queries = {24}, .keys = {264}, .dim = 64, .type = type, .mask = {Pattern::kNoise, mask_type}}));
    }
  }
}

TEST_P(AttendScene, WithAMaskThatIsBroadcastPermutedOrUnaligned) {
  for (const char* axes : {"", "k", "q", "sk", "hk", "qk", "kq", "hqk", "sqk", "qhsk", "kqhs", "shq"}) {
    for (const auto type : {kMaskTypes[0], kMaskTypes[1]}) {
      for (const bool is_unaligned : {false, true}) {
        EXPECT_TRUE(plays({.queries = {19, 19},
                           .keys = {136, 136},
                           .heads = 4,
                           .key_heads = 2,
                           .dim = 8,
                           .mask = {Pattern::kNoise, type, axes, is_unaligned}}))
            << axes;
      }
    }
  }
}

TEST_P(AttendScene, WithAlibiOrSinksInEachLayout) {
  for (const Layout layout : {Layout::kPacked, Layout::kPadded}) {
    const SceneShape plain{
        .queries = {140, 0, 30, 9}, .keys = {200, 5, 11, 0}, .query_layout = layout, .heads = 3};
    for (const Slopes slopes : {Slopes::kNone, Slopes::kOfHeads, Slopes::kOfSequences}) {
      SceneShape shape = plain;
      shape.slopes = slopes;
      shape.has_sinks = slopes != Slopes::kOfHeads;
      EXPECT_TRUE(plays(shape, {.causal = true}));
      EXPECT_TRUE(plays(shape, {.softcap = 3}));
    }
  }
}

TEST_P(AttendScene, WithAnyHeadSizeUpTo256) {
  for (int dim = 1; dim <= 256; ++dim) {
    const int value_dim = dim % 3 == 0 ? 257 - dim : dim;
    EXPECT_TRUE(plays({.queries = {10, 2}, .keys = {20, 9}, .heads = 1, .dim = dim, .value_dim = value_dim}));
  }
}

TEST_P(AttendScene, WithValuesOfTheirOwnSize) {
  for (const auto& [dim, value_dim] : {std::pair{192, 128}, {64, 256}, {128, 64}}) {
    const SceneShape shape{
        .queries = {200, 3}, .query_layout = Layout::kPacked, .heads = 1, .dim = dim, .value_dim = value_dim};
    EXPECT_TRUE(plays(shape, {.causal = true}));
  }
}

TEST_P(AttendScene, WithUnalignedViews) {
  for (const bool heads_first : {false, true}) {
    EXPECT_TRUE(plays({.queries = {70, 31}, .dim = 64, .is_unaligned = true, .heads_first = heads_first}));
  }
}

TEST_P(AttendScene, WithPagesOfAnySize) {
  for (const int page_size : {5, 16, 256}) {
    for (const Layout layout : {Layout::kPacked, Layout::kPadded}) {
      const SceneShape shape{.queries = {70, 1, 0, 9},
                             .keys = {530, 257, 40, 0},
                             .query_layout = layout,
                             .key_layout = Layout::kPaged,
                             .page_size = page_size,
                             .key_heads = 1};
      EXPECT_TRUE(plays(shape, {.causal = true})) << page_size;
    }
  }
}

TEST_P(AttendScene, WithoutThePagesBeforeTheWindow) {
  Scene scene({.queries = {10}, .keys = {300}, .key_layout = Layout::kPaged});
  std::fill_n(scene.block_table.begin(), 15, -1);
  const AttendOptions options = on_backend({.window = {.left = 50}});
  scene.run(options);
  EXPECT_TRUE(scene.is_right(options));
}

TEST_P(AttendScene, WithGroupsThatDivideNoTile) {
  for (const int group : {3, 7}) {
    const SceneShape shape{.queries = {75, 1},
                           .keys = {140, 90},
                           .heads = 2 * group,
                           .key_heads = 2,
                           .dim = 8,
                           .mask = {Pattern::kNoise, std::nullopt, "sqk"},
                           .slopes = Slopes::kOfHeads,
                           .has_sinks = true};
    EXPECT_TRUE(plays(shape, {.causal = true}));
  }
}

TEST_P(AttendScene, WithFewQueriesOnThousandsOfKeys) {
  for (const int queries : {1, 9}) {
    const SceneShape plain{.queries = {queries, queries}, .keys = {5000, 1100}, .key_heads = 1};
    std::vector shapes(4, plain);
    shapes[1].key_layout = Layout::kPaged;
    shapes[1].slopes = Slopes::kOfSequences;
    shapes[2].mask = {Pattern::kBlocks, std::nullopt, "sk"};
    shapes[2].has_sinks = true;
    shapes[3].mask = {Pattern::kNoise, ElementType::kFloat32};
    for (const SceneShape& shape : shapes) EXPECT_TRUE(plays(shape, {.causal = true}));
  }
}

TEST_P(AttendScene, WithDropout) {
  for (const Layout layout : {Layout::kPacked, Layout::kPadded}) {
    for (const int dim : {16, 128, 256}) {
      const SceneShape shape{.queries = {70, 0, 3, 30},
                             .keys = {150, 4, 1, 9},
                             .query_layout = layout,
                             .key_heads = 1,
                             .dim = dim};
      EXPECT_TRUE(plays(shape, {.causal = true, .dropout = 0.3, .dropout_seed = 5}));
    }
  }
  EXPECT_TRUE(plays({.queries = {2}, .keys = {4000}, .has_sinks = true}, {.dropout = 0.5}));
  EXPECT_TRUE(plays({.queries = {20}, .keys = {90}, .mask = {Pattern::kNoise}}, {.dropout = 0.5}));
  EXPECT_TRUE(plays({.queries = {20}}, {.dropout = 1}));
}

TEST_P(AttendScene, WithoutQueriesKeysOrSequences) {
  const SceneMask mask{Pattern::kNoise};
  EXPECT_TRUE(plays({.queries = {0, 0}, .keys = {9, 9}, .mask = mask}));
  EXPECT_TRUE(plays({.queries = {9, 9}, .keys = {0, 0}, .mask = mask, .has_sinks = true}));
  EXPECT_TRUE(plays({}));
}

TEST_P(AttendScene, GivesOneAnswerInEveryLayout) {
  SceneShape shape{.queries = {40, 3, 17},
                   .keys = {90, 70, 5},
                   .query_layout = Layout::kPacked,
                   .type = ElementType::kFloat16,
                   .slopes = Slopes::kOfSequences};
  const auto answer = [&shape] {
    Scene scene(shape);
    scene.run(on_backend({.window = {30, 20}}));
    return scene.answer();
  };
  const std::vector<float> packed = answer();
  shape.pads_left = true;
  for (const Layout queries : {Layout::kPacked, Layout::kPadded}) {
    for (const Layout keys : {Layout::kPacked, Layout::kPadded, Layout::kPaged}) {
      shape.query_layout = queries;
      shape.key_layout = keys;
      EXPECT_THAT(answer(), testing::Pointwise(testing::FloatNear(3e-3F), packed));
    }
  }
}

TEST_P(AttendScene, IsCheckedWhereItLiesAndTakenFromTheHost) {
  const SceneShape masked{.queries = {60, 40},
                          .keys = {90, 300},
                          .value_dim = 24,
                          .heads_first = true,
                          .mask = {Pattern::kNoise, ElementType::kFloat32, "hqk", true},
                          .slopes = Slopes::kOfSequences,
                          .has_sinks = true};
  const SceneShape paged{.queries = {60, 40}, .keys = {90, 300}, .key_layout = Layout::kPaged};
  const AttendOptions options = on_backend({.check = true});
  for (const SceneShape& shape : {masked, paged}) {
    Scene scene(shape);
    EXPECT_TRUE(passes(scene.run(options).check.value_or(AttendCheck{})));
    scene.poison_output();
    EXPECT_EQ(attend(scene.batch(), scene.output(), options).device, device());
    EXPECT_TRUE(scene.is_right(options));
  }
}

TEST_P(AttendScene, AtRandomAndRepeatsBitForBit) {
  const std::uint64_t seeds = device().is_gpu() ? 400 : 60;
  for (std::uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    RandomScene draw(seed);
    Scene scene(draw.shape());
    AttendOptions options = on_backend(draw.options());
    options.threads = 1;
    scene.run(options);
    EXPECT_TRUE(scene.is_right(options));
    const std::vector<float> first = scene.answer();
    options.threads = 3;
    scene.run(options);
    EXPECT_TRUE(scene.answer() == first) << "seed " << seed;
  }
}

TEST_P(AttendScene, StaysInBoundsWhateverItsIndicesOnAGpuHold) {
  if (!device().is_gpu()) GTEST_SKIP() << "indices on the host are validated";
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    RandomScene draw(seed);
    Scene scene(draw.shape());
    spoil_indices(scene, seed);
    ASSERT_NO_THROW(scene.run(on_backend(draw.options()))) << "seed " << seed;
    ASSERT_TRUE(scene.kept_to_its_output()) << "seed " << seed;
  }
}

HEADROOM_ON_EVERY_BACKEND(AttendScene);

TEST(AttendSceneOnCpu, IsRightInFloat32WithEveryInstructionSet) {
  cpu::with_each_instruction_set([] {
    for (const auto type : kMaskTypes) {
      Scene scene({.queries = {35, 2},
                   .keys = {1100, 1100},
                   .key_heads = 1,
                   .dim = 5,
                   .value_dim = 19,
                   .type = ElementType::kFloat32,
                   .mask = {Pattern::kNoise, type},
                   .slopes = type == ElementType::kFloat16 ? Slopes::kOfHeads : Slopes::kNone,
                   .has_sinks = !type});
      const AttendOptions options{.causal = true, .softcap = type ? 0.0 : 5.0, .device = Device::cpu()};
      scene.run(options);
      EXPECT_TRUE(scene.is_right(options)) << cpu::instruction_set();
    }
  });
}

TEST(NaiveAttend, TakesEveryScene) {
  for (std::uint64_t seed = 500; seed < 520; ++seed) {
    RandomScene draw(seed);
    Scene scene(draw.shape());
    const AttendOptions options = draw.options();
    scene.poison_output();
    naive_attend(scene.batch(), scene.output(), options);
    EXPECT_TRUE(scene.is_right(options));
  }
}

}  // namespace
}  // namespace headroom::attention
