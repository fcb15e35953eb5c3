// Small jobs that between them launch every kernel of solve and attend, for scripts/sanitize-gpu.
#include <cstdlib>
#include <optional>
#include <vector>

#include "attention/decoding/cache.hpp"
#include "attention/forward/backends.hpp"
#include "attention/forward/scene.hpp"
#include "base/any_view.hpp"
#include "headroom/solve.hpp"
#include "linear/check/reference.hpp"
#include "linear/dense/blocking.hpp"
#include "linear/dense/variants.hpp"
#include "linear/generate.hpp"
#include "linear/spectra.hpp"

namespace headroom::linear {
namespace {

constexpr Index kOrder = 200;  // Two tiles, the second padded.

class EverySolveKernel : public testing::Test {
 protected:
  void SetUp() override {
    HEADROOM_NEEDS_GPU();
    variants().takes_short_cuts = false;
  }
  void TearDown() override {
    variants() = {};
    unsetenv("HEADROOM_PORTABLE_KERNELS");
  }

  /// Without climbing, which would hide a wrong factor.
  template <class T>
  static void expect_solved(const BasicMatrix<T>& a, SolveOptions options, Decomposition decomposition,
                            Index columns = 1) {
    const auto b = converted<T>(uniform_matrix(a.rows(), columns, 2));
    options.device = Device::gpu();
    const auto solution = solve(a, b, options);
    EXPECT_TRUE(check_solution(a, b, solution.x).passed);
    ASSERT_EQ(solution.info.attempts.size(), 1) << to_string(options.factor);
    EXPECT_EQ(solution.info.attempts[0].decomposition, decomposition);
  }

  template <class T>
  static void expect_solved_as() {
    variants().most_cluster_blocks = 2;  // Under racecheck each block takes many seconds.
    const auto a = converted<T>(dominant_matrix(50, 1));
    const auto b = converted<T>(uniform_matrix(50, 2, 2));
    for (const MatrixView<const T> view : {a.view(), transposed(a.view())}) {
      for (const Factor factor : {Factor::kFp32, Factor::kFp64}) {
        const SolveOptions options{
            .device = Device::gpu(), .factor = factor, .accuracy = Accuracy::kFull, .estimate_error = true};
        EXPECT_TRUE(check_solution(view, b, solve(view, b, options).x).passed);
      }
    }
  }
};

TEST_F(EverySolveKernel, OfEachPrecision) {
  const Matrix a = dominant_matrix(kOrder, 1);
  variants().smallest_packed_product = 0;
  for (const Factor factor : {Factor::kFp8, Factor::kBf16, Factor::kTf32, Factor::kFp16x3}) {
    if (factor == Factor::kFp8 && gpu_info(0).compute_capability < 89) continue;
    expect_solved(a, {.factor = factor}, Decomposition::kUnpivotedLu);
  }
  variants().sums_in_fp16 = true;
  expect_solved(a, {.factor = Factor::kFp16, .refine = Refine::kGmres}, Decomposition::kUnpivotedLu);
}

TEST_F(EverySolveKernel, OfCholesky) {
  const Matrix a = positive_definite_matrix(kOrder, Spectrum::kArithmetic, 1e3, 1);
  expect_solved(a, {}, Decomposition::kCholesky);
  expect_solved(a, {.factor = Factor::kFp64}, Decomposition::kCholesky, 9);
  expect_solved(converted<std::complex<double>>(a), {}, Decomposition::kCholesky);
}

TEST_F(EverySolveKernel, OfTheWidestCluster) {
  expect_solved(uniform_matrix(kOrder, kOrder, 1), {}, Decomposition::kLu);
}

class EveryStripKernel : public EverySolveKernel, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(, EveryStripKernel, testing::Values(1, 2, 4, 8));

// One tile on two blocks, since racecheck takes many seconds for each.
TEST_P(EveryStripKernel, WithSoManyRowsAThread) {
  variants().most_cluster_blocks = 2;
  variants().least_strip_rows = Index{GetParam()} * kStripThreads * 2;
  const Matrix a = uniform_matrix(100, 100, 1);
  expect_solved(a, {}, Decomposition::kLu);
  expect_solved(a, {.factor = Factor::kFp64}, Decomposition::kLu);
  expect_solved(converted<std::complex<double>>(a), {}, Decomposition::kLu);
}

TEST_F(EverySolveKernel, OfPanelsWithoutClusters) {
  setenv("HEADROOM_PORTABLE_KERNELS", "1", 1);
  expect_solved(uniform_matrix(3 * kOrder, 3 * kOrder, 1), {}, Decomposition::kLu);
}

TEST_F(EverySolveKernel, OfStreamedFp64Factors) {
  expect_solved(positive_definite_matrix(1000, Spectrum::kArithmetic, 1e3, 1), {.factor = Factor::kFp64},
                Decomposition::kCholesky);
}

TEST_F(EverySolveKernel, OfFloat64) { expect_solved_as<double>(); }
TEST_F(EverySolveKernel, OfFloat32) { expect_solved_as<float>(); }
TEST_F(EverySolveKernel, OfComplex128) { expect_solved_as<std::complex<double>>(); }
TEST_F(EverySolveKernel, OfComplex64) { expect_solved_as<std::complex<float>>(); }

TEST_F(EverySolveKernel, OfAMatrixWithGaps) {
  const auto whole = converted<float>(dominant_matrix(100, 1));
  const auto resident = whole.to(Device::gpu());
  const auto every_other = [](MatrixView<const float> a) {
    return MatrixView<const float>{a.data, a.rows / 2, a.columns / 2, 2, 2 * a.column_stride, a.device};
  };
  const auto b = converted<float>(uniform_matrix(50, 1, 2));
  const auto x = solve(every_other(resident.view()), b).x.to(Device::cpu());
  EXPECT_TRUE(check_solution(every_other(whole.view()), b, x).passed);
}

}  // namespace
}  // namespace headroom::linear

namespace headroom::attention {
namespace {

class EveryAttendKernel : public OnEveryBackend {};
INSTANTIATE_TEST_SUITE_P(, EveryAttendKernel, testing::Values(kBestGpuBackend, kPortableGpuBackend),
                         backend_suffix);

TEST_P(EveryAttendKernel, OfEachTypeAndHeadSize) {
  for (const ElementType type : types()) {
    for (const int dim : {64, 128, 256}) {
      const RandomBatch input({.seqlens_q = {300, 1, 20}, .heads = 1, .dim = dim, .type = type});
      for (const double softcap : {0.0, 5.0})
        EXPECT_TRUE(is_right(input.batch(), {.causal = true, .softcap = softcap}));
    }
  }
}

TEST_P(EveryAttendKernel, OfMasksBiasesPagesSplitsAndPaddedCopies) {
  const std::vector<int> queries{70, 9};
  const std::vector<int> keys{520, 100};
  for (const SceneShape& shape : std::vector<SceneShape>{
           {.queries = queries, .keys = keys, .dim = 64, .mask = {Pattern::kBlocks, std::nullopt, "sqk"}},
           {.queries = queries, .keys = keys, .dim = 128, .mask = {Pattern::kNoise, ElementType::kBFloat16}},
           {.queries = queries,
            .keys = keys,
            .dim = 256,
            .mask = {Pattern::kBlocks, ElementType::kFloat32, "kq", true}},
           {.queries = queries, .keys = keys, .key_layout = Layout::kPaged, .slopes = Slopes::kOfSequences},
           {.queries = queries, .keys = keys, .key_layout = Layout::kPaged, .page_size = 5},
           {.queries = {2}, .keys = {3000}, .key_heads = 1, .dim = 96, .has_sinks = true},
           {.queries = queries, .dim = 192, .value_dim = 128},
           {.queries = queries, .dim = 20, .value_dim = 7, .is_unaligned = true}}) {
    Scene scene(shape);
    scene.run(on_backend());
    EXPECT_TRUE(scene.is_right(on_backend()));
  }
}

TEST(EveryDecodeKernel, OfRotationAndOfWhatAttendTakesOver) {
  HEADROOM_NEEDS_GPU();
  for (const bool has_sinks : {false, true}) {
    decoding::Cache cache(
        {.lengths = {300, 5}, .page_size = 16, .leftpad = {40, 0}, .rotary_dim = 32, .has_sinks = has_sinks});
    cache.decode_on(Device::gpu());
    EXPECT_TRUE(cache.is_right()) << has_sinks;
  }
}

TEST(EveryDecodeKernel, OfEachTypeAndHeadSize) {
  HEADROOM_NEEDS_GPU();
  for (const ElementType type : {ElementType::kBFloat16, ElementType::kFloat16}) {
    for (const int dim : {64, 128, 256}) {
      decoding::Cache cache({.lengths = {300, 5}, .page_size = 16, .dim = dim, .type = type});
      cache.decode_on(Device::gpu());
      EXPECT_TRUE(cache.is_right()) << dim;
    }
  }
}

}  // namespace
}  // namespace headroom::attention
