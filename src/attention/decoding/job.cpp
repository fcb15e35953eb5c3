#include "attention/decoding/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "attention/forward/job.hpp"
#include "attention/forward/validation.hpp"
#include "headroom/error.hpp"

namespace headroom::attention::decoding {
namespace {

// Keys, sequences and rows are counted in 32 bits, with room for a step past the end.
constexpr std::int64_t kLargestCount = 2'000'000'000;

using Shape = std::array<std::int64_t, 4>;

Shape shape_of(const Entries& view) { return {view.entries, view.tokens, view.heads, view.dim}; }

std::string text_of(const Shape& shape) {
  return fmt::format("[{}, {}, {}, {}]", shape[0], shape[1], shape[2], shape[3]);
}

void validate_view(std::string_view name, ElementType type, const Entries& view, const Shape& shape) {
  if (shape_of(view) != shape) {
    throw InputError(fmt::format("{} is {}, but must be {}", name, text_of(shape_of(view)), text_of(shape)));
  }
  if (std::ranges::min(shape) < 0 || std::ranges::max(shape) > kLargestCount) {
    throw InputError(fmt::format("{} is {}, but an axis holds 0 to {}", name, text_of(shape), kLargestCount));
  }
  if (std::ranges::min(shape) == 0) return;
  if (std::min({view.entry_stride, view.token_stride, view.head_stride}) < 0) {
    throw InputError(fmt::format("{} has a negative stride", name));
  }
  if (view.data == nullptr) throw InputError(fmt::format("{} has no data", name));
  if (reinterpret_cast<std::uintptr_t>(view.data) % element_bytes(type) != 0) {
    throw InputError(fmt::format("{} is not aligned to its elements", name));
  }
}

Shape with_dim(Shape shape, std::int64_t dim) {
  shape.back() = dim;
  return shape;
}

void validate_tensors(const DecodeBatch& batch, const DecodeOutput& output) {
  const Entries cache = batch.k_cache;
  validate_view("q", batch.type, batch.q, shape_of(batch.q));
  validate_view("k_cache", batch.type, cache, shape_of(cache));
  validate_view("v_cache", batch.type, batch.v_cache, with_dim(shape_of(cache), batch.v_cache.dim));
  validate_view("out", batch.type, output.out, with_dim(shape_of(batch.q), batch.v_cache.dim));
  require_separate_rows("out", as_heads(output.out));
  if (batch.q.tokens * batch.q.heads > kLargestCount) {
    throw InputError(fmt::format("q has more than {} queries times heads a sequence", kLargestCount));
  }
  if (batch.new_k.tokens == 0 && batch.new_v.tokens == 0) return;
  const Shape appended{batch.q.entries, batch.new_k.tokens, cache.heads, cache.dim};
  validate_view("the new k", batch.type, batch.new_k, appended);
  validate_view("the new v", batch.type, batch.new_v, with_dim(appended, batch.v_cache.dim));
  require_separate_rows("k_cache", as_heads(cache));
  require_separate_rows("v_cache", as_heads(batch.v_cache));
}

Rotary rotary_of(const DecodeBatch& batch) {
  const Heads& cos = batch.rotary_cos;
  const Heads& sin = batch.rotary_sin;
  if (cos.data == nullptr && sin.data == nullptr && cos.dim == 0 && sin.dim == 0) return {};
  if (cos.tokens != sin.tokens || cos.dim != sin.dim) {
    throw InputError(fmt::format("rotary_cos is [{}, {}], but rotary_sin is [{}, {}]", cos.tokens, cos.dim,
                                 sin.tokens, sin.dim));
  }
  const ElementType type = batch.rotary_type.value_or(batch.type);
  for (const auto& [name, table] : {std::pair{"rotary_cos", cos}, std::pair{"rotary_sin", sin}}) {
    attention::validate_view(name, type, table);
    if (table.heads != 1 || table.entries != 1)
      throw InputError(fmt::format("{} must have one head and one entry", name));
  }
  if (2 * cos.dim > batch.q.dim) {
    throw InputError(
        fmt::format("the rotary tables turn {} elements, but q has head size {}", 2 * cos.dim, batch.q.dim));
  }
  if (batch.new_k.tokens == 0) throw InputError("rotary embeddings need new keys and values to append");
  return {.cos = cos.data,
          .sin = sin.data,
          .cos_stride = cos.token_stride,
          .sin_stride = sin.token_stride,
          .positions = static_cast<int>(cos.tokens),
          .pairs = static_cast<int>(cos.dim),
          .type = type,
          .is_interleaved = batch.rotary_interleaved};
}

void require_reachable(std::string_view name, Device device, const DecodeBatch& batch) {
  if (!device.is_gpu() || device == batch.device) return;
  throw InputError(
      fmt::format("{} on {}, but the tensors are on {}", name, to_string(device), to_string(batch.device)));
}

/// Returns the pages that a sequence has room for.
int validate_layout(const DecodeBatch& batch) {
  const std::int64_t sequences = batch.q.entries;
  require_reachable("the cache lengths are", batch.lengths_device, batch);
  if (std::ssize(batch.cache_seqlens) != sequences) {
    throw InputError(fmt::format("q has {} sequences, but there are {} cache lengths", sequences,
                                 batch.cache_seqlens.size()));
  }
  if (!batch.cache_leftpad.empty() && std::ssize(batch.cache_leftpad) != sequences) {
    throw InputError(
        fmt::format("q has {} sequences, but cache_leftpad has {}", sequences, batch.cache_leftpad.size()));
  }
  if (batch.block_table.empty()) {
    if (batch.k_cache.entries >= sequences) return 1;
    throw InputError(fmt::format("q has {} sequences, but the cache has {} and there is no block table",
                                 sequences, batch.k_cache.entries));
  }
  require_reachable("the block table is", batch.table_device, batch);
  if (sequences == 0 || std::ssize(batch.block_table) % sequences != 0) {
    throw InputError(fmt::format("the block table's {} pages do not make a row for each of {} sequences",
                                 batch.block_table.size(), sequences));
  }
  const std::int64_t width = std::ssize(batch.block_table) / sequences;
  if (width > kLargestCount / std::max<std::int64_t>(batch.k_cache.tokens, 1)) {
    throw InputError(
        fmt::format("the block table makes room for more than {} keys a sequence", kLargestCount));
  }
  return static_cast<int>(width);
}

void validate_lengths(const Job& job) {
  for (std::int64_t sequence = 0; sequence < job.q.entries; ++sequence) {
    const int length = job.lengths[sequence];
    if (length < 0) throw InputError(fmt::format("sequence {} has a cache length of {}", sequence, length));
    if (length + job.new_k.tokens > job.capacity) {
      throw InputError(fmt::format("sequence {} has {} cached and {} new keys, but room for {}", sequence,
                                   length, job.new_k.tokens, job.capacity));
    }
    if (const int leftpad = leftpad_of(job, sequence); leftpad < 0 || leftpad > key_count(job, sequence)) {
      throw InputError(fmt::format("sequence {} has a cache_leftpad of {}, but it must be 0 to {}", sequence,
                                   leftpad, key_count(job, sequence)));
    }
    if (job.rotary.pairs > 0 && length + new_positions(job) > job.rotary.positions) {
      throw InputError(fmt::format("sequence {} needs {} rotary positions, but the tables have {}", sequence,
                                   length + new_positions(job), job.rotary.positions));
    }
  }
}

/// Only the pages in use: tables are padded with anything, and a window lets old pages be freed.
void validate_pages(const Job& job) {
  const std::int64_t page_size = job.k_cache.tokens;
  for (std::int64_t sequence = 0; sequence < job.q.entries; ++sequence) {
    const Span read = keys_read(job, sequence);
    const int first = std::min(read.begin, cached_keys(job, sequence));
    if (first == read.end) continue;
    for (std::int64_t index = first / page_size; index * page_size < read.end; ++index) {
      const int page = job.table[sequence * job.table_width + index];
      if (page >= 0 && page < job.k_cache.entries) continue;
      throw InputError(fmt::format("page {} of sequence {} is number {}, but the cache has {}", index,
                                   sequence, page, job.k_cache.entries));
    }
  }
}

void require_own_slots(const Job& job) {
  std::vector<std::pair<int, int>> slots;
  for (std::int64_t sequence = 0; sequence < job.q.entries; ++sequence) {
    for (int key = cached_keys(job, sequence); key < key_count(job, sequence); ++key) {
      const Slot slot = slot_of(job, sequence, key);
      slots.emplace_back(slot.page, slot.token);
    }
  }
  std::ranges::sort(slots);
  if (const auto twice = std::ranges::adjacent_find(slots); twice != slots.end()) {
    throw InputError(fmt::format("two new keys would go to slot {} of page {}", twice->second, twice->first));
  }
}

/// Heads, slopes, sinks and options follow attend's rules, so a batch without tokens is put through them.
attention::Job settings_of(const DecodeBatch& batch, const AttendOptions& options) {
  const auto without_tokens = [&](const Entries& view) {
    return Heads{.heads = view.heads, .dim = view.dim, .entries = batch.q.entries};
  };
  const AttendBatch empty{.type = batch.type,
                          .q = without_tokens(batch.q),
                          .k = without_tokens(batch.k_cache),
                          .v = without_tokens(batch.v_cache),
                          .alibi_slopes = batch.alibi_slopes,
                          .sinks = batch.sinks};
  return attention::make_job(empty, {.out = packed_output(empty, nullptr)}, options);
}

}  // namespace

Job make_job(const DecodeBatch& batch, const DecodeOutput& output, const AttendOptions& options) {
  validate_tensors(batch, output);
  const attention::Job settings = settings_of(batch, options);
  const int table_width = validate_layout(batch);
  const Job job{.type = batch.type,
                .q = batch.q,
                .k_cache = batch.k_cache,
                .v_cache = batch.v_cache,
                .new_k = batch.new_k,
                .new_v = batch.new_v,
                .out = output.out,
                .lse = output.lse,
                .lengths = batch.cache_seqlens.data(),
                .table = batch.block_table.empty() ? nullptr : batch.block_table.data(),
                .table_width = table_width,
                .capacity = static_cast<int>(table_width * batch.k_cache.tokens),
                .group = settings.group,
                .window = settings.schedule.window,
                .scores = settings.scores,
                .portable = settings.portable,
                .rotary = rotary_of(batch),
                .leftpad = batch.cache_leftpad.empty() ? nullptr : batch.cache_leftpad.data(),
                .alibi_slopes = settings.alibi_slopes,
                .alibi_stride = settings.alibi_stride,
                .sinks = settings.sinks};
  if (batch.lengths_device.is_gpu()) return job;
  validate_lengths(job);
  if (job.table != nullptr && !batch.table_device.is_gpu()) {
    validate_pages(job);
    require_own_slots(job);
  }
  return job;
}

}  // namespace headroom::attention::decoding
