#include "attention/backward/reference.hpp"

#include <algorithm>
#include <cmath>

#include "attention/common/verdict.hpp"

namespace headroom::attention {
namespace {

/// A kernel may take a smaller one for 0, as subnormal numbers would slow it.
constexpr double kNegligibleWeight = 0x1p-80;

struct Dot {
  double exact = 0;
  double size = 0;  ///< Were every term positive.
};

Dot dot(ElementType type, const void* left, const void* right, std::int64_t dim) {
  Dot sum;
  for (std::int64_t d = 0; d < dim; ++d) {
    const double term = double{load_element(type, left, d)} * load_element(type, right, d);
    sum.exact += term;
    sum.size += std::abs(term);
  }
  return sum;
}

PlacedQuery place_at(const Job& job, int sequence, int token) {
  return place_query(job.schedule, (job.schedule.queries.is_packed ? 0 : sequence * job.q.tokens) + token);
}

}  // namespace

GradientReference::GradientReference(const BackwardJob& job, bool trusts_output)
    : job_(job), trusts_output_(trusts_output) {}

void GradientReference::Term::add_to(GradientSum& sum, double factor) const {
  sum.exact += exact * factor;
  sum.plain += plain * static_cast<float>(factor);
  sum.squares += size * factor * size * factor;
  sum.noise += noise * std::abs(factor);
}

const void* GradientReference::key_row(const Heads& view, int sequence, int key, int head) const {
  return row_of(job_.type, view, locate(job_.schedule.keys, sequence, key), head / job_.group);
}

double GradientReference::lse_gradient(const PlacedQuery& query, int head) const {
  return job_.d_lse == nullptr ? 0 : job_.d_lse[row_index(job_, query.at, head)];
}

GradientReference::Pair GradientReference::pair_of(const PlacedQuery& query, int head, int key) const {
  if (key < query.keys.begin || key >= query.keys.end) return {};
  const float bias = bias_of(job_, query, head, key);
  if (bias == -HUGE_VALF) return {};
  const ElementType type = job_.type;
  const ScoreOptions& options = job_.scores;
  const Dot product =
      dot(type, row_of(type, job_.q, query.at, head), key_row(job_.k, query.sequence, key, head), job_.q.dim);
  const Dot d_weight = dot(type, row_of(type, job_.d_out, query.at, head),
                           key_row(job_.v, query.sequence, key, head), job_.v.dim);
  const double score = capped(options.scale * product.exact, options);
  const auto penalty = penalty_of<double>(job_, query, head, key);
  const bool is_absorbed = absorbs(bias, std::abs(score) + std::abs(penalty));
  const float gain = gain_of(job_, query, head, key);
  return {.is_seen = true,
          .score = is_absorbed ? bias : bias + score - penalty,
          .score_size = options.scale * product.size + (is_absorbed ? 0 : std::abs(bias) + std::abs(penalty)),
          .cap_slope = options.is_capped() ? 1 - std::pow(score / options.softcap, 2) : 1,
          .d_weight = gain * d_weight.exact,
          .d_weight_size = gain * d_weight.size,
          .gain = gain,
          .plain_score = round_to(type, static_cast<float>(score)) + bias - static_cast<float>(penalty),
          .plain_d_weight = round_to(type, gain * round_to(type, static_cast<float>(d_weight.exact)))};
}

GradientReference::Softmax GradientReference::exact_softmax(const PlacedQuery& query, int head) const {
  std::vector<Pair> pairs;
  const double sink = sink_of(job_, head);
  Softmax row{.max = std::max<double>(sink, kNoMax), .plain_max = std::max<double>(sink, kNoMax)};
  for (int key = query.keys.begin; key < query.keys.end; ++key) {
    const Pair pair = pair_of(query, head, key);
    if (!pair.is_seen) continue;
    pairs.push_back(pair);
    row.max = std::max(row.max, pair.score);
    row.plain_max = std::max<double>(row.plain_max, pair.plain_score);
  }
  row.sum = std::exp(sink - row.max);
  row.plain_sum = std::exp(sink - row.plain_max);
  for (const Pair& pair : pairs) {
    row.sum += std::exp(pair.score - row.max);
    row.plain_sum += std::exp(pair.plain_score - row.plain_max);
  }
  row.delta = -lse_gradient(query, head);
  row.delta_size = std::abs(row.delta);
  double plain_delta = row.delta;
  double score_size = 0;
  for (const Pair& pair : pairs) {
    const double weight = std::exp(pair.score - row.max) / row.sum;
    row.delta += weight * pair.d_weight;
    row.delta_size += weight * pair.d_weight_size;
    row.delta_spread += std::pow(weight * pair.d_weight, 2);
    plain_delta +=
        round_to(job_.type, static_cast<float>(std::exp(pair.plain_score - row.plain_max) / row.plain_sum)) *
        pair.plain_d_weight;
    score_size += weight * pair.score_size;
  }
  row.plain_delta = static_cast<float>(plain_delta);
  const Softmax stored = stored_softmax(query, head);
  row.delta_spread = std::sqrt(row.delta_spread) + stored.delta_spread;
  row.weight_noise = stored.weight_noise + kFloatEpsilon * score_size;
  return row;
}

GradientReference::Softmax GradientReference::stored_softmax(const PlacedQuery& query, int head) const {
  const float lse = job_.lse[row_index(job_, query.at, head)];
  Softmax row{.max = lse, .delta = -lse_gradient(query, head), .plain_max = lse};
  row.delta_size = std::abs(row.delta);
  const void* out = row_of(job_.type, job_.out, query.at, head);
  const void* d_out = row_of(job_.type, job_.d_out, query.at, head);
  for (std::int64_t d = 0; query.keys.size() > 0 && d < job_.v.dim; ++d) {
    const double term = double{load_element(job_.type, out, d)} * load_element(job_.type, d_out, d);
    row.delta += term;
    row.delta_size += std::abs(term);
    row.delta_spread += term * term;
  }
  row.delta_spread = std::sqrt(row.delta_spread);
  row.plain_delta = static_cast<float>(row.delta);
  row.weight_noise =
      kFloatEpsilon * (2 * std::min(std::abs(lse), kLargestExactLse) + std::sqrt(query.keys.size() + 1.0));
  return row;
}

GradientReference::Softmax GradientReference::softmax_of(const PlacedQuery& query, int head) {
  const std::int64_t index = row_index(job_, query.at, head);
  if (trusts_output_ && !has_rounded_lse(job_.lse[index])) return stored_softmax(query, head);
  std::unique_lock lock(mutex_);
  if (const auto found = known_.find(index); found != known_.end()) return found->second;
  lock.unlock();
  const Softmax row = exact_softmax(query, head);
  lock.lock();
  return known_[index] = row;
}

GradientReference::Term GradientReference::weight_of(const Pair& pair, const Softmax& softmax) const {
  const double weight = std::exp(pair.score - softmax.max) / softmax.sum;
  const auto plain = static_cast<float>(std::exp(pair.plain_score - softmax.plain_max) / softmax.plain_sum);
  return {.exact = weight,
          .plain = round_to(job_.type, plain),
          .size = std::max(weight, element_traits(job_.type).smallest_normal),
          .noise = weight * (softmax.weight_noise + kFloatEpsilon * pair.score_size) + kNegligibleWeight};
}

GradientReference::Term GradientReference::score_gradient(const Pair& pair, const Softmax& softmax) const {
  const Term weight = weight_of(pair, softmax);
  const double difference = pair.d_weight - softmax.delta;
  return {.exact = weight.exact * difference,
          .plain = round_to(job_.type, weight.plain * (pair.plain_d_weight - softmax.plain_delta)),
          .size = std::max(weight.exact * (std::abs(difference) + softmax.delta_spread),
                           element_traits(job_.type).smallest_normal),
          .noise = weight.noise * (std::abs(difference) + softmax.delta_spread) +
                   weight.exact * kFloatEpsilon * (pair.d_weight_size + softmax.delta_size)};
}

void GradientReference::add(GradientRow& row, const Term& term, double factor, const void* operand) const {
  for (std::int64_t d = 0; d < std::ssize(row); ++d)
    term.add_to(row[d], factor * load_element(job_.type, operand, d));
}

GradientRow GradientReference::query_row(std::int64_t token, int head) {
  GradientRow row(job_.q.dim);
  const PlacedQuery query = place_query(job_.schedule, token);
  if (query.keys.size() <= 0) return row;
  const Softmax softmax = trusts_output_ ? exact_softmax(query, head) : softmax_of(query, head);
  // An error in delta is the same in every term of the row, so it does not average out.
  GradientRow of_delta(job_.q.dim);
  for (int key = query.keys.begin; key < query.keys.end; ++key) {
    const Pair pair = pair_of(query, head, key);
    if (!pair.is_seen) continue;
    const void* operand = key_row(job_.k, query.sequence, key, head);
    add(row, score_gradient(pair, softmax), pair.cap_slope * job_.scores.scale, operand);
    add(of_delta, weight_of(pair, softmax), pair.cap_slope * job_.scores.scale, operand);
  }
  for (std::size_t d = 0; d < row.size(); ++d)
    row[d].squares += std::pow(of_delta[d].exact * softmax.delta_spread, 2);
  return row;
}

std::pair<GradientRow, GradientRow> GradientReference::key_rows(std::int64_t token, int key_head) {
  std::pair rows{GradientRow(job_.k.dim), GradientRow(job_.v.dim)};
  if (!job_.schedule.keys.is_packed && token / job_.k.tokens >= job_.schedule.queries.sequences) return rows;
  // Only the sequence is taken from the keys' side, so that the windows are those of the forward pass.
  const PlacedQuery key = place_query(transposed(job_.schedule), token);
  const Span queries = tokens_of(job_.schedule, key.sequence).queries;
  for (int head = key_head * job_.group; head < (key_head + 1) * job_.group; ++head) {
    for (int index = queries.begin; index < queries.end; ++index) {
      const PlacedQuery query = place_at(job_, key.sequence, index);
      const Pair pair = pair_of(query, head, key.at.token);
      if (!pair.is_seen) continue;
      const Softmax softmax = softmax_of(query, head);
      add(rows.first, score_gradient(pair, softmax), pair.cap_slope * job_.scores.scale,
          row_of(job_.type, job_.q, query.at, head));
      add(rows.second, weight_of(pair, softmax), pair.gain, row_of(job_.type, job_.d_out, query.at, head));
    }
  }
  return rows;
}

GradientSum GradientReference::bias_entry(int sequence, int head, int query, int key) {
  const BiasGradient& bias = job_.d_bias;
  const Span sequences = summed_over(bias.sequence_stride, {sequence, sequence + 1}, job_.q.entries);
  const Span heads = summed_over(bias.head_stride, {head, head + 1}, job_.q.heads);
  const Span queries = summed_over(bias.query_stride, {query, query + 1}, job_.q.tokens);
  const Span keys = summed_over(bias.key_stride, {key, key + 1}, job_.k.tokens);
  GradientSum sum;
  for (std::int64_t row = 0; row < std::int64_t{sequences.size()} * heads.size() * queries.size(); ++row) {
    const PlacedQuery placed =
        place_at(job_, sequences.begin + static_cast<int>(row / queries.size() / heads.size()),
                 queries.begin + static_cast<int>(row % queries.size()));
    const int own_head = heads.begin + static_cast<int>(row / queries.size() % heads.size());
    const Softmax softmax = softmax_of(placed, own_head);
    double weights = 0;
    for (int column = keys.begin; column < keys.end; ++column) {
      const Pair pair = pair_of(placed, own_head, column);
      if (!pair.is_seen) continue;
      score_gradient(pair, softmax).add_to(sum, 1);
      weights += weight_of(pair, softmax).exact;
    }
    if (weights > 0) sum.squares += std::pow(weights * softmax.delta_spread, 2);
  }
  return sum;
}

GradientSum GradientReference::sink_entry(int head) {
  const float sink = sink_of(job_, head);
  const Pair pair{.score = sink, .score_size = std::abs(sink), .plain_score = sink};
  GradientSum sum;
  for (std::int64_t token = 0; sink != -HUGE_VALF && token < token_count(job_.q); ++token)
    score_gradient(pair, softmax_of(place_query(job_.schedule, token), head)).add_to(sum, 1);
  return sum;
}

}  // namespace headroom::attention
