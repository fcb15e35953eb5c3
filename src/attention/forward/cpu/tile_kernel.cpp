// Compiles both kernels for each instruction set, and gives each tile to the one that suits it.
#include "attention/forward/cpu/tile_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

// Accumulators are arrays of vectors, which scalable vectors cannot form.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/forward/cpu/tile_kernel.cpp"
#include <hwy/foreach_target.h>  // IWYU pragma: keep
#include <hwy/highway.h>

// These follow foreach_target.h, so that they too are compiled for each instruction set.
#include "attention/forward/cpu/few_rows.hpp"
#include "attention/forward/cpu/panels.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {
namespace {

std::size_t count_scratch(const Job& job, int rows) {
  const Index panels = rows > FewRowsRun::kMostRows ? PanelRun::scratch_floats(job, rows) : 0;
  return static_cast<std::size_t>(round_up(std::max(FewRowsRun::scratch_floats(job), panels), 16));
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

void run_tile(const TileContext& context, const Tile& tile, int key_head, float* scratch) {
  const TileOperands operands(context, tile, key_head);
  if (tile.keys.size() == 0) {
    std::fill_n(scratch, pitch_of(context.job.v), 0.0F);
    for (int row = 0; row < tile.rows; ++row) operands.finish(row, scratch, {});
  } else if (tile.rows <= FewRowsRun::kMostRows) {
    FewRowsRun(operands, scratch).run();
  } else {
    PanelRun(operands, scratch).run();
  }
}

void run_join(const TileContext& context, const SplitTile& tile, int key_head, float* sums) {
  const TileOperands operands(context, tile.first, key_head);
  const Index dim = context.job.v.dim;
  for (int row = 0; row < tile.first.rows; ++row) {
    const auto partial = [&](int split) { return operands.partial_row(row + split * tile.first.rows); };
    RowSum total;
    for (int split = 0; split < tile.splits; ++split) total.max = std::max(total.max, partial(split)[dim]);
    std::fill_n(sums, dim, 0.0F);
    for (int split = 0; split < tile.splits; ++split) {
      const float* part = partial(split);
      const float weight = std::exp(part[dim] - total.max);
      for (Index d = 0; d < dim; ++d) sums[d] += weight * part[d];
      total.sum += weight * part[dim + 1];
    }
    operands.finish(row, sums, total);
  }
}

}  // namespace
}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::attention::cpu {
namespace {
HWY_EXPORT(count_scratch);
HWY_EXPORT(run_tile);
HWY_EXPORT(run_join);
HWY_EXPORT(target_name);
}  // namespace

std::string_view instruction_set() {
  const std::string_view name = HWY_DYNAMIC_DISPATCH(target_name)();
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

void with_each_instruction_set(const std::function<void()>& work) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    work();
  }
  hwy::SetSupportedTargetsForTest(0);
}

std::size_t scratch_floats(const Job& job, int rows) {
  return HWY_DYNAMIC_DISPATCH(count_scratch)(job, rows);
}

void attend_tile(const TileContext& context, const Tile& tile, int key_head, float* scratch) {
  HWY_DYNAMIC_DISPATCH(run_tile)(context, tile, key_head, scratch);
}

void join_splits(const TileContext& context, const SplitTile& tile, int key_head, float* scratch) {
  HWY_DYNAMIC_DISPATCH(run_join)(context, tile, key_head, scratch);
}

}  // namespace headroom::attention::cpu
#endif
