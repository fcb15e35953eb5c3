// Queries lie along the SIMD lanes, in panels a few vectors wide: a panel holds Q and the output
// transposed. The softmax then needs no sum across lanes, K and V are used as they lie, and both
// products are the same loop of one broadcast number times a row of the panel.
#include "attention/forward/cpu/tile_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "base/element.hpp"

// Accumulators are arrays of vectors, which scalable vectors cannot form.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/forward/cpu/tile_kernel.cpp"
#include <hwy/foreach_target.h>  // IWYU pragma: keep
#include <hwy/highway.h>

// Follows foreach_target.h, so that it too is compiled for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "attention/common/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {
namespace {

/// A block of 4 x 4 sums suits 32 registers, one of 4 x 3 suits 16. Scalar code is padded to four.
constexpr int kPanelVectors = kSimdLanes == 16 || kSimdLanes == 1 ? 4 : 3;
constexpr Index kBlockRows = 4;
constexpr Index kPanelWidth = kPanelVectors * kSimdLanes;
constexpr Index kTileKeys = 64;
constexpr int kRowsAhead = 4;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

static_assert(kTileRows % kPanelWidth == 0 && kTileKeys % kBlockRows == 0);
static_assert(kPanelWidth % 4 == 0, "panels are transposed in blocks of four");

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
  int first_row;
  int rows;
  float* queries;  ///< [dim][kPanelWidth]
  float* out;      ///< [dim][kPanelWidth]
  float* row_max;  ///< Of the scores before scaling.
  float* row_sum;
};

class TileRun {
 public:
  TileRun(const Job& job, const Tile& tile, int head, float* scratch)
      : job_(job),
        tile_(tile),
        head_(head),
        dim_(job.q.dim),
        pitch_(pitch(dim_)),
        scale_(job.scores.factor()),
        keys_(scratch),
        values_(keys_ + (kTileKeys * pitch_)),
        scores_(values_ + (kTileKeys * pitch_)),
        rescale_(scores_ + (kTileKeys * kPanelWidth)),
        panels_(rescale_ + kPanelWidth) {}

  /// The padding keeps the rows of V from sharing a few cache sets.
  static Index pitch(Index dim) { return round_up(dim, 16) + 16; }
  static Index panel_floats(Index dim) { return ((2 * pitch(dim)) + 2) * kPanelWidth; }
  static Index scratch_floats(Index dim) {
    return (2 * kTileKeys * pitch(dim)) + ((kTileKeys + 1) * kPanelWidth) +
           (kTileRows / kPanelWidth * panel_floats(dim));
  }

  void run(const std::function<bool()>& cancelled) {
    const int rows = std::min(tile_.row_end, kTileRows);
    if (tile_.key_end == 0) {
      for (int row = tile_.row_end - rows; row < tile_.row_end; ++row) clear_row(tile_.query_origin + row);
      return;
    }
    const auto panels = static_cast<int>(ceil_div(rows, kPanelWidth));
    for (int index = 0; index < panels; ++index) {
      begin(panel(index));
    }
    // Keys too are cut from the end, so that the diagonal meets the corners of the panels.
    for (int key_end = tile_.key_end; key_end > 0; key_end -= kTileKeys) {
      if (cancelled()) {
        return;
      }
      const int first_key = std::max<int>(0, key_end - kTileKeys);
      load_keys(first_key, key_end);
      for (int index = 0; index < panels; ++index) {
        add_keys<kPanelVectors>(panel(index), first_key, key_end);
      }
    }
    for (int index = 0; index < panels; ++index) {
      finish(panel(index));
    }
  }

 private:
  [[nodiscard]] Panel panel(int index) const {
    const int row_end = tile_.row_end - (index * static_cast<int>(kPanelWidth));
    const int rows = std::min<int>(row_end, kPanelWidth);
    float* queries = panels_ + (index * panel_floats(dim_));
    float* out = queries + (pitch_ * kPanelWidth);
    float* row_max = out + (pitch_ * kPanelWidth);
    return {row_end - rows, rows, queries, out, row_max, row_max + kPanelWidth};
  }

  /// A head's rows lie a page or more apart, where the hardware does not fetch ahead.
  void prefetch(const Heads& view, Index token, Index head) const {
    constexpr Index kLineBytes = 64;
    const auto* row = static_cast<const char*>(row_of(job_.type, view, token, head));
    for (Index byte = 0; byte < dim_ * element_bytes(job_.type); byte += kLineBytes)
      __builtin_prefetch(row + byte);
  }

  /// Widens rows of a view into `target`, `pitch_` apart.
  void load_rows(const Heads& view, int first_token, int rows, Index head, float* target) const {
    for (int row = 0; row < rows; ++row) {
      if (row + kRowsAhead < rows) prefetch(view, first_token + row + kRowsAhead, head);
      widen(job_.type, row_of(job_.type, view, first_token + row, head), dim_, target + (row * pitch_));
    }
  }

  void load_keys(int first_key, int key_end) {
    const int token = tile_.key_origin + first_key;
    load_rows(job_.k, token, key_end - first_key, head_ / job_.group, keys_);
    load_rows(job_.v, token, key_end - first_key, head_ / job_.group, values_);
  }

  void begin(const Panel& panel) {
    static_assert(kPanelWidth <= kTileKeys, "the key buffer holds a panel on its way in and out");
    load_rows(job_.q, tile_.query_origin + panel.first_row, panel.rows, head_, keys_);
    std::fill(keys_ + panel.rows * pitch_, keys_ + round_up(panel.rows, kSimdLanes) * pitch_, 0.0F);
    transpose(keys_, pitch_, round_up(panel.rows, kSimdLanes), dim_, panel.queries, kPanelWidth);
    std::fill_n(panel.out, round_up(dim_, kBlockRows) * kPanelWidth, 0.0F);
    std::fill_n(panel.row_max, kPanelWidth, kNoMax);
    std::fill_n(panel.row_sum, kPanelWidth, 0.0F);
  }

  /// Adds the loaded keys to a panel, with no more vectors than its rows need.
  template <int kVectors>
  void add_keys(const Panel& panel, int first_key, int key_end) {
    if constexpr (kVectors > 1) {
      if (panel.rows <= (kVectors - 1) * kSimdLanes) {
        add_keys<kVectors - 1>(panel, first_key, key_end);
        return;
      }
    }
    const Span first_window = window_of(tile_, panel.first_row);
    const Index skipped = std::max<Index>(0, first_window.begin - first_key) / kBlockRows * kBlockRows;
    const Index origin = first_key + skipped;
    const Index keys = std::min(key_end, first_window.end + panel.rows - 1) - origin;
    if (keys <= 0) {
      return;
    }
    for (Index key = 0; key < keys; key += kBlockRows) {
      multiply<kVectors>({keys_ + ((skipped + key) * pitch_), pitch_, 1}, panel.queries, dim_, nullptr,
                         scores_ + (key * kPanelWidth));
    }
    if (job_.scores.is_capped()) cap(keys, kVectors * kSimdLanes);
    mask(first_window.begin - origin, first_window.end - origin, panel.rows, keys);
    for (Index column = 0; column < kVectors * kSimdLanes; column += kSimdLanes) {
      softmax_step(panel, column, keys);
    }
    const float* values = values_ + (skipped * pitch_);
    for (Index d = 0; d < dim_; d += kBlockRows) {
      multiply<kVectors>({values + d, 1, pitch_}, scores_, keys, rescale_, panel.out + (d * kPanelWidth));
    }
  }

  /// Leaves the last factor, the cap itself, to `softmax_step`.
  HWY_NOINLINE void cap(Index keys, Index columns) {
    const Vector factor = hn::Set(kFloats, job_.scores.cap_slope());
    for (Index key = 0; key < keys; ++key) {
      for (Index column = 0; column < columns; column += kSimdLanes) {
        float* scores = scores_ + (key * kPanelWidth) + column;
        hn::Store(hn::Tanh(kFloats, hn::Mul(hn::Load(kFloats, scores), factor)), kFloats, scores);
      }
    }
  }

  /// The panel's first row sees keys [begin, end), and each later row's window lies one key later.
  void mask(Index begin, Index end, Index rows, Index keys) {
    for (Index key = std::max<Index>(0, end); key < keys; ++key) {
      std::fill_n(scores_ + (key * kPanelWidth), key - end + 1, -kInfinity);
    }
    for (Index key = 0; key < std::min(keys, begin + rows - 1); ++key) {
      float* scores = scores_ + (key * kPanelWidth);
      std::fill(scores + std::max<Index>(0, key - begin + 1), scores + rows, -kInfinity);
    }
  }

  /// Turns one vector of columns from scores into weights, and notes how older sums must be rescaled.
  void softmax_step(const Panel& panel, Index column, Index keys) {
    float* scores = scores_ + column;
    const Vector scale = hn::Set(kFloats, scale_ * kLog2E);
    const Vector old_max = hn::Load(kFloats, panel.row_max + column);
    Vector row_max = old_max;
    for (Index key = 0; key < keys; ++key) {
      row_max = hn::Max(row_max, hn::Load(kFloats, scores + (key * kPanelWidth)));
    }
    Vector row_sum = hn::Zero(kFloats);
    for (Index key = 0; key < keys; ++key) {
      const Vector score = hn::Load(kFloats, scores + (key * kPanelWidth));
      const Vector weight = exp2_nonpositive(hn::Mul(hn::Sub(score, row_max), scale));
      hn::Store(weight, kFloats, scores + (key * kPanelWidth));
      row_sum = hn::Add(row_sum, weight);
    }
    const Vector rescale = exp2_nonpositive(hn::Mul(hn::Sub(old_max, row_max), scale));
    row_sum = hn::MulAdd(hn::Load(kFloats, panel.row_sum + column), rescale, row_sum);
    hn::Store(row_sum, kFloats, panel.row_sum + column);
    hn::Store(row_max, kFloats, panel.row_max + column);
    hn::Store(rescale, kFloats, rescale_ + column);
  }

  void finish(const Panel& panel) {
    transpose(panel.out, kPanelWidth, dim_, panel.rows, keys_, pitch_);
    for (Index row = 0; row < panel.rows; ++row) {
      const Index token = tile_.query_origin + panel.first_row + row;
      if (row + kRowsAhead < panel.rows) prefetch(job_.out, token + kRowsAhead, head_);
      store_row(token, keys_ + row * pitch_, panel.row_max[row], panel.row_sum[row]);
    }
  }

  void store_row(Index token, float* sums, float row_max, float row_sum) const {
    const Vector factor = hn::Set(kFloats, row_sum == 0 ? 0 : 1 / row_sum);
    for (Index d = 0; d < dim_; d += kSimdLanes)
      hn::Store(hn::Mul(hn::Load(kFloats, sums + d), factor), kFloats, sums + d);
    narrow(job_.type, sums, dim_, row_of(job_.type, job_.out, token, head_));
    if (job_.lse != nullptr) job_.lse[head_ * job_.q.tokens + token] = row_max * scale_ + std::log(row_sum);
  }

  void clear_row(Index token) const {
    std::memset(row_of(job_.type, job_.out, token, head_), 0, dim_ * element_bytes(job_.type));
    if (job_.lse != nullptr) job_.lse[head_ * job_.q.tokens + token] = -kInfinity;
  }

  const Job& job_;
  Tile tile_;
  Index head_;
  Index dim_;
  Index pitch_;
  float scale_;    ///< On the scores that `softmax_step` meets.
  float* keys_;    ///< [kTileKeys][pitch_]
  float* values_;  ///< [kTileKeys][pitch_]
  float* scores_;  ///< [kTileKeys][kPanelWidth]
  float* rescale_;
  float* panels_;
};

std::size_t count_scratch(const Job& job) {
  return static_cast<std::size_t>(round_up(TileRun::scratch_floats(job.q.dim), 16));
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

void run_tile(const Job& job, const Tile& tile, int head, float* scratch,
              const std::function<bool()>& cancelled) {
  TileRun(job, tile, head, scratch).run(cancelled);
}

}  // namespace
}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::attention::cpu {
namespace {
HWY_EXPORT(count_scratch);
HWY_EXPORT(run_tile);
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

std::size_t scratch_floats(const Job& job) { return HWY_DYNAMIC_DISPATCH(count_scratch)(job); }

void attend_tile(const Job& job, const Tile& tile, int head, float* scratch,
                 const std::function<bool()>& cancelled) {
  HWY_DYNAMIC_DISPATCH(run_tile)(job, tile, head, scratch, cancelled);
}

}  // namespace headroom::attention::cpu
#endif
