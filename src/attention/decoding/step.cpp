#include "attention/decoding/step.hpp"

namespace headroom::attention::decoding {

attention::Job as_attention(const Job& job, const Scratch& scratch) {
  const auto sequences = static_cast<int>(job.q.entries);
  const bool has_slots = job.k_cache.entries > 0 && job.k_cache.tokens > 0;
  const PageTable pages{.pages = job.table,
                        .width = job.table_width,
                        .page_tokens = static_cast<int>(job.k_cache.tokens),
                        .page_count = static_cast<int>(job.k_cache.entries)};
  return {.type = job.type,
          .q = as_heads(job.rotary.pairs > 0 ? Entries(rotated_queries(job, scratch)) : job.q),
          .k = as_heads(job.k_cache),
          .v = as_heads(job.v_cache),
          .out = as_heads(job.out),
          .lse = scratch.lse,
          .schedule = {.queries = {.sequences = sequences,
                                   .tokens = static_cast<int>(job.q.tokens),
                                   .is_packed = false},
                       .keys = {.sequences = sequences,
                                .tokens = has_slots ? job.capacity : 0,
                                .lengths = scratch.key_counts,
                                .is_packed = false,
                                .skipped = job.leftpad},
                       .window = job.window},
          .group = job.group,
          .scores = job.scores,
          .portable = job.portable,
          .pages = has_slots ? pages : PageTable{},
          .alibi_slopes = job.alibi_slopes,
          .alibi_stride = job.alibi_stride,
          .sinks = job.sinks};
}

}  // namespace headroom::attention::decoding
