#include "attention/forward/job.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attention/forward/validation.hpp"
#include "headroom/error.hpp"

namespace headroom::attention {
namespace {

/// The sum, over a sequence's queries, of the keys that lie before the query's place plus `shift`.
std::int64_t keys_before(std::int64_t queries, std::int64_t keys, std::int64_t shift) {
  const auto over_places_below = [keys](std::int64_t end) {
    const std::int64_t rising = std::clamp<std::int64_t>(end, 0, keys);
    return rising * (rising - 1) / 2 + std::max<std::int64_t>(0, end - keys) * keys;
  };
  return over_places_below(keys + shift) - over_places_below(keys - queries + shift);
}

double pairs_in_windows(const Schedule& schedule) {
  double pairs = 0;
  for (int sequence = 0; sequence < schedule.queries.sequences; ++sequence) {
    const std::int64_t queries = real_tokens(schedule.queries, sequence).size();
    const std::int64_t keys = real_tokens(schedule.keys, sequence).size();
    const std::int64_t reached = schedule.window.right < 0
                                     ? queries * keys
                                     : keys_before(queries, keys, schedule.window.right + std::int64_t{1});
    const std::int64_t passed =
        schedule.window.left < 0 ? 0 : keys_before(queries, keys, -schedule.window.left);
    pairs += static_cast<double>(reached - passed);
  }
  return pairs;
}

/// The mean over the heads.
double pairs_in_mask(const Schedule& schedule, const MaskView& mask, const Heads& q) {
  const std::int64_t heads = mask.head_stride == 0 ? 1 : q.heads;
  std::int64_t pairs = 0;
  for (std::int64_t row = 0; row < token_count(q) * heads; ++row) {
    const EntryToken query = token_at(q, row / heads);
    const Span keys = tokens_of(schedule, query.entry).keys_seen(schedule.window, query.token);
    const std::int64_t offset = mask_offset(mask, query, row % heads);
    for (int key = keys.begin; key < keys.end; ++key)
      pairs += mask_entry(mask, offset, key) == -HUGE_VALF ? 0 : 1;
  }
  return static_cast<double>(pairs) / static_cast<double>(heads);
}

template <class T>
const T* data_or_null(std::span<const T> values) {
  return values.empty() ? nullptr : values.data();
}

Packing packing_of(const AttendBatch& batch, std::span<const std::int32_t> offsets,
                   std::span<const std::int32_t> lengths, const Heads& view) {
  return {.offsets = data_or_null(offsets),
          .sequences = static_cast<int>(sequence_count(batch)),
          .tokens = static_cast<int>(view.tokens),
          .lengths = data_or_null(lengths),
          .pads_left = batch.pads_left,
          .is_packed = !offsets.empty()};
}

MaskView broadcast_mask(const AttendBatch& batch) {
  if (batch.mask.data == nullptr) return {};
  MaskView mask = batch.mask;
  if (batch.q.entries <= 1) mask.sequence_stride = 0;
  if (batch.q.heads <= 1) mask.head_stride = 0;
  if (batch.q.tokens <= 1) mask.query_stride = 0;
  if (batch.k.tokens <= 1) mask.key_stride = 0;
  return mask;
}

Dropout dropout_of(const AttendBatch& batch, const AttendOptions& options) {
  const double chance = options.dropout;
  if (!(chance >= 0 && chance <= 1))
    throw InputError(fmt::format("the chance of dropout must be from 0 to 1, not {}", chance));
  return {.threshold = static_cast<std::uint32_t>(std::min(chance * 0x1p32, 0x1p32 - 1)),
          .gain = chance == 1 ? 0 : static_cast<float>(1 / (1 - chance)),
          .seed = options.dropout_seed,
          .offset = batch.dropout_offset};
}

}  // namespace

Job make_job(const AttendBatch& batch, const AttendOutput& output, const AttendOptions& options) {
  validate(batch, options.window);
  validate_output(batch, output.out);
  return {
      .type = batch.type,
      .q = batch.q,
      .k = batch.k,
      .v = batch.v,
      .out = output.out,
      .lse = output.lse,
      .schedule = schedule_of(batch, options.causal, options.window),
      .group = static_cast<int>(batch.q.heads / batch.k.heads),
      .scores = score_options(options, batch.q.dim),
      .portable = options.portable,
      .pages = pages_of(batch),
      .mask = mask_bytes(batch) == 0 ? MaskView{.bias_type = batch.mask.bias_type} : broadcast_mask(batch),
      .alibi_slopes = data_or_null(batch.alibi_slopes),
      .alibi_stride = std::ssize(batch.alibi_slopes) > batch.q.heads ? batch.q.heads : 0,
      .sinks = data_or_null(batch.sinks),
      .dropout = dropout_of(batch, options)};
}

bool has_index_arrays(const AttendBatch& batch) {
  return std::ranges::any_of(kIndexArrays, [&](auto array) { return !(batch.*array).empty(); });
}

PageTable pages_of(const AttendBatch& batch) {
  if (batch.block_table.empty()) return {};
  return {.pages = batch.block_table.data(),
          .width = static_cast<int>(std::ssize(batch.block_table) / sequence_count(batch)),
          .page_tokens = static_cast<int>(batch.k.tokens),
          .page_count = static_cast<int>(batch.k.entries)};
}

std::int64_t mask_bytes(const AttendBatch& batch) {
  if (batch.mask.data == nullptr || token_count(batch.q) == 0 || batch.k.tokens == 0) return 0;
  const MaskView& mask = batch.mask;
  const std::int64_t last_row =
      mask_offset(mask, token_at(batch.q, token_count(batch.q) - 1), batch.q.heads - 1);
  return (last_row + (batch.k.tokens - 1) * mask.key_stride + 1) * entry_bytes(mask);
}

Schedule schedule_of(const AttendBatch& batch, bool causal, AttendWindow window) {
  Schedule schedule{.queries = packing_of(batch, batch.cu_seqlens_q, batch.seqlens_q, batch.q),
                    .keys = packing_of(batch, batch.cu_seqlens_k, batch.seqlens_k, batch.k),
                    .window = {.left = window.left, .right = causal ? 0 : window.right}};
  if (const PageTable table = pages_of(batch); table.pages != nullptr) {
    schedule.keys.tokens = table.width * table.page_tokens;
    schedule.keys.is_packed = false;
  }
  return schedule;
}

double count_operations(const AttendBatch& batch, bool causal, AttendWindow window) {
  const Schedule schedule = schedule_of(batch, causal, window);
  const double pairs = batch.mask.data == nullptr ? pairs_in_windows(schedule)
                                                  : pairs_in_mask(schedule, broadcast_mask(batch), batch.q);
  return 2 * pairs * static_cast<double>(batch.q.heads * (batch.q.dim + batch.v.dim));
}

}  // namespace headroom::attention
