// The kernel for most tiles. A panel holds Q and the output transposed. The softmax then needs no sum across
// lanes, and K and V are used as they lie. It is included once for each instruction set.
#if defined(HEADROOM_ATTEND_PANELS) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADROOM_ATTEND_PANELS
#undef HEADROOM_ATTEND_PANELS
#else
#define HEADROOM_ATTEND_PANELS
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <optional>

#include "attention/forward/cpu/panel.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {

struct OutputPanel : Panel {
  float* queries = nullptr;  ///< [dim][kPanelWidth]
  float* out = nullptr;      ///< [dim][kPanelWidth]
  std::array<float, kPanelWidth> row_max{};
  std::array<float, kPanelWidth> row_sum{};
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
        rescale_(spare_ + 2 * kBlockScores),
        scorer_(operands, scores_, spare_) {}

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
  void begin(Index index) {
    OutputPanel& panel = panels_[index];
    panel.cut_from(operands_, index);
    panel.queries = rescale_ + kPanelWidth + index * (key_pitch_ + value_pitch_) * kPanelWidth;
    panel.out = panel.queries + key_pitch_ * kPanelWidth;
    operands_.load_rows(job_.q, panel.first_row, panel.rows, keys_);
    panel.transpose_in(keys_, job_.q, panel.queries);
    std::fill_n(panel.out, round_up(job_.v.dim, kBlockRows) * kPanelWidth, 0.0F);
    panel.row_max.fill(kNoMax);
  }

  /// Adds the loaded block to a panel, with no more vectors than its rows need.
  template <int kVectors>
  void add_keys(OutputPanel& panel) {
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
    scorer_.cap(panel, keys);
    const bool needs_care = scorer_.add_masks(panel, keys, kind) && !has_finite_values();
    if (needs_care) std::copy_n(scores_, kBlockScores, spare_);
    for (Index column = 0; column < panel.rows; column += kSimdLanes)
      softmax_step(panel, column, keys.size());
    drop(job_.dropout, panel, keys, scores_);
    const float* values = values_ + skipped * value_pitch_;
    if (needs_care) return add_values_with_care(panel, values, keys.size());
    for (Index d = 0; d < job_.v.dim; d += kBlockRows)
      multiply<kVectors>({values + d, 1, value_pitch_}, scores_, keys.size(), rescale_,
                         panel.out + d * kPanelWidth);
  }

  /// Turns one vector of columns from scores into weights, and notes how older sums must be rescaled.
  void softmax_step(OutputPanel& panel, Index column, Index keys) {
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

  bool has_finite_values() {
    if (!has_finite_values_) has_finite_values_ = are_finite(values_, block_.size(), job_.v);
    return *has_finite_values_;
  }

  /// A weight of 0 would not hide a NaN, so this skips the keys whose scores, in `spare_`, are hidden. It
  /// adds in the order of `multiply`, and so gives the same bits.
  HWY_NOINLINE void add_values_with_care(const OutputPanel& panel, const float* values, Index keys) {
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

  void finish(const OutputPanel& panel) {
    transpose(panel.out, kPanelWidth, job_.v.dim, panel.rows, values_, value_pitch_);
    for (Index row = 0; row < panel.rows; ++row)
      operands_.store(panel.first_row + row, values_ + row * value_pitch_,
                      {panel.row_max[row], panel.row_sum[row]});
  }

  const TileOperands& operands_;
  const Job& job_;
  Index key_pitch_;
  Index value_pitch_;
  float* keys_;     ///< [kBlockKeys][key_pitch_]
  float* values_;   ///< [kBlockKeys][value_pitch_]
  float* scores_;   ///< [kBlockKeys][kPanelWidth]
  float* spare_;    ///< Twice as much.
  float* rescale_;  ///< The panels' queries and outputs follow it.
  PanelScorer scorer_;
  Span block_;  ///< The keys that are loaded.
  std::optional<bool> has_finite_values_;
  std::array<OutputPanel, kTileRows / kPanelWidth> panels_;
};

}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
