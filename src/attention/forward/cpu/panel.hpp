// What both passes do with a panel, in which a few vectors' worth of queries lie along the SIMD lanes. Every
// product is the same loop of one broadcast number times a row of vectors. It is included once for each
// instruction set.
#if defined(HEADROOM_ATTEND_PANEL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADROOM_ATTEND_PANEL
#undef HEADROOM_ATTEND_PANEL
#else
#define HEADROOM_ATTEND_PANEL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstdint>

#include "attention/forward/cpu/operands.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {

/// A block of 4 x 4 sums suits 32 registers, one of 4 x 3 suits 16. Scalar code is padded to four.
constexpr int kPanelVectors = kSimdLanes == 16 || kSimdLanes == 1 ? 4 : 3;
constexpr Index kBlockRows = 4;
constexpr Index kPanelWidth = kPanelVectors * kSimdLanes;
constexpr Index kBlockScores = kBlockKeys * kPanelWidth;

static_assert(kTileRows % kPanelWidth == 0 && kBlockKeys % kBlockRows == 0);
static_assert(kPanelWidth <= kBlockKeys, "the buffers of keys and values hold a panel on its way in and out");

/// Four rows of a left factor, whose element (r, k) is at `data[r * row_step + k * depth_step]`.
struct Factor {
  const float* data;
  Index row_step;
  Index depth_step;
};

/// Sets four rows of `result` to `left * right`, plus their old values times `carry` if it is given. The sums
/// start from zero, which keeps the rounding error of a long row small. `pitch` is that of both `right` and
/// `result`.
template <int kVectors>
HWY_INLINE void multiply(Factor left, const float* right, Index depth, const float* carry, float* result,
                         Index pitch = kPanelWidth) {
  constexpr Index kSums = kBlockRows * kVectors;
  Vector sums[kSums];
#pragma GCC unroll 16
  for (Vector& sum : sums) {
    sum = hn::Zero(kFloats);
  }
  for (Index k = 0; k < depth; ++k) {
#pragma GCC unroll 16
    for (Index i = 0; i < kSums; ++i) {
      const float number = left.data[(i / kVectors * left.row_step) + (k * left.depth_step)];
      const Vector row = hn::Load(kFloats, right + (k * pitch) + (i % kVectors * kSimdLanes));
      sums[i] = hn::MulAdd(hn::Set(kFloats, number), row, sums[i]);
    }
  }
#pragma GCC unroll 16
  for (Index i = 0; i < kSums; ++i) {
    const Index column = i % kVectors * kSimdLanes;
    float* target = result + (i / kVectors * pitch) + column;
    if (carry != nullptr) {
      sums[i] = hn::MulAdd(hn::Load(kFloats, target), hn::Load(kFloats, carry + column), sums[i]);
    }
    hn::Store(sums[i], kFloats, target);
  }
}

/// For widened rows of that tensor. A sum that overflows is a false alarm, which costs only time.
inline bool are_finite(const float* rows, Index count, const Heads& view) {
  Vector total = hn::Zero(kFloats);
  for (const float* row = rows; row < rows + count * pitch_of(view); row += pitch_of(view)) {
    Vector sum = hn::Zero(kFloats);
    for (Index d = 0; d < view.dim; d += kSimdLanes) sum = hn::Add(sum, hn::Load(kFloats, row + d));
    total = hn::Add(total, sum);
  }
  return std::isfinite(hn::GetLane(hn::SumOfLanes(kFloats, total)));
}

/// Up to `kPanelWidth` query rows, one to a column of each array.
struct Panel {
  Index first_row = 0;
  Index rows = 0;
  Span keys;         ///< What its rows see between them.
  Span common_keys;  ///< What every row sees.
  std::array<float, kPanelWidth> slopes{};
  std::array<std::int32_t, kPanelWidth> places{};
  std::array<std::int32_t, kPanelWidth> begins{};
  std::array<std::int32_t, kPanelWidth> ends{};
  std::array<std::uint32_t, kPanelWidth> dropout_seeds{};

  /// Panels are cut from the end, as tiles are.
  void cut_from(const TileOperands& operands, Index index) {
    const Index row_end = operands.tile().rows - index * kPanelWidth;
    rows = std::min(row_end, kPanelWidth);
    first_row = row_end - rows;
    keys = {INT_MAX, 0};
    common_keys = {0, INT_MAX};
    for (Index column = 0; column < rows; ++column) {
      const QueryRow& row = operands.row(first_row + column);
      slopes[column] = row.slope;
      places[column] = row.place;
      begins[column] = row.keys.begin;
      ends[column] = row.keys.end;
      dropout_seeds[column] = row.dropout_seed;
      common_keys = intersection(common_keys, row.keys);
      if (row.keys.size() > 0) keys = {std::min(keys.begin, row.keys.begin), row.keys.end};
    }
  }

  /// From the panel's widened rows of that tensor, after which it clears the rest of a vector's worth.
  void transpose_in(float* widened, const Heads& view, float* target) const {
    const Index columns = round_up(rows, kSimdLanes);
    std::fill(widened + rows * pitch_of(view), widened + columns * pitch_of(view), 0.0F);
    transpose(widened, pitch_of(view), columns, view.dim, target, kPanelWidth);
  }
};

/// Sets to 0 the entries of [keys][kPanelWidth] whose weights are dropped.
inline void drop(Dropout dropout, const Panel& panel, Span keys, float* entries) {
  if (!dropout.is_on()) return;
  for (int key = keys.begin; key < keys.end; ++key, entries += kPanelWidth) {
#pragma omp simd
    for (Index column = 0; column < kPanelWidth; ++column)
      entries[column] = dropout.keeps(panel.dropout_seeds[column], key) ? entries[column] : 0;
  }
}

/// Turns a block's products, [keys][kPanelWidth], into scores that lack only the late factor.
class PanelScorer {
 public:
  /// `spare` has room for two blocks.
  PanelScorer(const TileOperands& operands, float* scores, float* spare)
      : operands_(operands),
        job_(operands.job()),
        scores_(scores),
        spare_(spare),
        mask_rows_(spare + kBlockScores) {}

  HWY_NOINLINE void cap(const Panel& panel, Span keys) {
    if (!job_.scores.is_capped()) return;
    for (float* row = scores_; row < scores_ + keys.size() * kPanelWidth; row += kPanelWidth) {
      for (Index column = 0; column < panel.rows; column += kSimdLanes)
        hn::Store(capped(hn::Load(kFloats, row + column), job_.scores), kFloats, row + column);
    }
  }

  /// It follows the cap, and returns whether it may have hidden any score.
  HWY_NOINLINE bool add_masks(const Panel& panel, Span keys, MaskKind kind) {
    if (operands_.scales_first()) scale(panel, keys);
    if (kind == kMixed) apply_mask(panel, keys);
    if (job_.alibi_slopes != nullptr) apply_alibi(panel, keys);
    const bool reaches_an_edge = keys.begin < panel.common_keys.begin || keys.end > panel.common_keys.end;
    if (reaches_an_edge) apply_windows(panel, keys);
    return reaches_an_edge || kind == kMixed;
  }

 private:
  void scale(const Panel& panel, Span keys) {
    const Vector factor = hn::Set(kFloats, job_.scores.factor());
    for (float* row = scores_; row < scores_ + keys.size() * kPanelWidth; row += kPanelWidth) {
      for (Index column = 0; column < panel.rows; column += kSimdLanes)
        hn::Store(hn::Mul(hn::Load(kFloats, row + column), factor), kFloats, row + column);
    }
  }

  void apply_mask(const Panel& panel, Span keys) {
    operands_.load_mask(panel.first_row, panel.rows, keys, mask_rows_);
    transpose(mask_rows_, kBlockKeys, panel.rows, keys.size(), spare_, kPanelWidth);
    for (Index row = 0; row < keys.size() * kPanelWidth; row += kPanelWidth) {
      for (Index i = row; i < row + panel.rows; i += kSimdLanes)
        hn::Store(add_bias(hn::Load(kFloats, scores_ + i), hn::Load(kFloats, spare_ + i)), kFloats,
                  scores_ + i);
    }
  }

  void apply_alibi(const Panel& panel, Span keys) {
    for (Index column = 0; column < panel.rows; column += kSimdLanes) {
      const Vector slope = hn::LoadU(kFloats, &panel.slopes[column]);
      const Integers place = hn::LoadU(kIntegers, &panel.places[column]);
      float* scores = scores_ + column;
      for (int key = keys.begin; key < keys.end; ++key, scores += kPanelWidth) {
        const Integers distance = hn::Sub(place, hn::Set(kIntegers, key));
        hn::Store(subtract_alibi(hn::Load(kFloats, scores), slope, distance), kFloats, scores);
      }
    }
  }

  void apply_windows(const Panel& panel, Span keys) {
    for (Index column = 0; column < panel.rows; column += kSimdLanes) {
      const Integers begin = hn::LoadU(kIntegers, &panel.begins[column]);
      const Integers end = hn::LoadU(kIntegers, &panel.ends[column]);
      float* scores = scores_ + column;
      for (int key = keys.begin; key < keys.end; ++key, scores += kPanelWidth)
        hn::Store(hide_outside(hn::Load(kFloats, scores), hn::Set(kIntegers, key), begin, end), kFloats,
                  scores);
    }
  }

  const TileOperands& operands_;
  const Job& job_;
  float* scores_;
  float* spare_;
  float* mask_rows_;  ///< [kPanelWidth][kBlockKeys]
};

}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
