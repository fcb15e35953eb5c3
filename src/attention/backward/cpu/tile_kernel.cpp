// Compiles the backward kernel for each instruction set.
#include "attention/backward/cpu/tile_kernel.hpp"

// Accumulators are arrays of vectors, which scalable vectors cannot form.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/backward/cpu/tile_kernel.cpp"
#include <hwy/foreach_target.h>  // IWYU pragma: keep
#include <hwy/highway.h>

// It follows foreach_target.h, so that it too is compiled for each instruction set.
#include "attention/backward/cpu/panels.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {
namespace {

std::size_t count_backward_scratch(const Job& job, int rows) {
  return static_cast<std::size_t>(round_up(GradientRun::scratch_floats(job, rows), 16));
}

void run_gradients(const BackwardJob& job, const TileContext& context, const Tile& tile, int key_head,
                   const KeySums& sums, float* deltas, float* scratch) {
  const TileOperands operands(context, tile, key_head);
  GradientRun(job, operands, scratch).differentiate(sums, deltas);
}

void run_bias(const BackwardJob& job, const TileContext& context, const Tile& tile, int key_head,
              const BiasSums& sums, float* scratch) {
  const TileOperands operands(context, tile, key_head);
  GradientRun(job, operands, scratch).add_to_bias(sums);
}

void run_store(const BackwardJob& job, int sequence, int key_head, const KeySums& sums) {
  for (int key = sums.keys.begin; key < sums.keys.end; ++key) {
    const auto store = [&](const HeadsView<void>& view, float* rows, float factor) {
      float* row = rows + (key - sums.keys.begin) * pitch_of(view);
      scale_vectors(row, view.dim, factor);
      narrow(job.type, row, view.dim,
             row_of(job.type, view, locate(job.schedule.keys, sequence, key), key_head));
    };
    store(job.dk, sums.dk, job.scores.scale);
    store(job.dv, sums.dv, job.dropout.gain);
  }
}

}  // namespace
}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::attention::cpu {
namespace {
HWY_EXPORT(count_backward_scratch);
HWY_EXPORT(run_gradients);
HWY_EXPORT(run_bias);
HWY_EXPORT(run_store);
}  // namespace

std::size_t backward_scratch_floats(const Job& job, int rows) {
  return HWY_DYNAMIC_DISPATCH(count_backward_scratch)(job, rows);
}

void differentiate_tile(const BackwardJob& job, const TileContext& context, const Tile& tile, int key_head,
                        const KeySums& sums, float* deltas, float* scratch) {
  HWY_DYNAMIC_DISPATCH(run_gradients)(job, context, tile, key_head, sums, deltas, scratch);
}

void add_bias_gradient(const BackwardJob& job, const TileContext& context, const Tile& tile, int key_head,
                       const BiasSums& sums, float* scratch) {
  HWY_DYNAMIC_DISPATCH(run_bias)(job, context, tile, key_head, sums, scratch);
}

void store_key_sums(const BackwardJob& job, int sequence, int key_head, const KeySums& sums) {
  HWY_DYNAMIC_DISPATCH(run_store)(job, sequence, key_head, sums);
}

}  // namespace headroom::attention::cpu
#endif
