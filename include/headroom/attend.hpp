// out = softmax(scale * Q K^T + mask) V on a batch of sequences of any lengths.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "headroom/device.hpp"
#include "headroom/lane.hpp"

namespace headroom {

enum class ElementType : std::uint8_t { kBFloat16, kFloat16, kFloat32 };

/// Someone else's [tokens, heads, dim] or [entries, tokens, heads, dim] tensor, whose entries are sequences
/// or pages. A head's elements lie side by side; strides count elements.
template <class Void>
struct HeadsView {
  Void* data = nullptr;
  std::int64_t tokens = 0;
  std::int64_t heads = 0;
  std::int64_t dim = 0;
  std::int64_t token_stride = heads * dim;
  std::int64_t head_stride = dim;
  std::int64_t entries = 1;
  std::int64_t entry_stride = tokens * token_stride;

  template <std::same_as<const Void> Const>
  constexpr operator HeadsView<Const>() const {
    return {data, tokens, heads, dim, token_stride, head_stride, entries, entry_stride};
  }
};

/// Someone else's [sequences, heads, queries, keys] tensor, over all tokens, padding included. Strides count
/// elements, and one of 0 broadcasts.
struct MaskView {
  const void* data = nullptr;
  /// The type of a bias, which is added to the scaled and capped scores. Without one, the entries are bytes,
  /// and a query sees the keys whose byte is not 0.
  std::optional<ElementType> bias_type;
  std::int64_t sequence_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t query_stride = 0;
  std::int64_t key_stride = 1;
};

struct AttendBatch {
  ElementType type = ElementType::kBFloat16;
  HeadsView<const void> q;
  HeadsView<const void> k;  ///< With fewer heads than q, neighbouring query heads share one.
  HeadsView<const void> v;  ///< Its head size may differ from k's.
  /// Sequence i is the tokens from offsets[i] up to offsets[i + 1]. The first offset is 0. On a side
  /// without offsets, sequence i is entry i.
  std::span<const std::int32_t> cu_seqlens_q;
  std::span<const std::int32_t> cu_seqlens_k = cu_seqlens_q;
  Device device = Device::cpu();  ///< Where q, k, v, the mask, the slopes, the sinks and the output lie.
  Device offsets_device =
      device;  ///< That device, or the CPU. The lengths and the block table lie there too.
  /// For a padded batch, how many of each sequence's tokens are real: its first, or with `pads_left` its
  /// last. Padding may hold anything, is no key, and as a query sees none.
  std::span<const std::int32_t> seqlens_q;
  std::span<const std::int32_t> seqlens_k = seqlens_q;
  bool pads_left = false;
  /// [sequences, pages a sequence]: the entries of k and v that hold each sequence, in order. The key offsets
  /// then give only the lengths.
  std::span<const std::int32_t> block_table;
  MaskView mask;  ///< For a batch without offsets or a block table. It applies on top of the options' masks.
  /// [heads] or [sequences, heads]. ALiBi subtracts slope * |i + keys - queries - j| from query i's score for
  /// key j.
  std::span<const float> alibi_slopes;
  /// [heads]. An attention sink is one more score in each row's softmax, with a value of zero.
  std::span<const float> sinks;
  /// Optional, and where the tensors lie: a number that is added to the options' `dropout_seed`. With it a
  /// CUDA graph can drop other weights in each replay.
  const std::uint64_t* dropout_offset = nullptr;
};

/// The caller's memory, which must not overlap the batch. A row that sees no key gets zeros, and as its
/// `lse` its sink or -infinity.
struct AttendOutput {
  HeadsView<void> out;  ///< Of q's shape and type, with v's head size.
  float* lse =
      nullptr;  ///< Optional, [heads, entries, tokens]: the natural logarithm of each softmax denominator.
};

/// How far from its own place, i + keys - queries, query i sees. -1 is unbounded.
struct AttendWindow {
  int left = -1;
  int right = -1;
};

struct AttendOptions {
  /// Query i of a sequence sees the keys up to i + keys - queries: the last query sees them all.
  bool causal = false;
  std::optional<double> scale;  ///< Positive; 1 / sqrt(dim) by default.
  AttendWindow window;
  double softcap = 0;     ///< Unless it is 0, a scaled score s becomes softcap * tanh(s / softcap).
  bool portable = false;  ///< Takes the mma.sync kernel on a Hopper GPU too.
  bool check = false;     ///< Waits for the answer and compares sampled rows with FP64.
  Device device;
  int threads = 0;
  Stream stream = nullptr;
  Lane lane;  ///< Decides the device and, unless one of its streams is given, the stream.
  Progress progress;
  /// The chance that a weight is set to 0 after the softmax. The others are divided by 1 - dropout.
  double dropout = 0;
  /// One seed drops the same weights on every device, in every layout and in both passes.
  std::uint64_t dropout_seed = 0;
};

/// Each row has its own bounds. The figures are those of the rows that came nearest to failing.
struct AttendCheck {
  bool passed = false;
  std::int64_t rows = 0;
  double error = 0;
  double bound = 0;
  double lse_error = 0;
  double lse_bound = 0;
};

struct AttendResult {
  Device device;
  std::string_view method;
  std::string fallback;  ///< Why the CPU took a job that was worth a GPU; otherwise empty.
  /// With copies to and from a GPU, without the check. Empty when the call did not wait for the GPU.
  std::optional<double> seconds;
  std::optional<double> kernel_seconds;  ///< Without the copies.
  std::optional<AttendCheck> check;
  std::string device_reason;  ///< Why `auto` chose the device. Empty when there was no choice to make.
};

/// A batch that lies wholly on a GPU is only queued on `options.stream`: unless it is checked, the call does
/// not wait, and can be captured in a CUDA graph. Its offsets, lengths and pages are then not validated; bad
/// ones give a meaningless answer, but no access out of bounds.
AttendResult attend(const AttendBatch& batch, const AttendOutput& output, const AttendOptions& options = {});

}  // namespace headroom
