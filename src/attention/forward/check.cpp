#include "attention/forward/check.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "attention/common/real_queries.hpp"
#include "attention/common/reference.hpp"
#include "attention/common/verdict.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::attention {
namespace {

constexpr std::int64_t kMostRows = 256;
constexpr std::int64_t kFewestColumns = 8;
constexpr std::int64_t kFewestRows = 16;
constexpr std::int64_t kSampledKeyElements = std::int64_t{1} << 26;

RowErrors measure(const Job& job, std::int64_t token, std::int64_t head) {
  const ExactRow exact = exact_row(job, token, head);
  const std::vector<float> plain = plain_row(job, token, head);
  const EntryToken at = token_at(job.q, token);
  const void* answer = row_of(job.type, job.out, at, head);
  RowErrors row;
  for (std::int64_t d = 0; d < job.v.dim; ++d)
    row.add(load_element(job.type, answer, d), plain[d], exact.out[d]);
  const double weight_noise = kFloatEpsilon * (exact.score_size + std::sqrt(static_cast<double>(exact.keys)));
  // Rounding the weights costs about a step of that size. A wide head has outputs as large, but all of a
  // narrow one's may cancel by chance.
  if (job.v.dim < kFewestColumns) row.largest = std::max(row.largest, exact.usual_size);
  row.noise = weight_noise * exact.value_size;
  if (job.lse != nullptr) {
    const double lse = job.lse[row_index(job, at, head)];
    row.lse = {.error = lse == exact.lse ? 0 : std::abs(lse - exact.lse),
               .bound = exact.keys == 0 ? 0 : 4 * (weight_noise + kFloatEpsilon * std::abs(exact.lse))};
  }
  return row;
}

/// Row r is head `r % heads` of token `r / heads`.
AttendCheck check_rows(const Job& job, const std::vector<std::int64_t>& rows, int threads) {
  std::vector<RowErrors> errors(rows.size());
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (std::size_t i = 0; i < rows.size(); ++i) {
    errors[i] = measure(job, rows[i] / job.q.heads, rows[i] % job.q.heads);
  }
  return judge(job.type, errors);
}

}  // namespace

AttendCheck check_sample(const Job& job, int threads) {
  const NvtxRange nvtx("attend.check");
  const RealQueries real(job.schedule);
  const std::int64_t row_cost = (real.most_keys() + 1) * std::max(job.q.dim, job.v.dim);
  const std::int64_t count = std::clamp(kSampledKeyElements / row_cost, kFewestRows, kMostRows);
  return check_rows(job, real.sample(token_count(job.q), job.q.heads, count), threads);
}

AttendCheck check_every_row(const Job& job, int threads) {
  std::vector<std::int64_t> rows(token_count(job.q) * job.q.heads);
  std::iota(rows.begin(), rows.end(), 0);
  return check_rows(job, rows, threads);
}

}  // namespace headroom::attention
