// The backward pass of a tile, with five products for each panel and block of keys. A panel holds Q, dO and
// dQ transposed, for the products along the queries, and Q and dO as they lie, for dK and dV. It is included
// once for each instruction set.
#if defined(HEADROOM_ATTEND_GRADIENTS) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADROOM_ATTEND_GRADIENTS
#undef HEADROOM_ATTEND_GRADIENTS
#else
#define HEADROOM_ATTEND_GRADIENTS
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "attention/backward/cpu/tile_kernel.hpp"
#include "attention/forward/cpu/panel.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {

static_assert(kBlockRows - 1 <= KeySums::kSpareKeys);

struct GradientPanel : Panel {
  float* query_rows = nullptr;  ///< [kPanelWidth][pitch]
  float* d_out_rows = nullptr;
  float* queries = nullptr;  ///< [dim][kPanelWidth]
  float* d_out = nullptr;
  float* dq = nullptr;
  std::array<float, kPanelWidth> lse{};
  std::array<float, kPanelWidth> delta{};
  std::array<float, kPanelWidth> normaliser{};  ///< 1, unless the lse is rounded.
};

/// A weight of 0 would not hide a NaN. Where such an operand is seen, it has already spoilt the weights.
inline void clear_unless_finite(float* rows, Index count, const Heads& view) {
  std::replace_if(
      rows, rows + count * pitch_of(view), [](float value) { return !std::isfinite(value); }, 0.0F);
}

class GradientRun {
 public:
  GradientRun(const BackwardJob& job, const TileOperands& operands, float* scratch)
      : job_(job),
        operands_(operands),
        panel_count_(ceil_div(operands.tile().rows, kPanelWidth)),
        free_(scratch),
        keys_(take(kBlockKeys * pitch_of(job.k))),
        finite_keys_(take(kBlockKeys * pitch_of(job.k))),
        values_(take(kBlockKeys * pitch_of(job.v))),
        weights_(take(kBlockScores)),
        d_scores_(take(kBlockScores)),
        capped_(take(kBlockScores)),
        ones_(take(kPanelWidth)),
        scorer_(operands, weights_, take(2 * kBlockScores)) {
    std::fill_n(ones_, kPanelWidth, 1.0F);
    for (Index index = 0; index < panel_count_; ++index) begin(index);
    normalise_rounded_rows();
  }

  static Index scratch_floats(const Job& job, Index rows) {
    const Index pitches = pitch_of(job.k) + pitch_of(job.v);
    return (kBlockKeys + 2 * round_up(rows, kPanelWidth)) * pitches +
           (kBlockKeys + round_up(rows, kPanelWidth)) * pitch_of(job.k) + 5 * kBlockScores + kPanelWidth;
  }

  void differentiate(const KeySums& sums, float* deltas) {
    for_each_block([&](GradientPanel& panel, Span keys) {
      differentiate_scores(panel, keys);
      if (job_.scores.is_capped()) differentiate_cap(panel, keys);
      drop(job_.dropout, panel, keys, weights_);
      const Index first = keys.begin - sums.keys.begin;
      add_rows(weights_, keys.size(), panel.d_out_rows, panel.rows, job_.v,
               sums.dv + first * pitch_of(job_.v));
      add_rows(d_scores_, keys.size(), panel.query_rows, panel.rows, job_.k,
               sums.dk + first * pitch_of(job_.k));
      const float* operand = finite_keys() + (keys.begin - block_.begin) * pitch_of(job_.k);
      multiply_panel(panel, {operand, 1, pitch_of(job_.k)}, job_.k.dim, d_scores_, keys.size(), ones_,
                     panel.dq);
    });
    for (const GradientPanel& panel : panels()) {
      transpose(panel.dq, kPanelWidth, job_.q.dim, panel.rows, keys_, pitch_of(job_.q));
      for (Index column = 0; column < panel.rows; ++column) {
        const QueryRow& row = operands_.row(panel.first_row + column);
        operands_.store_row(job_.dq, panel.first_row + column, keys_ + column * pitch_of(job_.q),
                            job_.scores.scale);
        if (deltas != nullptr) deltas[row_index(job_, row.at, row.head)] = panel.delta[column];
      }
    }
  }

  void add_to_bias(const BiasSums& sums) {
    for_each_block([&](GradientPanel& panel, Span keys) {
      differentiate_scores(panel, keys);
      for (Index column = 0; column < panel.rows; ++column) {
        const QueryRow& row = operands_.row(panel.first_row + column);
        float* target = sums.data + bias_offset(sums.strides, 0, row.head - sums.first_head,
                                                row.at.token - sums.first_query, keys.begin);
        for (Index key = 0; key < keys.size(); ++key)
          target[key * sums.strides.key_stride] += d_scores_[key * kPanelWidth + column];
      }
    });
  }

 private:
  float* take(Index floats) { return std::exchange(free_, free_ + floats); }
  std::span<GradientPanel> panels() { return std::span(panels_).first(panel_count_); }

  void begin(Index index) {
    GradientPanel& panel = panels_[index];
    panel.cut_from(operands_, index);
    for (float** array : {&panel.query_rows, &panel.queries, &panel.dq})
      *array = take(kPanelWidth * pitch_of(job_.q));
    for (float** array : {&panel.d_out_rows, &panel.d_out}) *array = take(kPanelWidth * pitch_of(job_.v));
    operands_.load_rows(job_.q, panel.first_row, panel.rows, panel.query_rows);
    panel.transpose_in(panel.query_rows, job_.q, panel.queries);
    operands_.load_rows(job_.d_out, panel.first_row, panel.rows, panel.d_out_rows);
    panel.transpose_in(panel.d_out_rows, job_.v, panel.d_out);
    operands_.load_rows(job_.out, panel.first_row, panel.rows, values_);
    std::fill_n(panel.dq, round_up(job_.q.dim, kBlockRows) * kPanelWidth, 0.0F);
    panel.normaliser.fill(1);
    for (Index column = 0; column < panel.rows; ++column) begin_row(panel, column);
    if (!are_finite(panel.query_rows, panel.rows, job_.q))
      clear_unless_finite(panel.query_rows, panel.rows, job_.q);
  }

  /// The panel's rows of `out` are in `values_`.
  void begin_row(GradientPanel& panel, Index column) {
    const QueryRow& row = operands_.row(panel.first_row + column);
    const std::int64_t index = row_index(job_, row.at, row.head);
    float* d_out = panel.d_out_rows + column * pitch_of(job_.v);
    const float* out = values_ + column * pitch_of(job_.v);
    Vector sum = hn::Zero(kFloats);
    for (Index d = 0; d < job_.v.dim; d += kSimdLanes)
      sum = hn::MulAdd(hn::Load(kFloats, d_out + d), hn::Load(kFloats, out + d), sum);
    const float product = hn::GetLane(hn::SumOfLanes(kFloats, sum));
    panel.delta[column] =
        (row.keys.size() > 0 ? product : 0) - (job_.d_lse == nullptr ? 0 : job_.d_lse[index]);
    panel.lse[column] = job_.lse[index];
    if (std::isfinite(product) || are_finite(d_out, 1, job_.v)) return;
    // The weights then carry the NaN to the values that this query sees, and to no others.
    panel.lse[column] = NAN;
    clear_unless_finite(d_out, 1, job_.v);
  }

  void normalise_rounded_rows() {
    const auto is_rounded = [](const GradientPanel& panel) {
      return std::ranges::any_of(panel.lse, has_rounded_lse);
    };
    if (std::ranges::none_of(panels(), is_rounded)) return;
    std::array<float, kTileRows> sums{};
    for_each_block([&](const GradientPanel& panel, Span keys) {
      for (Index column = 0; column < panel.rows; column += kSimdLanes) {
        Vector sum = hn::Zero(kFloats);
        for (Index key = 0; key < keys.size(); ++key)
          sum = hn::Add(sum,
                        weight_of(panel, column, hn::Load(kFloats, weights_ + key * kPanelWidth + column)));
        float* target = &sums[(&panel - panels_.data()) * kPanelWidth + column];
        hn::StoreU(hn::Add(hn::LoadU(kFloats, target), sum), kFloats, target);
      }
    });
    for (Index i = 0; i < panel_count_ * kPanelWidth; ++i) {
      GradientPanel& panel = panels_[i / kPanelWidth];
      const Index column = i % kPanelWidth;
      if (!has_rounded_lse(panel.lse[column])) continue;
      const float sink = sink_of(job_, operands_.row(panel.first_row + column).head);
      panel.normaliser[column] = 1 / (sums[i] + std::exp(sink - panel.lse[column]));
    }
  }

  /// Calls `use` with each panel and the keys of each block that it sees, whose scores are then in
  /// `weights_`.
  void for_each_block(auto use) {
    const Tile& tile = operands_.tile();
    for (block_ = {tile.keys.begin, tile.keys.begin}; block_.end < tile.keys.end;) {
      block_ = {block_.end, operands_.block_end(block_.end, kBlockKeys)};
      if (operands_.mask_kind(0, tile.rows, block_.begin) == kHidden) continue;
      if (operands_.is_cancelled()) return;
      operands_.load_keys(block_, keys_, values_);
      has_finite_keys_.reset();
      for (GradientPanel& panel : panels()) {
        if (const Span keys = score(panel); keys.size() > 0) use(panel, keys);
      }
    }
  }

  HWY_NOINLINE Span score(const GradientPanel& panel) {
    Span keys = intersection(panel.keys, block_);
    const MaskKind kind = operands_.mask_kind(panel.first_row, panel.rows, block_.begin);
    if (keys.size() <= 0 || kind == kHidden) return {};
    keys.begin -= static_cast<int>((keys.begin - block_.begin) % kBlockRows);
    const Factor left{keys_ + (keys.begin - block_.begin) * pitch_of(job_.k), pitch_of(job_.k), 1};
    multiply_panel(panel, left, keys.size(), panel.queries, job_.k.dim, nullptr, weights_);
    scorer_.cap(panel, keys);
    if (job_.scores.is_capped()) std::copy_n(weights_, keys.size() * kPanelWidth, capped_);
    scorer_.add_masks(panel, keys, kind);
    return keys;
  }

  [[nodiscard]] HWY_INLINE Vector weight_of(const GradientPanel& panel, Index column, Vector score) const {
    const Vector below_lse = hn::Sub(hn::Mul(score, hn::Set(kFloats, operands_.late_factor())),
                                     hn::LoadU(kFloats, &panel.lse[column]));
    const Vector weight = exp2_nonpositive(hn::Mul(below_lse, hn::Set(kFloats, kLog2E)));
    return hn::IfThenZeroElse(hn::Eq(score, hn::Set(kFloats, kHiddenScore)),
                              hn::Mul(weight, hn::LoadU(kFloats, &panel.normaliser[column])));
  }

  /// Turns the scores into weights, and sets their gradients.
  HWY_NOINLINE void differentiate_scores(const GradientPanel& panel, Span keys) {
    const Factor left{values_ + (keys.begin - block_.begin) * pitch_of(job_.v), pitch_of(job_.v), 1};
    multiply_panel(panel, left, keys.size(), panel.d_out, job_.v.dim, nullptr, d_scores_);
    drop(job_.dropout, panel, keys, d_scores_);
    const Vector gain = hn::Set(kFloats, job_.dropout.gain);
    for (Index column = 0; column < panel.rows; column += kSimdLanes) {
      const Vector delta = hn::LoadU(kFloats, &panel.delta[column]);
      for (Index i = column; i < keys.size() * kPanelWidth; i += kPanelWidth) {
        const Vector score = hn::Load(kFloats, weights_ + i);
        const Vector weight = weight_of(panel, column, score);
        const Vector gradient = hn::Mul(weight, hn::MulSub(hn::Load(kFloats, d_scores_ + i), gain, delta));
        hn::Store(weight, kFloats, weights_ + i);
        hn::Store(hn::IfThenZeroElse(hn::Eq(score, hn::Set(kFloats, kHiddenScore)), gradient), kFloats,
                  d_scores_ + i);
      }
    }
    for (float* rest : {weights_, d_scores_})
      std::fill(rest + keys.size() * kPanelWidth, rest + round_up(keys.size(), kBlockRows) * kPanelWidth,
                0.0F);
  }

  void differentiate_cap(const GradientPanel& panel, Span keys) {
    for (Index column = 0; column < panel.rows; column += kSimdLanes) {
      for (Index i = column; i < keys.size() * kPanelWidth; i += kPanelWidth) {
        const Vector tanh = hn::Load(kFloats, capped_ + i);
        const Vector gradient = hn::Load(kFloats, d_scores_ + i);
        const Vector product = hn::Mul(gradient, hn::NegMulAdd(tanh, tanh, hn::Set(kFloats, 1)));
        // A hidden score may be NaN.
        hn::Store(hn::IfThenZeroElse(hn::Eq(gradient, hn::Zero(kFloats)), product), kFloats, d_scores_ + i);
      }
    }
  }

  const float* finite_keys() {
    if (!has_finite_keys_) {
      has_finite_keys_ = are_finite(keys_, block_.size(), job_.k);
      if (!*has_finite_keys_) {
        std::copy_n(keys_, block_.size() * pitch_of(job_.k), finite_keys_);
        clear_unless_finite(finite_keys_, block_.size(), job_.k);
      }
    }
    return *has_finite_keys_ ? keys_ : finite_keys_;
  }

  /// `multiply` for so many rows of `left`, with no more vectors than `columns` need.
  template <int kVectors = kPanelVectors>
  HWY_NOINLINE static void multiply_rows(Index columns, Factor left, Index rows, const float* right,
                                         Index depth, const float* carry, float* result, Index pitch) {
    if constexpr (kVectors > 1) {
      if (columns <= (kVectors - 1) * kSimdLanes)
        return multiply_rows<kVectors - 1>(columns, left, rows, right, depth, carry, result, pitch);
    }
    for (Index row = 0; row < rows; row += kBlockRows, left.data += kBlockRows * left.row_step)
      multiply<kVectors>(left, right, depth, carry, result + row * pitch, pitch);
  }

  static void multiply_panel(const Panel& panel, Factor left, Index rows, const float* right, Index depth,
                             const float* carry, float* result) {
    multiply_rows(panel.rows, left, rows, right, depth, carry, result, kPanelWidth);
  }

  /// Adds to each key's sums its entries of [keys][kPanelWidth] times the queries' rows.
  void add_rows(const float* entries, Index keys, const float* rows, Index queries, const Heads& view,
                float* sums) const {
    for (Index d = 0; d < view.dim; d += kPanelWidth)
      multiply_rows(view.dim - d, {entries, kPanelWidth, 1}, keys, rows + d, queries, ones_, sums + d,
                    pitch_of(view));
  }

  const BackwardJob& job_;
  const TileOperands& operands_;
  Index panel_count_;
  float* free_;         ///< The rest of the scratch memory.
  float* keys_;         ///< [kBlockKeys][pitch]
  float* finite_keys_;  ///< The same, with 0 for NaN and infinity.
  float* values_;
  float* weights_;  ///< [kBlockKeys][kPanelWidth]
  float* d_scores_;
  float* capped_;
  float* ones_;
  PanelScorer scorer_;
  Span block_;  ///< The keys that are loaded.
  std::optional<bool> has_finite_keys_;
  std::array<GradientPanel, kTileRows / kPanelWidth> panels_;
};

}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
