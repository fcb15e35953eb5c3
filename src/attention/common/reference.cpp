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
      : job_(job), head_(head), placed_(place_query(job.schedule, token)) {
    read(job.q, placed_.at, head, query_);
    for (int key = placed_.keys.begin; key < placed_.keys.end; ++key) {
      if (bias_of(job, placed_, head, key) != -HUGE_VALF) keys_.push_back(key);
    }
  }

  [[nodiscard]] std::int64_t keys() const { return std::ssize(keys_); }
  [[nodiscard]] const std::vector<float>& query() const { return query_; }
  /// Both stay valid until either is called again.
  const std::vector<float>& key(std::int64_t index) { return read_key(job_.k, index); }
  const std::vector<float>& value(std::int64_t index) { return read_key(job_.v, index); }

  [[nodiscard]] float bias(std::int64_t index) const { return bias_of(job_, placed_, head_, keys_[index]); }
  [[nodiscard]] double penalty(std::int64_t index) const {
    return penalty_of<double>(job_, placed_, head_, keys_[index]);
  }
  [[nodiscard]] float gain(std::int64_t index) const { return gain_of(job_, placed_, head_, keys_[index]); }
  [[nodiscard]] float sink() const { return sink_of(job_, head_); }

 private:
  const std::vector<float>& read_key(const Heads& view, std::int64_t index) {
    read(view, locate(job_.schedule.keys, placed_.sequence, keys_[index], job_.pages), head_ / job_.group,
         row_);
    return row_;
  }

  void read(const Heads& view, EntryToken at, std::int64_t head, std::vector<float>& target) const {
    const void* source = row_of(job_.type, view, at, head);
    target.resize(view.dim);
    for (std::int64_t d = 0; d < view.dim; ++d) target[d] = load_element(job_.type, source, d);
  }

  const Job& job_;
  std::int64_t head_;
  PlacedQuery placed_;
  std::vector<int> keys_;
  std::vector<float> query_;
  std::vector<float> row_;
};

/// Turns scores into weights, with the sink's after them, and returns the logarithm of the denominator.
template <class Real>
Real softmax(std::vector<Real>& scores, float sink) {
  if (sink != -HUGE_VALF) scores.push_back(sink);
  if (scores.empty()) return -std::numeric_limits<Real>::infinity();
  const Real row_max = std::ranges::max(scores);
  for (Real& score : scores) score = std::exp(score - row_max);
  const Real total = std::accumulate(scores.begin(), scores.end(), Real{0});
  for (Real& score : scores) score /= total;
  return row_max + std::log(total);
}

}  // namespace

PlacedQuery place_query(const Schedule& schedule, std::int64_t token) {
  const Packing& side = schedule.queries;
  PlacedQuery query;
  if (side.is_packed) {
    const std::span starts(side.offsets, side.sequences + 1);
    query.sequence = static_cast<int>(std::ranges::upper_bound(starts, token) - starts.begin()) - 1;
    query.at.token = static_cast<int>(token);
  } else {
    query.sequence = static_cast<int>(token / side.tokens);
    query.at = {query.sequence, static_cast<int>(token % side.tokens)};
  }
  if (query.sequence == side.sequences) return query;
  const Span queries = real_tokens(side, query.sequence);
  if (query.at.token < queries.begin || query.at.token >= queries.end) return query;
  const Span keys = real_tokens(schedule.keys, query.sequence);
  query.place = keys.end - (queries.end - query.at.token);
  const auto among_keys = [keys](std::int64_t key) {
    return static_cast<int>(std::clamp<std::int64_t>(key, keys.begin, keys.end));
  };
  query.keys = {schedule.window.left < 0 ? keys.begin : among_keys(query.place - schedule.window.left),
                schedule.window.right < 0 ? keys.end : among_keys(query.place + schedule.window.right + 1)};
  return query;
}

ExactRow exact_row(const Job& job, std::int64_t token, std::int64_t head) {
  Operands operands(job, token, head);
  ExactRow row{.out = std::vector<double>(job.v.dim), .keys = operands.keys()};
  std::vector<double> weights(row.keys);
  std::vector<double> added(row.keys);
  for (std::int64_t j = 0; j < row.keys; ++j) {
    const std::vector<float>& key = operands.key(j);
    double product = 0;
    double size = 0;
    for (std::size_t d = 0; d < key.size(); ++d) {
      const double term = double{job.scores.scale} * operands.query()[d] * key[d];
      product += term;
      size += std::abs(term);
    }
    row.score_size = std::max(row.score_size, size);
    const double score = capped(product, job.scores);
    const double bias = weights[j] = operands.bias(j);
    const double penalty = operands.penalty(j);
    if (absorbs(bias, std::abs(score) + std::abs(penalty))) continue;
    weights[j] += score - penalty;
    added[j] = std::abs(bias) + std::abs(penalty);
  }
  row.lse = softmax(weights, operands.sink());
  // Weighted, or a key that a huge bias silences would loosen the bound for the rest.
  added.push_back(std::abs(operands.sink()));
  row.score_size += std::inner_product(weights.begin(), weights.end(), added.begin(), 0.0);
  std::vector<double> sizes(job.v.dim);
  std::vector<double> squares(job.v.dim);
  for (std::int64_t j = 0; j < row.keys; ++j) {
    const std::vector<float>& value = operands.value(j);
    weights[j] *= operands.gain(j);
    for (std::size_t d = 0; d < value.size(); ++d) {
      row.out[d] += weights[j] * value[d];
      const double size = weights[j] * std::abs(value[d]);
      sizes[d] += size;
      squares[d] += size * size;
    }
  }
  row.value_size = std::ranges::max(sizes);
  row.usual_size = std::sqrt(std::ranges::max(squares));
  return row;
}

std::vector<float> plain_row(const Job& job, std::int64_t token, std::int64_t head) {
  Operands operands(job, token, head);
  const std::vector<float>& query = operands.query();
  std::vector<float> weights(operands.keys());
  for (std::int64_t j = 0; j < operands.keys(); ++j) {
    const float product = std::inner_product(query.begin(), query.end(), operands.key(j).begin(), 0.0F);
    weights[j] = round_to(job.type, capped(job.scores.scale * product, job.scores)) + operands.bias(j) -
                 static_cast<float>(operands.penalty(j));
  }
  softmax(weights, operands.sink());
  std::vector<float> out(job.v.dim);
  for (std::int64_t j = 0; j < operands.keys(); ++j) {
    const std::vector<float>& value = operands.value(j);
    const float weight = round_to(job.type, round_to(job.type, weights[j]) * operands.gain(j));
    for (std::size_t d = 0; d < out.size(); ++d) out[d] += weight * value[d];
  }
  for (float& element : out) element = round_to(job.type, element);
  return out;
}

}  // namespace headroom::attention
