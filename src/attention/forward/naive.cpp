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

/// One head of a tensor, as [tokens][dim].
std::vector<float> widen_head(ElementType type, const Heads& view, std::int64_t head, int threads) {
  std::vector<float> rows(view.tokens * view.dim);
#pragma omp parallel for num_threads(threads)
  for (std::int64_t token = 0; token < view.tokens; ++token) {
    const void* source = row_of(type, view, token, head);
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
  const Span keys = visible_keys(job.schedule, token);
  const float* query = head.q.data() + token * dim;
  std::vector<float> scores(keys.size());
  float row_max = -HUGE_VALF;
  for (int j = 0; j < keys.size(); ++j) {
    const float product = std::inner_product(query, query + dim, &head.k[(keys.begin + j) * dim], 0.0F);
    scores[j] = capped(job.scores.scale * product, job.scores);
    row_max = std::max(row_max, scores[j]);
  }
  std::vector<float> sums(dim);
  float total = 0;
  for (int j = 0; j < keys.size(); ++j) {
    const float weight = std::exp(scores[j] - row_max);
    const float* value = &head.v[(keys.begin + j) * dim];
    for (std::int64_t d = 0; d < dim; ++d) sums[d] += weight * value[d];
    total += weight;
  }
  void* out = row_of(job.type, job.out, token, head.index);
  for (std::int64_t d = 0; d < dim; ++d) store_element(job.type, out, d, total == 0 ? 0 : sums[d] / total);
  if (job.lse != nullptr) job.lse[head.index * job.q.tokens + token] = row_max + std::log(total);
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
    for (std::int64_t token = 0; token < job.q.tokens; ++token) attend_row(job, head, token);
  }
}

}  // namespace headroom::attention
