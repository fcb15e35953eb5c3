// Which rows a check samples.
#pragma once

#include <cstdint>
#include <vector>

#include "attention/forward/packing.hpp"

namespace headroom::attention {

/// The real queries of a batch, numbered without the padding, and the sequence with the most keys.
class RealQueries {
 public:
  explicit RealQueries(const Schedule& schedule);

  [[nodiscard]] std::int64_t most_keys() const { return most_keys_; }

  /// Up to `count` rows: the ends of the batch and of its longest sequence, and others at random among the
  /// real tokens. Row r is head `r % heads` of token `r / heads`, of all the batch's `tokens`.
  [[nodiscard]] std::vector<std::int64_t> sample(std::int64_t tokens, std::int64_t heads,
                                                 std::int64_t count) const;

 private:
  [[nodiscard]] std::int64_t token(std::int64_t number) const;
  [[nodiscard]] Span tokens_in_run(int sequence) const;

  Packing queries_;
  std::vector<int> before_{0};
  int most_keys_ = 0;
  Span longest_;
};

}  // namespace headroom::attention
