#include "attention/common/real_queries.hpp"

#include <algorithm>
#include <numeric>

#include "base/random.hpp"

namespace headroom::attention {

RealQueries::RealQueries(const Schedule& schedule) : queries_(schedule.queries) {
  for (int sequence = 0; sequence < queries_.sequences; ++sequence) {
    const Span queries = tokens_in_run(sequence);
    before_.push_back(before_.back() + queries.size());
    if (const int keys = real_tokens(schedule.keys, sequence).size();
        keys > most_keys_ && queries.size() > 0) {
      most_keys_ = keys;
      longest_ = queries;
    }
  }
}

std::vector<std::int64_t> RealQueries::sample(std::int64_t tokens, std::int64_t heads,
                                              std::int64_t count) const {
  constexpr std::uint64_t kSeed = 7;
  const std::int64_t all = tokens * heads;
  if (all <= count) {
    std::vector<std::int64_t> every(all);
    std::iota(every.begin(), every.end(), 0);
    return every;
  }
  std::vector<std::int64_t> rows{0, all - 1};
  const auto add = [&rows](std::int64_t row) {
    if (std::ranges::find(rows, row) == rows.end()) rows.push_back(row);
  };
  if (most_keys_ > 0) {
    add(longest_.begin * heads);
    add(longest_.end * heads - 1);
  }
  const std::int64_t real_rows = before_.back() * heads;
  const bool few = real_rows <= count;
  for (std::int64_t draw = 0; std::ssize(rows) < count && (!few || draw < real_rows); ++draw) {
    const auto number = few ? draw : static_cast<std::int64_t>(random_bits(kSeed, draw) % real_rows);
    add(token(number / heads) * heads + number % heads);
  }
  return rows;
}

std::int64_t RealQueries::token(std::int64_t number) const {
  const auto sequence = static_cast<int>(std::ranges::upper_bound(before_, number) - before_.begin()) - 1;
  return tokens_in_run(sequence).begin + number - before_[sequence];
}

Span RealQueries::tokens_in_run(int sequence) const {
  const Span own = real_tokens(queries_, sequence);
  const int origin = queries_.is_packed ? 0 : sequence * queries_.tokens;
  return {origin + own.begin, origin + own.end};
}

}  // namespace headroom::attention
