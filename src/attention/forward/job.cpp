#include "attention/forward/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "headroom/error.hpp"

namespace headroom::attention {
namespace {

// Rows, keys and slots are counted in 32 bits, with room for a tile past the end.
constexpr std::int64_t kMostTokens = 2'000'000'000;
constexpr std::int64_t kMostSequences = 1'000'000'000;
constexpr std::int64_t kMostHeads = 65'536;
constexpr std::int64_t kLargestDim = 4096;

std::string shape_of(const Heads& view) {
  return fmt::format("[{}, {}, {}]", view.tokens, view.heads, view.dim);
}

void validate_count(std::string_view name, std::string_view unit, std::int64_t count, std::int64_t least,
                    std::int64_t most) {
  if (count < least || count > most) {
    throw InputError(fmt::format("{} has {} {}, but attend takes {} to {}", name, count, unit, least, most));
  }
}

void validate_view(std::string_view name, ElementType type, const Heads& view) {
  validate_count(name, "tokens", view.tokens, 0, kMostTokens);
  validate_count(name, "heads", view.heads, 1, kMostHeads);
  validate_count(name, "elements a head", view.dim, 1, kLargestDim);
  if (view.token_stride < 0 || view.head_stride < 0) {
    throw InputError(fmt::format("{} has a negative stride", name));
  }
  if (view.tokens > 0 && view.data == nullptr) throw InputError(fmt::format("{} has no data", name));
  if (reinterpret_cast<std::uintptr_t>(view.data) % element_bytes(type) != 0) {
    throw InputError(fmt::format("{} is not aligned to its elements", name));
  }
}

void require_same_shape(std::string_view name, const Heads& view, std::string_view other_name,
                        const Heads& other) {
  if (view.tokens != other.tokens || view.heads != other.heads || view.dim != other.dim) {
    throw InputError(fmt::format("{} is {}, but {} is {}: their shapes must be equal", name, shape_of(view),
                                 other_name, shape_of(other)));
  }
}

void validate_shapes(const AttendBatch& batch) {
  validate_view("q", batch.type, batch.q);
  validate_view("k", batch.type, batch.k);
  validate_view("v", batch.type, batch.v);
  require_same_shape("v", batch.v, "k", batch.k);
  if (batch.q.dim != batch.k.dim) {
    throw InputError(fmt::format("q has head size {}, but k has {}", batch.q.dim, batch.k.dim));
  }
  if (batch.q.heads % batch.k.heads != 0) {
    throw InputError(
        fmt::format("q has {} heads, which is not a multiple of k's {}", batch.q.heads, batch.k.heads));
  }
}

void validate_offsets(std::string_view name, std::span<const std::int32_t> offsets, std::string_view tensor,
                      std::int64_t tokens) {
  if (offsets.front() != 0) {
    throw InputError(fmt::format("the {} offsets start at {}, not 0: they are running totals of the lengths",
                                 name, offsets.front()));
  }
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    throw InputError(fmt::format("the {} offsets fall from {} to {} at index {}", name, *(fall - 1), *fall,
                                 fall - offsets.begin()));
  }
  if (offsets.back() > tokens) {
    throw InputError(
        fmt::format("the {} offsets end at {}, but {} has {} tokens", name, offsets.back(), tensor, tokens));
  }
}

void validate_length_count(std::string_view name, std::span<const std::int32_t> lengths,
                           std::size_t sequences) {
  if (!lengths.empty() && lengths.size() != sequences) {
    throw InputError(
        fmt::format("there are {} {} lengths, but {} sequences", lengths.size(), name, sequences));
  }
}

void validate_lengths(std::string_view name, std::span<const std::int32_t> lengths,
                      std::span<const std::int32_t> offsets) {
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    if (const int room = offsets[i + 1] - offsets[i]; lengths[i] < 0 || lengths[i] > room) {
      throw InputError(
          fmt::format("the {} length at index {} is {}, but it must be 0 to {}", name, i, lengths[i], room));
    }
  }
}

void validate_sequences(const AttendBatch& batch) {
  validate_count("the batch", "query offsets", std::ssize(batch.cu_seqlens_q), 1, kMostSequences + 1);
  if (batch.cu_seqlens_k.size() != batch.cu_seqlens_q.size()) {
    throw InputError(fmt::format("there are {} query offsets, but {} key offsets", batch.cu_seqlens_q.size(),
                                 batch.cu_seqlens_k.size()));
  }
  validate_length_count("query", batch.seqlens_q, batch.cu_seqlens_q.size() - 1);
  validate_length_count("key", batch.seqlens_k, batch.cu_seqlens_k.size() - 1);
  if (!batch.offsets_device.is_gpu()) {
    validate_offsets("query", batch.cu_seqlens_q, "q", batch.q.tokens);
    validate_offsets("key", batch.cu_seqlens_k, "k", batch.k.tokens);
    validate_lengths("query", batch.seqlens_q, batch.cu_seqlens_q);
    validate_lengths("key", batch.seqlens_k, batch.cu_seqlens_k);
  } else if (batch.offsets_device != batch.device) {
    throw InputError(fmt::format("the offsets are on {}, but the tensors are on {}",
                                 to_string(batch.offsets_device), to_string(batch.device)));
  }
}

void validate_output(const AttendBatch& batch, const Heads& out) {
  validate_view("out", batch.type, out);
  require_same_shape("out", out, "q", batch.q);
  const bool heads_apart = out.heads == 1 || out.head_stride >= out.dim;
  const bool tokens_apart = out.tokens <= 1 || out.token_stride >= out.dim;
  const bool nested = out.token_stride >= (out.heads - 1) * out.head_stride + out.dim ||
                      out.head_stride >= (out.tokens - 1) * out.token_stride + out.dim;
  if (out.tokens > 1 ? !(heads_apart && tokens_apart && nested) : out.tokens == 1 && !heads_apart) {
    throw InputError("the strides of out make its rows overlap");
  }
}

/// The sum, over a sequence's queries, of the keys that lie before the query's place plus `shift`.
std::int64_t keys_before(std::int64_t queries, std::int64_t keys, std::int64_t shift) {
  const auto over_places_below = [keys](std::int64_t end) {
    const std::int64_t rising = std::clamp<std::int64_t>(end, 0, keys);
    return rising * (rising - 1) / 2 + std::max<std::int64_t>(0, end - keys) * keys;
  };
  return over_places_below(keys + shift) - over_places_below(keys - queries + shift);
}

Packing packing_of(std::span<const std::int32_t> offsets, std::span<const std::int32_t> lengths,
                   bool pads_left, const Heads& view) {
  return {.offsets = offsets.data(),
          .sequences = static_cast<int>(offsets.size() - 1),
          .tokens = static_cast<int>(view.tokens),
          .lengths = lengths.empty() ? nullptr : lengths.data(),
          .pads_left = pads_left};
}

}  // namespace

void validate(const AttendBatch& batch) {
  validate_shapes(batch);
  validate_sequences(batch);
}

Job make_job(const AttendBatch& batch, const AttendOutput& output, const AttendOptions& options) {
  validate(batch);
  validate_output(batch, output.out);
  return {.type = batch.type,
          .q = batch.q,
          .k = batch.k,
          .v = batch.v,
          .out = output.out,
          .lse = output.lse,
          .schedule = schedule_of(batch, options.causal, options.window),
          .group = static_cast<int>(batch.q.heads / batch.k.heads),
          .scores = score_options(options, batch.q.dim),
          .portable = options.portable};
}

Schedule schedule_of(const AttendBatch& batch, bool causal, AttendWindow window) {
  return {.queries = packing_of(batch.cu_seqlens_q, batch.seqlens_q, batch.pads_left, batch.q),
          .keys = packing_of(batch.cu_seqlens_k, batch.seqlens_k, batch.pads_left, batch.k),
          .window = {.left = window.left, .right = causal ? 0 : window.right}};
}

double count_operations(const AttendBatch& batch, bool causal, AttendWindow window) {
  const Schedule schedule = schedule_of(batch, causal, window);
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
  return 4 * pairs * static_cast<double>(batch.q.heads * batch.q.dim);
}

}  // namespace headroom::attention
