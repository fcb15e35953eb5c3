#include "attention/forward/naive.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "attention/common/reference.hpp"
#include "attention/forward/job.hpp"

namespace headroom::attention {
namespace {

/// One head of a tensor, as [entries][tokens][dim].
std::vector<float> widen_head(ElementType type, const Heads& view, std::int64_t head, int threads) {
  std::vector<float> rows(token_count(view) * view.dim);
#pragma omp parallel for num_threads(threads)
  for (std::int64_t token = 0; token < token_count(view); ++token) {
    const void* source = row_of(type, view, token_at(view, token), head);
    for (std::int64_t d = 0; d < view.dim; ++d) rows[token * view.dim + d] = load_element(type, source, d);
  }
  return rows;
}

struct Head {
  std::int64_t index;
  std::vector<float> q;
  std::vector<float> k;
  std::vector<float> v;
};

void attend_row(const Job& job, const Head& head, std::int64_t token) {
  const std::int64_t dim = job.q.dim;
  const PlacedQuery placed = place_query(job.schedule, token);
  const float* query = head.q.data() + token * dim;
  const auto number_of = [&](int key) {
    const EntryToken at = locate(job.schedule.keys, placed.sequence, key, job.pages);
    return at.entry * job.k.tokens + at.token;
  };
  std::vector<float> scores(placed.keys.size(), -HUGE_VALF);
  RowSum row;
  for (int j = 0; j < placed.keys.size(); ++j) {
    const int key = placed.keys.begin + j;
    const float bias = bias_of(job, placed, head.index, key);
    if (bias == -HUGE_VALF) continue;
    const float product = std::inner_product(query, query + dim, &head.k[number_of(key) * dim], 0.0F);
    scores[j] = capped(job.scores.scale * product, job.scores) + bias -
                penalty_of<float>(job, placed, head.index, key);
    row.max = std::max(row.max, scores[j]);
  }
  std::vector<float> sums(job.v.dim);
  for (int j = 0; j < placed.keys.size(); ++j) {
    if (scores[j] == -HUGE_VALF) continue;
    const float weight = std::exp(scores[j] - row.max);
    const float* value = &head.v[number_of(placed.keys.begin + j) * job.v.dim];
    const float kept = weight * gain_of(job, placed, head.index, placed.keys.begin + j);
    for (std::size_t d = 0; d < sums.size(); ++d) sums[d] += kept * value[d];
    row.sum += weight;
  }
  const RowEnd end = finish_row(row, sink_of(job, head.index));
  void* out = row_of(job.type, job.out, placed.at, head.index);
  for (std::int64_t d = 0; d < job.v.dim; ++d) store_element(job.type, out, d, sums[d] * end.factor);
  if (job.lse != nullptr) job.lse[row_index(job, placed.at, head.index)] = end.lse;
}

}  // namespace

void naive_attend(const AttendBatch& batch, const AttendOutput& output, const AttendOptions& options) {
  const Job job = make_job(batch, output, options);
  const int threads = options.threads > 0 ? options.threads : omp_get_max_threads();
  for (std::int64_t index = 0; index < job.q.heads; ++index) {
    const Head head{.index = index,
                    .q = widen_head(job.type, job.q, index, threads),
                    .k = widen_head(job.type, job.k, index / job.group, threads),
                    .v = widen_head(job.type, job.v, index / job.group, threads)};
#pragma omp parallel for schedule(dynamic, 16) num_threads(threads)
    for (std::int64_t token = 0; token < token_count(job.q); ++token) attend_row(job, head, token);
  }
}

}  // namespace headroom::attention
