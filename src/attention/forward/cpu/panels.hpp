// The kernel for most tiles. Queries lie along the SIMD lanes, in panels a few vectors wide: a panel holds Q
// and the output transposed. The softmax then needs no sum across lanes, K and V are used as they lie, and
// both products are the same loop of one broadcast number times a row of the panel. It is included once for
// each instruction set.
#if defined(HEADROOM_ATTEND_PANELS) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADROOM_ATTEND_PANELS
#undef HEADROOM_ATTEND_PANELS
#else
#define HEADROOM_ATTEND_PANELS
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstdint>
#include <optional>

#include "attention/forward/cpu/operands.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {

/// A block of 4 x 4 sums suits 32 registers, one of 4 x 3 suits 16. Scalar code is padded to four.
constexpr int kPanelVectors = kSimdLanes == 16 || kSimdLanes == 1 ? 4 : 3;
constexpr Index kBlockRows = 4;
constexpr Index kPanelWidth = kPanelVectors * kSimdLanes;

static_assert(kTileRows % kPanelWidth == 0 && kBlockKeys % kBlockRows == 0);
static_assert(kPanelWidth <= kBlockKeys, "the buffers of keys and values hold a panel on its way in and out");

/// Four rows of a left factor, whose element (r, k) is at `data[r * row_step + k * depth_step]`.
struct Factor {
  const float* data;
  Index row_step;
  Index depth_step;
};

/// Sets four rows of `result` to `left * right`, plus their old values times `carry` if it is
/// given. The sums start from zero, which keeps the rounding error of a long row small.
template <int kVectors>
HWY_INLINE void multiply(Factor left, const float* right, Index depth, const float* carry, float* result) {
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
      const Vector row = hn::Load(kFloats, right + (k * kPanelWidth) + (i % kVectors * kSimdLanes));
      sums[i] = hn::MulAdd(hn::Set(kFloats, number), row, sums[i]);
    }
  }
#pragma GCC unroll 16
  for (Index i = 0; i < kSums; ++i) {
    const Index column = i % kVectors * kSimdLanes;
    float* target = result + (i / kVectors * kPanelWidth) + column;
    if (carry != nullptr) {
      sums[i] = hn::MulAdd(hn::Load(kFloats, target), hn::Load(kFloats, carry + column), sums[i]);
    }
    hn::Store(sums[i], kFloats, target);
  }
}

/// Up to `kPanelWidth` query rows, one to a column of each array.
struct Panel {
  Index first_row = 0;
  Index rows = 0;
  Span keys;                 ///< What its rows see between them.
  Span common_keys;          ///< What every row sees.
  float* queries = nullptr;  ///< [dim][kPanelWidth]
  float* out = nullptr;      ///< [dim][kPanelWidth]
  std::array<float, kPanelWidth> row_max{};
  std::array<float, kPanelWidth> row_sum{};
  std::array<float, kPanelWidth> slopes{};
  std::array<std::int32_t, kPanelWidth> places{};
  std::array<std::int32_t, kPanelWidth> begins{};
  std::array<std::int32_t, kPanelWidth> ends{};
};

class PanelRun {
 public:
  PanelRun(const TileOperands& operands, float* scratch)
      : operands_(operands),
        job_(operands.job()),
        key_pitch_(pitch_of(job_.k)),
        value_pitch_(pitch_of(job_.v)),
        keys_(scratch),
        values_(keys_ + kBlockKeys * key_pitch_),
        scores_(values_ + kBlockKeys * value_pitch_),
        spare_(scores_ + kBlockScores),
        mask_rows_(spare_ + kBlockScores),
        rescale_(mask_rows_ + kBlockScores) {}

  static Index scratch_floats(const Job& job, Index rows) {
    return (kBlockKeys + round_up(rows, kPanelWidth)) * (pitch_of(job.k) + pitch_of(job.v)) +
           3 * kBlockScores + kPanelWidth;
  }

  void run() {
    const Tile& tile = operands_.tile();
    const Index panels = ceil_div(tile.rows, kPanelWidth);
    for (Index index = 0; index < panels; ++index) begin(index);
    for (block_ = {tile.keys.begin, tile.keys.begin}; block_.end < tile.keys.end;) {
      block_ = {block_.end, operands_.block_end(block_.end, kBlockKeys)};
      if (operands_.mask_kind(0, tile.rows, block_.begin) == kHidden) continue;
      if (operands_.is_cancelled()) return;
      operands_.load_keys(block_, keys_, values_);
      has_finite_values_.reset();
      for (Index index = 0; index < panels; ++index) add_keys<kPanelVectors>(panels_[index]);
    }
    for (Index index = 0; index < panels; ++index) finish(panels_[index]);
  }

 private:
  static constexpr Index kBlockScores = kBlockKeys * kPanelWidth;

  /// Panels are cut from the end, as tiles are.
  void begin(Index index) {
    Panel& panel = panels_[index];
    const Index row_end = operands_.tile().rows - index * kPanelWidth;
    panel.rows = std::min(row_end, kPanelWidth);
    panel.first_row = row_end - panel.rows;
    panel.queries = rescale_ + kPanelWidth + index * (key_pitch_ + value_pitch_) * kPanelWidth;
    panel.out = panel.queries + key_pitch_ * kPanelWidth;
    panel.keys = {INT_MAX, 0};
    panel.common_keys = {0, INT_MAX};
    for (Index column = 0; column < panel.rows; ++column) {
      const QueryRow& row = operands_.row(panel.first_row + column);
      panel.slopes[column] = row.slope;
      panel.places[column] = row.place;
      panel.begins[column] = row.keys.begin;
      panel.ends[column] = row.keys.end;
      panel.common_keys = intersection(panel.common_keys, row.keys);
      if (row.keys.size() > 0) panel.keys = {std::min(panel.keys.begin, row.keys.begin), row.keys.end};
    }
    const Index columns = round_up(panel.rows, kSimdLanes);
    operands_.load_queries(panel.first_row, panel.rows, keys_);
    std::fill(keys_ + panel.rows * key_pitch_, keys_ + columns * key_pitch_, 0.0F);
    transpose(keys_, key_pitch_, columns, job_.q.dim, panel.queries, kPanelWidth);
    std::fill_n(panel.out, round_up(job_.v.dim, kBlockRows) * kPanelWidth, 0.0F);
    panel.row_max.fill(kNoMax);
  }

  /// Adds the loaded block to a panel, with no more vectors than its rows need.
  template <int kVectors>
  void add_keys(Panel& panel) {
    if constexpr (kVectors > 1) {
      if (panel.rows <= (kVectors - 1) * kSimdLanes) return add_keys<kVectors - 1>(panel);
    }
    Span keys = intersection(panel.keys, block_);
    if (keys.size() <= 0) return;
    const MaskKind kind = operands_.mask_kind(panel.first_row, panel.rows, block_.begin);
    if (kind == kHidden) return;
    const Index skipped = (keys.begin - block_.begin) / kBlockRows * kBlockRows;
    keys.begin = block_.begin + static_cast<int>(skipped);
    for (Index key = 0; key < keys.size(); key += kBlockRows) {
      // A few rows at a time, so that the products hide the wait.
      if (kind == kMixed)
        operands_.prefetch_mask(panel.first_row + key, std::min(kBlockRows, panel.rows - key), keys);
      multiply<kVectors>({keys_ + (skipped + key) * key_pitch_, key_pitch_, 1}, panel.queries, job_.q.dim,
                         nullptr, scores_ + key * kPanelWidth);
    }
    const bool needs_care = score(panel, keys, kind) && !has_finite_values();
    if (needs_care) std::copy_n(scores_, kBlockScores, spare_);
    for (Index column = 0; column < panel.rows; column += kSimdLanes)
      softmax_step(panel, column, keys.size());
    const float* values = values_ + skipped * value_pitch_;
    if (needs_care) return add_values_with_care(panel, values, keys.size());
    for (Index d = 0; d < job_.v.dim; d += kBlockRows)
      multiply<kVectors>({values + d, 1, value_pitch_}, scores_, keys.size(), rescale_,
                         panel.out + d * kPanelWidth);
  }

  /// Turns products into scores, and returns whether it may have hidden any.
  HWY_NOINLINE bool score(const Panel& panel, Span keys, MaskKind kind) {
    if (job_.scores.is_capped()) cap(panel, keys);
    if (operands_.scales_first()) scale(panel, keys);
    if (kind == kMixed) apply_mask(panel, keys);
    if (job_.alibi_slopes != nullptr) apply_alibi(panel, keys);
    const bool reaches_an_edge = keys.begin < panel.common_keys.begin || keys.end > panel.common_keys.end;
    if (reaches_an_edge) apply_windows(panel, keys);
    return reaches_an_edge || kind == kMixed;
  }

  void cap(const Panel& panel, Span keys) {
    for (float* row = scores_; row < scores_ + keys.size() * kPanelWidth; row += kPanelWidth) {
      for (Index column = 0; column < panel.rows; column += kSimdLanes)
        hn::Store(capped(hn::Load(kFloats, row + column), job_.scores), kFloats, row + column);
    }
  }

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

  /// Turns one vector of columns from scores into weights, and notes how older sums must be rescaled.
  void softmax_step(Panel& panel, Index column, Index keys) {
    float* scores = scores_ + column;
    const Vector scale = hn::Set(kFloats, operands_.late_factor() * kLog2E);
    const Vector old_max = hn::LoadU(kFloats, &panel.row_max[column]);
    Vector row_max = old_max;
    for (Index key = 0; key < keys; ++key)
      row_max = hn::Max(row_max, hn::Load(kFloats, scores + key * kPanelWidth));
    Vector row_sum = hn::Zero(kFloats);
    for (Index key = 0; key < keys; ++key) {
      const Vector score = hn::Load(kFloats, scores + key * kPanelWidth);
      const Vector weight = exp2_nonpositive(hn::Mul(hn::Sub(score, row_max), scale));
      hn::Store(weight, kFloats, scores + key * kPanelWidth);
      row_sum = hn::Add(row_sum, weight);
    }
    const Vector rescale = exp2_nonpositive(hn::Mul(hn::Sub(old_max, row_max), scale));
    row_sum = hn::MulAdd(hn::LoadU(kFloats, &panel.row_sum[column]), rescale, row_sum);
    hn::StoreU(row_sum, kFloats, &panel.row_sum[column]);
    hn::StoreU(row_max, kFloats, &panel.row_max[column]);
    hn::Store(rescale, kFloats, rescale_ + column);
  }

  /// A sum that overflows is a false alarm, which costs only time.
  HWY_NOINLINE bool has_finite_values() {
    if (has_finite_values_) return *has_finite_values_;
    Vector total = hn::Zero(kFloats);
    for (const float* row = values_; row < values_ + block_.size() * value_pitch_; row += value_pitch_) {
      Vector sum = hn::Zero(kFloats);
      for (Index d = 0; d < job_.v.dim; d += kSimdLanes) sum = hn::Add(sum, hn::Load(kFloats, row + d));
      total = hn::Add(total, sum);
    }
    return has_finite_values_.emplace(std::isfinite(hn::GetLane(hn::SumOfLanes(kFloats, total))));
  }

  /// A weight of 0 would not hide a NaN, so this skips the keys whose scores, in `spare_`, are hidden. It
  /// adds in the order of `multiply`, and so gives the same bits.
  HWY_NOINLINE void add_values_with_care(const Panel& panel, const float* values, Index keys) {
    for (Index d = 0; d < job_.v.dim; ++d) {
      for (Index column = 0; column < panel.rows; column += kSimdLanes) {
        Vector sum = hn::Zero(kFloats);
        for (Index key = 0; key < keys; ++key) {
          const Index i = key * kPanelWidth + column;
          const auto is_hidden = hn::Eq(hn::Load(kFloats, spare_ + i), hn::Set(kFloats, kHiddenScore));
          const Vector value =
              hn::IfThenZeroElse(is_hidden, hn::Set(kFloats, values[key * value_pitch_ + d]));
          sum = hn::MulAdd(value, hn::Load(kFloats, scores_ + i), sum);
        }
        float* target = panel.out + d * kPanelWidth + column;
        hn::Store(hn::MulAdd(hn::Load(kFloats, target), hn::Load(kFloats, rescale_ + column), sum), kFloats,
                  target);
      }
    }
  }

  void finish(const Panel& panel) {
    transpose(panel.out, kPanelWidth, job_.v.dim, panel.rows, values_, value_pitch_);
    for (Index row = 0; row < panel.rows; ++row)
      operands_.store(panel.first_row + row, values_ + row * value_pitch_,
                      {panel.row_max[row], panel.row_sum[row]});
  }

  const TileOperands& operands_;
  const Job& job_;
  Index key_pitch_;
  Index value_pitch_;
  float* keys_;       ///< [kBlockKeys][key_pitch_]
  float* values_;     ///< [kBlockKeys][value_pitch_]
  float* scores_;     ///< [kBlockKeys][kPanelWidth]
  float* spare_;      ///< As `scores_`.
  float* mask_rows_;  ///< [kPanelWidth][kBlockKeys]
  float* rescale_;    ///< The panels' queries and outputs follow it.
  Span block_;        ///< The keys that are loaded.
  std::optional<bool> has_finite_values_;
  std::array<Panel, kTileRows / kPanelWidth> panels_;
};

}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
