// A head's elements lie along the SIMD lanes, since there are too few queries to fill them. Each step of
// keys and values is widened once for all rows.
#include "attention/decoding/cpu/piece_kernel.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/element.hpp"

// Accumulators are arrays of vectors, which scalable vectors cannot form.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/decoding/cpu/piece_kernel.cpp"
#include <hwy/foreach_target.h>  // IWYU pragma: keep
#include <hwy/highway.h>

#include "attention/common/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {
namespace {

using decoding::kStepKeys;
using Weights = std::array<float, kStepKeys>;

constexpr Index kChains = 4;  // Independent sums, to cover the latency of a multiplication.
constexpr Index kLineBytes = 64;

class PieceRun {
 public:
  PieceRun(const decoding::Job& job, const decoding::Piece& piece)
      : job_(job),
        piece_(piece),
        pitch_(round_up(job.q.dim, kSimdLanes)),
        queries_(piece.rows * pitch_),
        sums_(queries_.size()),
        keys_(kStepKeys * pitch_),
        values_(keys_.size()) {
    for (int row = 0; row < piece.rows; ++row) {
      widen(job.type, query_of(job, piece, row), job.q.dim, &queries_[row * pitch_]);
      rows_[row].seen = keys_seen(job, piece, row);
    }
  }

  void run() {
    for (int first = piece_.keys.begin; first < piece_.keys.end; first += kStepKeys) {
      load_step(first);
      for (int row = 0; row < piece_.rows; ++row) add_step(row, first);
    }
    for (int row = 0; row < piece_.rows; ++row) {
      float* partial = piece_.partial + row * partial_width(job_);
      std::copy_n(&sums_[row * pitch_], job_.q.dim, partial);
      partial[job_.q.dim] = rows_[row].row_max;
      partial[job_.q.dim + 1] = rows_[row].total;
    }
  }

 private:
  struct Row {
    Span seen;
    float row_max = kNoMax;
    float total = 0;
  };

  [[nodiscard]] const std::byte* cached(const EntriesView<void>& cache, decoding::Slot slot) const {
    return decoding::row_at(job_.type, cache, slot.page, slot.token, piece_.key_head);
  }

  /// The processor does not foresee rows that lie a token or a page apart.
  void prefetch(int key) const {
    const decoding::Slot slot = slot_of(job_, piece_.sequence, key);
    for (Index line = 0; line < job_.q.dim * element_bytes(job_.type); line += kLineBytes) {
      __builtin_prefetch(cached(job_.k_cache, slot) + line, 0, 2);
      __builtin_prefetch(cached(job_.v_cache, slot) + line, 0, 2);
    }
  }

  void load_step(int first) {
    for (int i = 0; i < std::min(kStepKeys, piece_.keys.end - first); ++i) {
      if (first + i + kStepKeys < piece_.keys.end) prefetch(first + i + kStepKeys);
      const decoding::Slot slot = slot_of(job_, piece_.sequence, first + i);
      widen(job_.type, cached(job_.k_cache, slot), job_.q.dim, &keys_[i * pitch_]);
      widen(job_.type, cached(job_.v_cache, slot), job_.q.dim, &values_[i * pitch_]);
    }
  }

  [[nodiscard]] Weights products(int row) const {
    Weights result{};
    for (Index key = 0; key < kStepKeys; key += kChains) {
      Vector sums[kChains];
      for (Vector& sum : sums) sum = hn::Zero(kFloats);
      for (Index d = 0; d < pitch_; d += kSimdLanes) {
        const Vector query = hn::LoadU(kFloats, &queries_[row * pitch_ + d]);
        for (Index i = 0; i < kChains; ++i) {
          sums[i] = hn::MulAdd(query, hn::LoadU(kFloats, &keys_[(key + i) * pitch_ + d]), sums[i]);
        }
      }
      for (Index i = 0; i < kChains; ++i) result[key + i] = hn::GetLane(hn::SumOfLanes(kFloats, sums[i]));
    }
    return result;
  }

  void add_step(int index, int first) {
    Row& row = rows_[index];
    const int begin = std::max(row.seen.begin - first, 0);
    const int end = std::min(row.seen.end - first, kStepKeys);
    if (begin >= end) return;
    Weights weights = products(index);
    float row_max = row.row_max;
    for (int key = 0; key < kStepKeys; ++key) {
      const float score = job_.scores.is_capped() ? job_.scores.capped(weights[key]) : weights[key];
      weights[key] = key >= begin && key < end ? score * job_.scores.log2_factor() : -HUGE_VALF;
      row_max = std::max(row_max, weights[key]);
    }
    for (Index key = 0; key < kStepKeys; key += kSimdLanes) {
      const Vector below_max = hn::Sub(hn::LoadU(kFloats, &weights[key]), hn::Set(kFloats, row_max));
      hn::StoreU(exp2_nonpositive(below_max), kFloats, &weights[key]);
    }
    const float rescale = row_max == row.row_max ? 1 : std::exp2(row.row_max - row_max);
    row.total = row.total * rescale + std::accumulate(weights.begin(), weights.end(), 0.0F);
    row.row_max = row_max;
    add_values(&sums_[index * pitch_], rescale, weights, begin, end);
  }

  void add_values(float* sums, float rescale, const Weights& weights, int begin, int end) const {
    for (Index d = 0; d < pitch_; d += kSimdLanes) {
      Vector sum = hn::Zero(kFloats);
      for (int key = begin; key < end; ++key) {
        sum = hn::MulAdd(hn::Set(kFloats, weights[key]), hn::LoadU(kFloats, &values_[key * pitch_ + d]), sum);
      }
      hn::StoreU(hn::MulAdd(hn::LoadU(kFloats, sums + d), hn::Set(kFloats, rescale), sum), kFloats, sums + d);
    }
  }

  const decoding::Job& job_;
  const decoding::Piece& piece_;
  Index pitch_;  ///< Whole vectors; the floats past a head stay zero.
  std::vector<float> queries_;
  std::vector<float> sums_;
  std::vector<float> keys_;
  std::vector<float> values_;
  std::array<Row, decoding::kTileRows> rows_;
};

void run_piece(const decoding::Job& job, const decoding::Piece& piece) { PieceRun(job, piece).run(); }

}  // namespace
}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::attention {
namespace cpu {
namespace {
HWY_EXPORT(run_piece);

void dispatch_piece(const decoding::Job& job, const decoding::Piece& piece) {
  HWY_DYNAMIC_DISPATCH(run_piece)(job, piece);
}
}  // namespace
}  // namespace cpu

void decoding::attend_piece_on_cpu(const Job& job, const Piece& piece) { cpu::dispatch_piece(job, piece); }

}  // namespace headroom::attention
#endif
