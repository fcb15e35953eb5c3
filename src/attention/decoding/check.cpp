// A sampled sequence is gathered into a batch of its own, which attend's check can judge. New keys
// are taken from the caller's tensors and not from the cache, so a failed append fails the check.
#include "attention/decoding/check.hpp"

#include <algorithm>
#include <cstring>
#include <set>
#include <vector>

#include "attention/decoding/step.hpp"
#include "attention/forward/check.hpp"
#include "attention/forward/job.hpp"

namespace headroom::attention::decoding {
namespace {

void fetch(const Execution& execution, void* to, const void* from, std::size_t bytes) {
  if (execution.device.is_gpu()) {
    gpu_runtime().copy(execution.queue, to, from, bytes);
    gpu_runtime().synchronize(execution.queue);
  } else {
    std::memcpy(to, from, bytes);
  }
}

/// A packed [tokens, heads, dim] tensor on the host that grows by runs of tokens.
class Gathered {
 public:
  Gathered(ElementType type, const Entries& like, std::int64_t tokens, const Execution& execution)
      : type_(type), execution_(execution), view_{.heads = like.heads, .dim = like.dim} {
    bytes_.resize(tokens * like.heads * like.dim * element_bytes(type));
    view_.data = bytes_.data();
  }

  void add(const Entries& source, std::int64_t entry, std::int64_t first, std::int64_t tokens) {
    if (tokens <= 0) return;
    const std::int64_t row_bytes = source.dim * element_bytes(type_);
    const std::byte* start = row_at(type_, source, entry, first, 0);
    spanned_.resize(row_at(type_, source, entry, first + tokens - 1, source.heads - 1) + row_bytes - start);
    fetch(execution_, spanned_.data(), start, spanned_.size());
    for (std::int64_t token = first; token < first + tokens; ++token, ++view_.tokens) {
      for (std::int64_t head = 0; head < source.heads; ++head) {
        std::memcpy(row_of(type_, view_, view_.tokens, head),
                    spanned_.data() + (row_at(type_, source, entry, token, head) - start), row_bytes);
      }
    }
  }

  [[nodiscard]] const HeadsView<void>& view() const { return view_; }

 private:
  ElementType type_;
  const Execution& execution_;
  HeadsView<void> view_;
  std::vector<std::byte> bytes_;
  std::vector<std::byte> spanned_;
};

Gathered gather_queries(const Job& job, const Entries& source, int sequence, const Execution& execution) {
  Gathered rows(job.type, source, source.tokens, execution);
  rows.add(source, sequence, 0, source.tokens);
  return rows;
}

/// Without those before the window or in the padding: masks count from the end, so the rest keep their
/// places.
Gathered gather_keys(const Job& job, const Entries& cache, const Entries& appended, int sequence,
                     const Execution& execution) {
  const std::int64_t cached = job.lengths[sequence];
  const Span read = keys_read(job, sequence);
  Gathered rows(job.type, cache, read.size(), execution);
  std::int64_t key = read.begin;
  while (key < cached) {
    const Slot slot = slot_of(job, sequence, key);
    const std::int64_t run = std::min(cache.tokens - slot.token, cached - key);
    rows.add(cache, slot.page, slot.token, run);
    key += run;
  }
  rows.add(appended, sequence, key - cached, read.end - key);
  return rows;
}

/// Rotates the gathered queries, and those of the gathered keys that are new.
void rotate(const Job& job, int sequence, const HeadsView<void>& q, const HeadsView<void>& k,
            const Execution& execution) {
  const auto gather_table = [&](const void* data, std::int64_t stride) {
    const Entries table{data, 1, job.rotary.positions, 1, job.rotary.pairs, 0, stride};
    Gathered rows(job.rotary.type, table, new_positions(job), execution);
    rows.add(table, 0, job.lengths[sequence], new_positions(job));
    return rows;
  };
  const Gathered cos = gather_table(job.rotary.cos, job.rotary.cos_stride);
  const Gathered sin = gather_table(job.rotary.sin, job.rotary.sin_stride);
  Rotary rotary = job.rotary;
  rotary.cos = cos.view().data;
  rotary.sin = sin.view().data;
  rotary.cos_stride = rotary.sin_stride = rotary.pairs;
  const auto rotate_token = [&](const HeadsView<void>& view, std::int64_t token, std::int64_t position) {
    for (std::int64_t head = 0; head < view.heads; ++head) {
      auto* row = static_cast<std::byte*>(row_of(job.type, view, token, head));
      rotate_head(job.type, rotary, position, row, row, static_cast<int>(view.dim));
    }
  };
  for (std::int64_t query = 0; query < q.tokens; ++query)
    rotate_token(q, query, queries_advance(job) ? query : 0);
  const std::int64_t first_new = k.tokens - job.new_k.tokens;
  for (std::int64_t key = std::max<std::int64_t>(first_new, 0); key < k.tokens; ++key)
    rotate_token(k, key, key - first_new);
}

/// Empty if there is no such array.
std::vector<float> fetch_floats(const Execution& execution, const float* array, std::int64_t first,
                                std::int64_t count) {
  if (array == nullptr) return {};
  std::vector<float> values(count);
  fetch(execution, values.data(), array + first, count * sizeof(float));
  return values;
}

AttendCheck check_sequence(const Job& job, int sequence, const AttendOptions& options,
                           const Execution& execution) {
  const Gathered q = gather_queries(job, job.q, sequence, execution);
  const Gathered out = gather_queries(job, job.out, sequence, execution);
  const Gathered k = gather_keys(job, job.k_cache, job.new_k, sequence, execution);
  const Gathered v = gather_keys(job, job.v_cache, job.new_v, sequence, execution);
  if (job.rotary.pairs > 0) rotate(job, sequence, q.view(), k.view(), execution);
  const std::int64_t rows = job.q.heads * job.q.tokens;
  std::vector<float> lse = fetch_floats(execution, job.lse, sequence * rows, rows);
  const std::vector<float> slopes =
      fetch_floats(execution, job.alibi_slopes, sequence * job.alibi_stride, job.q.heads);
  const std::vector<float> sinks = fetch_floats(execution, job.sinks, 0, job.q.heads);
  const AttendBatch batch{
      .type = job.type, .q = q.view(), .k = k.view(), .v = v.view(), .alibi_slopes = slopes, .sinks = sinks};
  const AttendOutput output{.out = out.view(), .lse = job.lse == nullptr ? nullptr : lse.data()};
  return check_sample(attention::make_job(batch, output, options), execution.threads);
}

/// A NaN is nearer to failing than any number.
void keep_nearer(double& error, double& bound, double other_error, double other_bound) {
  if (!(error <= bound)) return;
  if (error == 0 || !(other_error <= other_bound) || other_error * bound > error * other_bound) {
    error = other_error;
    bound = other_bound;
  }
}

}  // namespace

AttendCheck check_sequences(const Job& job, const AttendOptions& options, const Execution& execution) {
  AttendCheck all{.passed = true};
  const auto sequences = static_cast<int>(job.q.entries);
  if (sequences == 0 || job.q.tokens == 0) return all;
  const auto longest = static_cast<int>(std::max_element(job.lengths, job.lengths + sequences) - job.lengths);
  for (const int sequence : std::set{0, sequences / 2, sequences - 1, longest}) {
    const AttendCheck one = check_sequence(job, sequence, options, execution);
    all.passed = all.passed && one.passed;
    all.rows += one.rows;
    keep_nearer(all.error, all.bound, one.error, one.bound);
    keep_nearer(all.lse_error, all.lse_bound, one.lse_error, one.lse_bound);
  }
  return all;
}

}  // namespace headroom::attention::decoding
