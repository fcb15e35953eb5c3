// The kernel for a tile with too few rows to fill a vector, as in decoding. A head's elements lie along the
// SIMD lanes, and each step of keys and values is widened once for all rows. It is included once for each
// instruction set.
#if defined(HEADROOM_ATTEND_FEW_ROWS) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADROOM_ATTEND_FEW_ROWS
#undef HEADROOM_ATTEND_FEW_ROWS
#else
#define HEADROOM_ATTEND_FEW_ROWS
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "attention/forward/cpu/operands.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {

class FewRowsRun {
 public:
  static constexpr int kMostRows = 8;

  FewRowsRun(const TileOperands& operands, float* scratch)
      : operands_(operands),
        job_(operands.job()),
        rows_(operands.tile().rows),
        key_pitch_(pitch_of(job_.k)),
        value_pitch_(pitch_of(job_.v)),
        queries_(scratch),
        keys_(queries_ + kMostRows * key_pitch_),
        sums_(keys_ + kStepKeys * key_pitch_),
        values_(sums_ + kMostRows * value_pitch_) {}

  static Index scratch_floats(const Job& job) {
    return (kMostRows + kStepKeys) * (pitch_of(job.k) + pitch_of(job.v));
  }

  void run() {
    constexpr int kStepsBetweenPolls = 64;
    const Span keys = operands_.tile().keys;
    operands_.load_rows(job_.q, 0, rows_, queries_);
    std::fill_n(sums_, rows_ * value_pitch_, 0.0F);
    int steps = 0;
    for (Span step{keys.begin, keys.begin}; step.end < keys.end;) {
      if (++steps % kStepsBetweenPolls == 0 && operands_.is_cancelled()) return;
      step = {step.end, operands_.block_end(step.end, kStepKeys)};
      const MaskKind kind = operands_.mask_kind(0, rows_, step.begin);
      if (kind == kHidden) continue;
      operands_.load_keys(step, keys_, values_);
      for (Index row = 0; row < rows_; ++row) add_step(row, step, kind);
    }
    for (Index row = 0; row < rows_; ++row) operands_.store(row, sums_ + row * value_pitch_, totals_[row]);
  }

 private:
  /// Few enough to stay in the first-level cache.
  static constexpr int kStepKeys = 16;
  /// Independent sums, to cover the latency of a multiplication.
  static constexpr Index kChains = 4;

  void add_step(Index row, Span step, MaskKind kind) {
    const Span seen = intersection(operands_.row(row).keys, step);
    if (seen.size() <= 0) return;
    multiply_keys(queries_ + row * key_pitch_);
    if (kind == kMixed) operands_.load_mask(row, 1, step, bias_.data());
    score(operands_.row(row), step.begin, seen, kind);
    const float rescale = softmax_step(totals_[row]);
    for (int key = 0; job_.dropout.is_on() && key < step.size(); ++key) {
      if (!job_.dropout.keeps(operands_.row(row).dropout_seed, step.begin + key)) weights_[key] = 0;
    }
    float* sums = sums_ + row * value_pitch_;
    Index d = 0;
    for (; d + kChains * kSimdLanes <= job_.v.dim; d += kChains * kSimdLanes)
      add_values<kChains>(values_ + d, rescale, sums + d);
    for (; d < job_.v.dim; d += kSimdLanes) add_values<1>(values_ + d, rescale, sums + d);
  }

  void multiply_keys(const float* query) {
    for (Index key = 0; key < kStepKeys; key += kChains) {
      Vector sums[kChains];
      for (Vector& sum : sums) sum = hn::Zero(kFloats);
      for (Index d = 0; d < job_.k.dim; d += kSimdLanes) {
        const Vector part = hn::Load(kFloats, query + d);
        for (Index i = 0; i < kChains; ++i)
          sums[i] = hn::MulAdd(part, hn::Load(kFloats, keys_ + (key + i) * key_pitch_ + d), sums[i]);
      }
      for (Index i = 0; i < kChains; ++i) scores_[key + i] = hn::GetLane(hn::SumOfLanes(kFloats, sums[i]));
    }
  }

  /// Turns products into scores.
  void score(const QueryRow& row, int first_key, Span seen, MaskKind kind) {
    for (Index i = 0; i < kStepKeys; i += kSimdLanes) {
      const Integers key = hn::Iota(kIntegers, first_key + static_cast<int>(i));
      Vector score = hn::LoadU(kFloats, &scores_[i]);
      if (job_.scores.is_capped()) score = capped(score, job_.scores);
      if (operands_.scales_first()) score = hn::Mul(score, hn::Set(kFloats, job_.scores.factor()));
      if (kind == kMixed) score = add_bias(score, hn::LoadU(kFloats, &bias_[i]));
      if (job_.alibi_slopes != nullptr)
        score =
            subtract_alibi(score, hn::Set(kFloats, row.slope), hn::Sub(hn::Set(kIntegers, row.place), key));
      score = hide_outside(score, key, hn::Set(kIntegers, seen.begin), hn::Set(kIntegers, seen.end));
      hn::StoreU(score, kFloats, &scores_[i]);
    }
  }

  /// Sets the weights, and returns how older sums must be rescaled.
  float softmax_step(RowSum& total) {
    const float scale = operands_.late_factor() * kLog2E;
    Vector row_max = hn::Set(kFloats, total.max);
    for (Index i = 0; i < kStepKeys; i += kSimdLanes)
      row_max = hn::Max(row_max, hn::LoadU(kFloats, &scores_[i]));
    const float raised = hn::GetLane(hn::MaxOfLanes(kFloats, row_max));
    Vector sum = hn::Zero(kFloats);
    for (Index i = 0; i < kStepKeys; i += kSimdLanes) {
      const Vector below_max = hn::Sub(hn::LoadU(kFloats, &scores_[i]), hn::Set(kFloats, raised));
      const Vector weight = exp2_nonpositive(hn::Mul(below_max, hn::Set(kFloats, scale)));
      hn::StoreU(weight, kFloats, &weights_[i]);
      sum = hn::Add(sum, weight);
    }
    const float rescale = raised == total.max ? 1 : std::exp2((total.max - raised) * scale);
    total = {raised, total.sum * rescale + hn::GetLane(hn::SumOfLanes(kFloats, sum))};
    return rescale;
  }

  /// Skips hidden keys, since a weight of 0 would not hide a NaN.
  template <Index kVectors>
  HWY_INLINE void add_values(const float* values, float rescale, float* target) const {
    Vector sums[kVectors];
    for (Vector& sum : sums) sum = hn::Zero(kFloats);
    for (Index key = 0; key < kStepKeys; ++key, values += value_pitch_) {
      if (scores_[key] == kHiddenScore) continue;
      for (Index i = 0; i < kVectors; ++i)
        sums[i] =
            hn::MulAdd(hn::Set(kFloats, weights_[key]), hn::Load(kFloats, values + i * kSimdLanes), sums[i]);
    }
    for (Index i = 0; i < kVectors; ++i, target += kSimdLanes)
      hn::Store(hn::MulAdd(hn::Load(kFloats, target), hn::Set(kFloats, rescale), sums[i]), kFloats, target);
  }

  const TileOperands& operands_;
  const Job& job_;
  Index rows_;
  Index key_pitch_;
  Index value_pitch_;
  float* queries_;
  float* keys_;
  float* sums_;
  float* values_;
  std::array<RowSum, kMostRows> totals_;
  std::array<float, kStepKeys> scores_{};
  std::array<float, kStepKeys> bias_{};
  std::array<float, kStepKeys> weights_{};
};

}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
