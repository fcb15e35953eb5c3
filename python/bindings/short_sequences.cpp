#include "short_sequences.hpp"

namespace headroom::python {
namespace {

constexpr std::int64_t kTileRows = 128;
/// So that their tokens can be counted in 32 bits.
constexpr std::int64_t kMostShortSequences = 1 << 23;

bool is_short(const HeadsView<const void>& view) { return view.tokens > 1 && view.tokens < kTileRows; }

bool entries_adjoin(const HeadsView<const void>& view) {
  return view.entry_stride == view.tokens * view.token_stride;
}

/// As in a contiguous [batch, heads, length, dim] tensor.
bool heads_adjoin(const HeadsView<const void>& view) {
  return view.head_stride == view.tokens * view.token_stride &&
         (view.entries == 1 || view.entry_stride == view.heads * view.head_stride);
}

template <class Void>
void make_each_head_an_entry(HeadsView<Void>& view) {
  view.entries *= view.heads;
  view.entry_stride = view.head_stride;
  view.heads = 1;
}

template <class Void>
void join_entries(HeadsView<Void>& view) {
  view.tokens *= view.entries;
  view.entries = 1;
  view.entry_stride = view.tokens * view.token_stride;
}

}  // namespace

std::span<const std::int32_t> ShortSequences::Offsets::make(const HeadsView<const void>& padded,
                                                            Device device, const nb::object& even_offsets) {
  if (device.is_gpu()) {
    on_gpu_ = nb::cast<decltype(on_gpu_)>(even_offsets(padded.entries, padded.tokens, device.index));
    return {on_gpu_.data(), on_gpu_.size()};
  }
  for (std::int64_t entry = 0; entry <= padded.entries; ++entry) {
    on_host_.push_back(static_cast<std::int32_t>(entry * padded.tokens));
  }
  return on_host_;
}

void ShortSequences::pack(AttendBatch& batch, bool has_lse, const nb::object& even_offsets, auto&... others) {
  auto& q = batch.q;
  auto& k = batch.k;
  auto& v = batch.v;
  // Shapes that disagree stay as they are, for the library's message.
  if (!batch.cu_seqlens_q.empty() || !batch.block_table.empty() || batch.mask.data != nullptr ||
      !batch.alibi_slopes.empty() || !is_short(q) || !is_short(k) || k.tokens != v.tokens ||
      k.heads != v.heads || q.dim != k.dim || q.entries != k.entries || q.entries != v.entries ||
      q.entries * q.heads > kMostShortSequences ||
      (batch.offsets_device.is_gpu() && even_offsets.is_none())) {
    return;
  }
  const auto all = [&](auto is_so) { return is_so(q) && is_so(k) && is_so(v) && (is_so(others) && ...); };
  const auto change_all = [&](auto change) { change(q), change(k), change(v), (change(others), ...); };
  const bool heads_are_alike = q.heads == k.heads && batch.sinks.empty() && batch.seqlens_q.empty() &&
                               batch.seqlens_k.empty() && !has_lse;
  if (heads_are_alike && all(heads_adjoin)) change_all([](auto& view) { make_each_head_an_entry(view); });
  if (q.entries < 2 || !all(entries_adjoin)) return;
  batch.cu_seqlens_q = queries_.make(q, batch.offsets_device, even_offsets);
  batch.cu_seqlens_k =
      k.tokens == q.tokens ? batch.cu_seqlens_q : keys_.make(k, batch.offsets_device, even_offsets);
  change_all([](auto& view) { join_entries(view); });
}

ShortSequences::ShortSequences(AttendBatch& batch, AttendOutput& output, const nb::object& even_offsets) {
  pack(batch, output.lse != nullptr, even_offsets, output.out);
}

ShortSequences::ShortSequences(AttendBatch& batch, AttendUpstream& upstream, AttendGradients& gradients,
                               const nb::object& even_offsets) {
  const auto has_queries_rows = [&q = batch.q](const auto& view) {
    return view.entries == q.entries && view.tokens == q.tokens;
  };
  if (has_queries_rows(upstream.out) && has_queries_rows(upstream.d_out))
    pack(batch, true, even_offsets, upstream.out, upstream.d_out, gradients.dq, gradients.dk, gradients.dv);
}

}  // namespace headroom::python
