#include "attention/common/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

namespace headroom::attention {
namespace {

/// One query, and the keys and values that it sees.
class Operands {
 public:
  Operands(const Job& job, std::int64_t token, std::int64_t head)
      : job_(job),
        key_head_(head / job.group),
        keys_(visible_keys(job.schedule, token)),
        query_(job.q.dim),
        row_(job.q.dim) {
    read(job.q, token, head, query_);
  }

  [[nodiscard]] std::int64_t keys() const { return keys_.size(); }
  [[nodiscard]] const std::vector<float>& query() const { return query_; }
  /// Both stay valid until either is called again.
  const std::vector<float>& key(std::int64_t index) {
    return read(job_.k, keys_.begin + index, key_head_, row_);
  }
  const std::vector<float>& value(std::int64_t index) {
    return read(job_.v, keys_.begin + index, key_head_, row_);
  }

 private:
  std::vector<float>& read(const Heads& view, std::int64_t token, std::int64_t head,
                           std::vector<float>& target) const {
    const void* source = row_of(job_.type, view, token, head);
    for (std::int64_t d = 0; d < view.dim; ++d) target[d] = load_element(job_.type, source, d);
    return target;
  }

  const Job& job_;
  std::int64_t key_head_;
  Span keys_;
  std::vector<float> query_;
  std::vector<float> row_;
};

/// Turns scores into weights, and returns the logarithm of the denominator.
template <class Real>
Real softmax(std::vector<Real>& scores) {
  if (scores.empty()) return -std::numeric_limits<Real>::infinity();
  const Real row_max = std::ranges::max(scores);
  for (Real& score : scores) score = std::exp(score - row_max);
  const Real total = std::accumulate(scores.begin(), scores.end(), Real{0});
  for (Real& score : scores) score /= total;
  return row_max + std::log(total);
}

}  // namespace

Span visible_keys(const Schedule& schedule, std::int64_t token) {
  const std::span starts(schedule.queries.offsets, schedule.queries.sequences + 1);
  const auto sequence = static_cast<int>(std::ranges::upper_bound(starts, token) - starts.begin()) - 1;
  if (sequence == schedule.queries.sequences) return {};
  const Span queries = real_tokens(schedule.queries, sequence);
  if (token < queries.begin || token >= queries.end) return {};
  const Span keys = real_tokens(schedule.keys, sequence);
  const std::int64_t place = keys.end - (queries.end - token);
  const auto among_keys = [keys](std::int64_t key) {
    return static_cast<int>(std::clamp<std::int64_t>(key, keys.begin, keys.end));
  };
  return {schedule.window.left < 0 ? keys.begin : among_keys(place - schedule.window.left),
          schedule.window.right < 0 ? keys.end : among_keys(place + schedule.window.right + 1)};
}

ExactRow exact_row(const Job& job, std::int64_t token, std::int64_t head) {
  Operands operands(job, token, head);
  ExactRow row{.out = std::vector<double>(job.q.dim), .keys = operands.keys()};
  std::vector<double> weights(row.keys);
  for (std::int64_t j = 0; j < row.keys; ++j) {
    const std::vector<float>& key = operands.key(j);
    double size = 0;
    for (std::size_t d = 0; d < key.size(); ++d) {
      const double term = double{job.scores.scale} * operands.query()[d] * key[d];
      weights[j] += term;
      size += std::abs(term);
    }
    weights[j] = capped<double>(weights[j], job.scores);
    row.score_size = std::max(row.score_size, size);
  }
  row.lse = softmax(weights);
  std::vector<double> sizes(job.q.dim);
  for (std::int64_t j = 0; j < row.keys; ++j) {
    const std::vector<float>& value = operands.value(j);
    for (std::size_t d = 0; d < value.size(); ++d) {
      row.out[d] += weights[j] * value[d];
      sizes[d] += weights[j] * std::abs(value[d]);
    }
  }
  row.value_size = std::ranges::max(sizes);
  return row;
}

std::vector<float> plain_row(const Job& job, std::int64_t token, std::int64_t head) {
  Operands operands(job, token, head);
  const std::vector<float>& query = operands.query();
  std::vector<float> weights(operands.keys());
  for (std::int64_t j = 0; j < operands.keys(); ++j) {
    const float product = std::inner_product(query.begin(), query.end(), operands.key(j).begin(), 0.0F);
    weights[j] = round_to(job.type, capped(job.scores.scale * product, job.scores));
  }
  softmax(weights);
  std::vector<float> out(job.q.dim);
  for (std::int64_t j = 0; j < operands.keys(); ++j) {
    const std::vector<float>& value = operands.value(j);
    const float weight = round_to(job.type, weights[j]);
    for (std::size_t d = 0; d < out.size(); ++d) out[d] += weight * value[d];
  }
  for (float& element : out) element = round_to(job.type, element);
  return out;
}

}  // namespace headroom::attention
