// How both CPU kernels read a tile's operands and write its rows. It is included once for each instruction
// set.
#if defined(HEADROOM_ATTEND_OPERANDS) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADROOM_ATTEND_OPERANDS
#undef HEADROOM_ATTEND_OPERANDS
#else
#define HEADROOM_ATTEND_OPERANDS
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "attention/forward/cpu/tile_kernel.hpp"
#include "attention/forward/cpu/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {

constexpr float kHiddenScore = -std::numeric_limits<float>::infinity();

/// A bias of -infinity hides a key even if its score is NaN.
HWY_INLINE Vector add_bias(Vector score, Vector bias) {
  return hn::IfThenElse(hn::Eq(bias, hn::Set(kFloats, kHiddenScore)), bias, hn::Add(score, bias));
}

HWY_INLINE Vector subtract_alibi(Vector score, Vector slope, Integers distance) {
  return hn::NegMulAdd(slope, hn::Abs(hn::ConvertTo(kFloats, distance)), score);
}

HWY_INLINE Vector hide_outside(Vector score, Integers key, Integers begin, Integers end) {
  const auto seen = hn::RebindMask(kFloats, hn::AndNot(hn::Lt(key, begin), hn::Lt(key, end)));
  return hn::IfThenElse(seen, score, hn::Set(kFloats, kHiddenScore));
}

struct QueryRow {
  EntryToken at;
  int head;
  int place;  ///< The key on its diagonal.
  Span keys;
  float slope;
  std::uint32_t dropout_seed;
};

class TileOperands {
 public:
  TileOperands(const TileContext& context, const Tile& tile, int key_head)
      : context_(context), job_(context.job), tile_(tile), key_head_(key_head) {
    const SequenceTokens sequence = tokens_of(job_.schedule, tile.sequence);
    const bool has_slopes = job_.alibi_slopes != nullptr && tile.keys.size() > 0;
    auto token = static_cast<int>(tile.first_row / job_.group);
    auto in_group = static_cast<int>(tile.first_row % job_.group);
    for (int row = 0; row < tile.rows; ++row) {
      const int head = key_head * job_.group + in_group;
      rows_[row] = {.at = locate(job_.schedule.queries, tile.sequence, token),
                    .head = head,
                    .place = static_cast<int>(sequence.place_of(token)),
                    .keys = sequence.keys_seen(job_.schedule.window, token),
                    .slope = has_slopes ? job_.alibi_slopes[tile.sequence * job_.alibi_stride + head] : 0,
                    .dropout_seed = dropout_seed_of(job_, tile.sequence, token, head)};
      if (++in_group < job_.group) continue;
      in_group = 0;
      ++token;
    }
  }

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const Tile& tile() const { return tile_; }
  [[nodiscard]] const QueryRow& row(Index index) const { return rows_[index]; }
  [[nodiscard]] bool is_cancelled() const { return context_.cancelled(); }

  /// Whether products are scaled before something is added. Otherwise the exponential takes in the factor.
  [[nodiscard]] bool scales_first() const { return job_.mask.bias_type || job_.alibi_slopes != nullptr; }
  /// What is left for the exponential.
  [[nodiscard]] float late_factor() const { return scales_first() ? 1 : job_.scores.factor(); }

  /// Where the block from key `first` on ends; `size` divides kBlockKeys. Under a mask tensor it keeps to the
  /// summary's cells. Otherwise keys are cut from the end, so that a causal diagonal meets the panels'
  /// corners.
  [[nodiscard]] int block_end(int first, int size) const {
    if (job_.mask.data != nullptr) return std::min(tile_.keys.end, first / size * size + size);
    return first + (tile_.keys.end - first - 1) % size + 1;
  }

  [[nodiscard]] MaskKind mask_kind(Index first_row, Index rows, int key) const {
    if (job_.mask.data == nullptr) return kOpen;
    const Span tokens{rows_[first_row].at.token, rows_[first_row + rows - 1].at.token + 1};
    return context_.mask.kind_of(tile_.sequence, key_head_, tokens, key);
  }

  /// Of q, or of a tensor with the same rows.
  void load_rows(const Heads& view, Index first_row, Index rows, float* target) const {
    for (Index row = first_row; row < first_row + rows; ++row, target += pitch_of(view)) {
      if (row + kRowsAhead < tile_.rows)
        prefetch(view, rows_[row + kRowsAhead].at, rows_[row + kRowsAhead].head);
      load_head(view, rows_[row].at, rows_[row].head, target);
    }
  }

  void load_keys(Span block, float* keys, float* values) const {
    for (int key = block.begin; key < block.end;
         ++key, keys += pitch_of(job_.k), values += pitch_of(job_.v)) {
      if (key + kKeysAhead < tile_.keys.end) {
        const EntryToken later = locate_key(key + kKeysAhead);
        prefetch(job_.k, later, key_head_);
        prefetch(job_.v, later, key_head_);
      }
      const EntryToken at = locate_key(key);
      load_head(job_.k, at, key_head_, keys);
      load_head(job_.v, at, key_head_, values);
    }
  }

  /// Rows of the mask tensor, as a bias, `kBlockKeys` apart.
  void load_mask(Index first_row, Index rows, Span keys, float* target) const {
    const MaskView& mask = job_.mask;
    for (Index row = first_row; row < first_row + rows; ++row, target += kBlockKeys) {
      const std::uint8_t* entries = mask_at(row, keys.begin);
      if (mask.key_stride != 1) {
        const std::int64_t offset = mask_offset(mask, rows_[row].at, rows_[row].head);
        for (int i = 0; i < keys.size(); ++i) target[i] = mask_entry(mask, offset, keys.begin + i);
      } else if (mask.bias_type) {
        widen(*mask.bias_type, entries, keys.size(), target);
      } else {
        widen_booleans(entries, keys.size(), target);
      }
    }
  }

  HWY_INLINE void prefetch_mask(Index first_row, Index rows, Span keys) const {
    for (Index row = first_row; job_.mask.key_stride == 1 && row < first_row + rows; ++row)
      prefetch_bytes(mask_at(row, keys.begin), keys.size() * entry_bytes(job_.mask));
  }

  [[nodiscard]] float* partial_row(Index row) const {
    return context_.partials + ((tile_.first_partial + row) * job_.k.heads + key_head_) * partial_width(job_);
  }

  /// `total.max` still lacks the late factor. It spoils `sums`.
  void store(Index row, float* sums, RowSum total) const {
    total.max = total.sum == 0 ? kNoMax : total.max * late_factor();
    if (!tile_.is_split()) return finish(row, sums, total);
    float* after = std::copy_n(sums, job_.v.dim, partial_row(row));
    after[0] = total.max;
    after[1] = total.sum;
  }

  /// Writes a row of `out` and `lse`. It spoils `sums`.
  void finish(Index index, float* sums, RowSum total) const {
    const QueryRow& row = rows_[index];
    const RowEnd end = finish_row(total, sink_of(job_, row.head));
    store_row(job_.out, index, sums, end.factor * job_.dropout.gain);
    if (job_.lse != nullptr) job_.lse[row_index(job_, row.at, row.head)] = end.lse;
  }

  /// Into a tensor with q's rows. It spoils `sums`.
  void store_row(const HeadsView<void>& view, Index index, float* sums, float factor) const {
    if (index + kRowsAhead < tile_.rows)
      prefetch(view, rows_[index + kRowsAhead].at, rows_[index + kRowsAhead].head);
    scale_vectors(sums, view.dim, factor);
    narrow(job_.type, sums, view.dim, row_of(job_.type, view, rows_[index].at, rows_[index].head));
  }

 private:
  static constexpr int kRowsAhead = 4;
  static constexpr int kKeysAhead = 16;

  [[nodiscard]] HWY_INLINE EntryToken locate_key(int key) const {
    return locate(job_.schedule.keys, tile_.sequence, key, job_.pages);
  }

  [[nodiscard]] HWY_INLINE const std::uint8_t* mask_at(Index row, int key) const {
    const MaskView& mask = job_.mask;
    const std::int64_t entry = mask_offset(mask, rows_[row].at, rows_[row].head) + key * mask.key_stride;
    return static_cast<const std::uint8_t*>(mask.data) + entry * entry_bytes(mask);
  }

  HWY_INLINE static void widen_booleans(const std::uint8_t* entries, Index count, float* target) {
    Index i = 0;
    for (; i + kSimdLanes <= count; i += kSimdLanes) {
      const Integers seen =
          hn::PromoteTo(kIntegers, hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), entries + i));
      const auto is_hidden = hn::RebindMask(kFloats, hn::Eq(seen, hn::Zero(kIntegers)));
      hn::StoreU(hn::IfThenElseZero(is_hidden, hn::Set(kFloats, kHiddenScore)), kFloats, target + i);
    }
    for (; i < count; ++i) target[i] = entries[i] == 0 ? kHiddenScore : 0;
  }

  // GCC drops a call that does nothing but prefetch, unless it is inlined first.
  HWY_INLINE static void prefetch_bytes(const void* first, Index bytes) {
    constexpr Index kLineBytes = 64;
    const auto* start = static_cast<const char*>(first);
    for (Index byte = 0; byte < bytes; byte += kLineBytes) __builtin_prefetch(start + byte, 0, 2);
    __builtin_prefetch(start + bytes - 1, 0, 2);
  }

  /// A head's rows lie a page or more apart, where the hardware does not fetch ahead.
  HWY_INLINE void prefetch(const Heads& view, EntryToken at, int head) const {
    prefetch_bytes(row_of(job_.type, view, at, head), view.dim * element_bytes(job_.type));
  }

  /// Fills the head's last vector with zeros.
  HWY_INLINE void load_head(const Heads& view, EntryToken at, int head, float* target) const {
    if (view.dim % kSimdLanes != 0)
      hn::Store(hn::Zero(kFloats), kFloats, target + view.dim / kSimdLanes * kSimdLanes);
    widen(job_.type, row_of(job_.type, view, at, head), view.dim, target);
  }

  const TileContext& context_;
  const Job& job_;
  const Tile& tile_;
  int key_head_;
  std::array<QueryRow, kTileRows> rows_;
};

}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
