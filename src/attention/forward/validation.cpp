#include "attention/forward/validation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "attention/forward/job.hpp"
#include "headroom/error.hpp"

namespace headroom::attention {
namespace {

// Rows, keys and slots are counted in 32 bits, with room for a tile past the end.
constexpr std::int64_t kMostTokens = 2'000'000'000;
constexpr std::int64_t kMostSequences = 1'000'000'000;
constexpr std::int64_t kMostHeads = 65'536;
constexpr std::int64_t kLargestHead = 4096;

std::string shape_of(const Heads& view) {
  const std::string entries = view.entries == 1 ? "" : fmt::format("{}, ", view.entries);
  return fmt::format("[{}{}, {}, {}]", entries, view.tokens, view.heads, view.dim);
}

bool has_same_rows(const Heads& view, const Heads& other) {
  return view.entries == other.entries && view.tokens == other.tokens && view.heads == other.heads;
}

void validate_count(std::string_view name, std::string_view unit, std::int64_t count, std::int64_t least,
                    std::int64_t most) {
  if (count < least || count > most) {
    throw InputError(fmt::format("{} has {} {}, but attend takes {} to {}", name, count, unit, least, most));
  }
}

void require_aligned(std::string_view name, const void* data, std::int64_t bytes) {
  if (reinterpret_cast<std::uintptr_t>(data) % bytes != 0) {
    throw InputError(fmt::format("{} is not aligned to its elements", name));
  }
}

void validate_shapes(const AttendBatch& batch) {
  validate_view("q", batch.type, batch.q);
  validate_view("k", batch.type, batch.k);
  validate_view("v", batch.type, batch.v);
  validate_count("q", "tokens", token_count(batch.q), 0, kMostTokens);
  if (!has_same_rows(batch.v, batch.k)) {
    throw InputError(fmt::format("v is {}, but k is {}: only their head sizes may differ", shape_of(batch.v),
                                 shape_of(batch.k)));
  }
  if (batch.q.dim != batch.k.dim) {
    throw InputError(fmt::format("q has head size {}, but k has {}", batch.q.dim, batch.k.dim));
  }
  if (batch.q.heads % batch.k.heads != 0) {
    throw InputError(
        fmt::format("q has {} heads, which is not a multiple of k's {}", batch.q.heads, batch.k.heads));
  }
}

void require_one_entry(std::string_view name, const Heads& view) {
  if (view.entries == 1) return;
  throw InputError(
      fmt::format("{} is {}, but with offsets it must be [tokens, heads, dim]", name, shape_of(view)));
}

void validate_table_shape(const AttendBatch& batch) {
  const std::int64_t sequences = sequence_count(batch);
  if (sequences == 0 || std::ssize(batch.block_table) % sequences != 0) {
    throw InputError(fmt::format("the block table's {} pages do not make a row for each of {} sequences",
                                 batch.block_table.size(), sequences));
  }
  if (token_count(batch.k) == 0) {
    throw InputError(
        fmt::format("k is {}, but a block table needs pages with room for keys", shape_of(batch.k)));
  }
  if (std::ssize(batch.block_table) / sequences > kMostTokens / batch.k.tokens) {
    throw InputError(fmt::format("the block table makes room for more than {} keys a sequence", kMostTokens));
  }
}

void validate_length_count(std::string_view name, std::span<const std::int32_t> lengths,
                           std::int64_t sequences) {
  if (!lengths.empty() && std::ssize(lengths) != sequences) {
    throw InputError(
        fmt::format("there are {} {} lengths, but {} sequences", lengths.size(), name, sequences));
  }
}

/// All that can be known without reading the offsets, the lengths and the table.
void validate_layout(const AttendBatch& batch) {
  const std::int64_t sequences = sequence_count(batch);
  validate_count("the batch", "sequences", sequences, 0, kMostSequences);
  if (!batch.cu_seqlens_q.empty()) require_one_entry("q", batch.q);
  if (!batch.cu_seqlens_k.empty() && std::ssize(batch.cu_seqlens_k) != sequences + 1) {
    const std::string queries = batch.cu_seqlens_q.empty() ? fmt::format("{} sequences", sequences)
                                                           : fmt::format("{} query offsets", sequences + 1);
    throw InputError(fmt::format("there are {}, but {} key offsets", queries, batch.cu_seqlens_k.size()));
  }
  if (!batch.block_table.empty()) {
    validate_table_shape(batch);
  } else if (!batch.cu_seqlens_k.empty()) {
    // A table for no sequences is empty, and so cannot be told from none.
    if (sequences > 0) require_one_entry("k", batch.k);
  } else if (batch.k.entries < sequences) {
    throw InputError(fmt::format("q has {} sequences, but k has {}, and neither offsets nor a block table",
                                 sequences, batch.k.entries));
  }
  validate_length_count("query", batch.seqlens_q, sequences);
  validate_length_count("key", batch.seqlens_k, sequences);
}

void validate_mask(const AttendBatch& batch) {
  const MaskView& mask = batch.mask;
  if (mask.data == nullptr) return;
  if (!batch.cu_seqlens_q.empty() || !batch.cu_seqlens_k.empty() || !batch.block_table.empty()) {
    throw InputError(
        "a mask needs a batch of [sequences, tokens, heads, dim], without offsets or a block table");
  }
  if (std::min({mask.sequence_stride, mask.head_stride, mask.query_stride, mask.key_stride}) < 0) {
    throw InputError("the mask has a negative stride");
  }
  require_aligned("the mask", mask.data, entry_bytes(mask));
}

void validate_slopes_and_sinks(const AttendBatch& batch) {
  const std::int64_t heads = batch.q.heads;
  const std::int64_t slopes = std::ssize(batch.alibi_slopes);
  if (slopes != 0 && slopes != heads && slopes != sequence_count(batch) * heads) {
    throw InputError(fmt::format("there are {} ALiBi slopes, but they must be [{}] or [{}, {}], one a head",
                                 slopes, heads, sequence_count(batch), heads));
  }
  if (!batch.sinks.empty() && std::ssize(batch.sinks) != heads) {
    throw InputError(fmt::format("there are {} sinks, but {} heads", batch.sinks.size(), heads));
  }
}

void validate_offsets(std::string_view name, std::string_view tensor, const Packing& packing) {
  if (packing.offsets == nullptr) return;
  const std::span offsets(packing.offsets, packing.sequences + 1);
  if (offsets.front() != 0) {
    throw InputError(fmt::format("the {} offsets start at {}, not 0: they are running totals of the lengths",
                                 name, offsets.front()));
  }
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    throw InputError(fmt::format("the {} offsets fall from {} to {} at index {}", name, *(fall - 1), *fall,
                                 fall - offsets.begin()));
  }
  if (packing.is_packed && offsets.back() > packing.tokens) {
    throw InputError(fmt::format("the {} offsets end at {}, but {} has {} tokens", name, offsets.back(),
                                 tensor, packing.tokens));
  }
  for (int i = 0; !packing.is_packed && i < packing.sequences; ++i) {
    if (const int keys = offsets[i + 1] - offsets[i]; keys > packing.tokens) {
      throw InputError(fmt::format("sequence {} has {} keys, but its row of the block table has room for {}",
                                   i, keys, packing.tokens));
    }
  }
}

void validate_lengths(std::string_view name, const Packing& packing) {
  for (int i = 0; packing.lengths != nullptr && i < packing.sequences; ++i) {
    if (const int room = all_tokens(packing, i).size(); packing.lengths[i] < 0 || packing.lengths[i] > room) {
      throw InputError(fmt::format("the {} length at index {} is {}, but it must be 0 to {}", name, i,
                                   packing.lengths[i], room));
    }
  }
}

/// Only the pages in use: tables are padded with anything, and a window lets old pages be freed.
void validate_pages(const Schedule& schedule, const PageTable& table) {
  for (int sequence = 0; table.pages != nullptr && sequence < schedule.keys.sequences; ++sequence) {
    const SequenceTokens tokens = tokens_of(schedule, sequence);
    if (tokens.queries.size() == 0 || tokens.keys.size() == 0) continue;
    const int first =
        keys_in_window(schedule.window, tokens.keys, tokens.place_of(tokens.queries.begin)).begin;
    for (int index = first / table.page_tokens; index <= (tokens.keys.end - 1) / table.page_tokens; ++index) {
      const int page = table.pages[std::int64_t{sequence} * table.width + index];
      if (page >= 0 && page < table.page_count) continue;
      throw InputError(fmt::format("page {} of sequence {} is number {}, but k has {} pages", index, sequence,
                                   page, table.page_count));
    }
  }
}

void validate_indices(const AttendBatch& batch, AttendWindow window) {
  if (!has_index_arrays(batch)) return;
  if (batch.offsets_device.is_gpu()) {
    if (batch.offsets_device == batch.device) return;
    throw InputError(fmt::format("the offsets are on {}, but the tensors are on {}",
                                 to_string(batch.offsets_device), to_string(batch.device)));
  }
  const Schedule schedule = schedule_of(batch, false, window);
  validate_offsets("query", "q", schedule.queries);
  validate_offsets("key", "k", schedule.keys);
  validate_lengths("query", schedule.queries);
  validate_lengths("key", schedule.keys);
  validate_pages(schedule, pages_of(batch));
}

}  // namespace

void validate_view(std::string_view name, ElementType type, const Heads& view) {
  validate_count(name, "entries", view.entries, 0, kMostTokens);
  validate_count(name, "tokens", view.tokens, 0, kMostTokens);
  validate_count(name, "heads", view.heads, 1, kMostHeads);
  validate_count(name, "elements a head", view.dim, 1, kLargestHead);
  if (std::min({view.entry_stride, view.token_stride, view.head_stride}) < 0) {
    throw InputError(fmt::format("{} has a negative stride", name));
  }
  if (token_count(view) > 0 && view.data == nullptr) throw InputError(fmt::format("{} has no data", name));
  require_aligned(name, view.data, element_bytes(type));
}

void require_separate_rows(std::string_view name, const Heads& view) {
  if (token_count(view) == 0) return;
  std::array axes{std::pair{view.entry_stride, view.entries}, std::pair{view.token_stride, view.tokens},
                  std::pair{view.head_stride, view.heads}};
  require_no_overlap(name, axes, view.dim);
}

void require_no_overlap(std::string_view name, std::span<std::pair<std::int64_t, std::int64_t>> axes,
                        std::int64_t run) {
  std::ranges::sort(axes);
  std::int64_t spanned = run;
  for (const auto& [stride, count] : axes) {
    if (count > 1 && stride < spanned) {
      throw InputError(fmt::format("{} is written to, but its strides make its rows overlap", name));
    }
    spanned += (count - 1) * stride;
  }
}

void validate(const AttendBatch& batch, AttendWindow window) {
  validate_shapes(batch);
  validate_layout(batch);
  validate_mask(batch);
  validate_slopes_and_sinks(batch);
  validate_indices(batch, window);
}

void require_shape(std::string_view name, ElementType type, const Heads& view, std::string_view like,
                   const Heads& wanted) {
  validate_view(name, type, view);
  if (has_same_rows(view, wanted) && view.dim == wanted.dim) return;
  throw InputError(
      fmt::format("{} is {}, but it must be {}: {}", name, shape_of(view), shape_of(wanted), like));
}

void validate_output(const AttendBatch& batch, const Heads& out) {
  require_shape("out", batch.type, out, "q's shape, with v's head size", packed_output(batch, nullptr));
  require_separate_rows("out", out);
}

}  // namespace headroom::attention
