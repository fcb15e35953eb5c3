// Rows of attention's gradients, straight from the formulas. The job must be on the host.
#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "attention/backward/job.hpp"
#include "attention/common/reference.hpp"

namespace headroom::attention {

/// One element of a gradient, summed over its terms.
struct GradientSum {
  double exact = 0;  ///< In FP64.
  /// As a framework without a fused kernel has it: sums in FP32, with the scores, the weights and the
  /// gradients of both stored in the job's type.
  float plain = 0;
  /// The sum of the terms' squares, with what the rounding of `out` leaves open of each.
  double squares = 0;
  double noise = 0;  ///< What arithmetic in FP32 may add.
};

using GradientRow = std::vector<GradientSum>;

/// Its functions may be called from several threads. Tokens are numbered in one run through all entries.
class GradientReference {
 public:
  /// The gradient of a key depends on the softmax of every query that sees it. With `trusts_output` those are
  /// taken from the job's `out` and `lse`, which is as quick as a row of the forward pass.
  GradientReference(const BackwardJob& job, bool trusts_output);

  GradientRow query_row(std::int64_t token, int head);
  /// dK's row, and then dV's.
  std::pair<GradientRow, GradientRow> key_rows(std::int64_t token, int key_head);
  /// The indices are those of the gradient, and so 0 along an axis that it sums.
  GradientSum bias_entry(int sequence, int head, int query, int key);
  GradientSum sink_entry(int head);

 private:
  /// Of one query and one key.
  struct Pair {
    bool is_seen = false;
    double score = 0;
    double score_size = 0;
    double cap_slope = 1;  ///< The derivative of the softcap.
    double d_weight = 0;
    double d_weight_size = 0;
    double gain = 1;
    float plain_score = 0;
    float plain_d_weight = 0;
  };

  /// Of one query.
  struct Softmax {
    double max = 0;
    double sum = 1;
    double delta = 0;
    double delta_spread = 0;  ///< The root of the sum of its terms' squares.
    double delta_size = 0;
    double weight_noise = 0;  ///< Relative.
    double plain_max = 0;
    double plain_sum = 1;
    float plain_delta = 0;
  };

  /// What a pair adds to a gradient, before it is multiplied by an operand.
  struct Term {
    double exact = 0;
    float plain = 0;
    double size = 0;
    double noise = 0;

    void add_to(GradientSum& sum, double factor) const;
  };

  [[nodiscard]] Pair pair_of(const PlacedQuery& query, int head, int key) const;
  [[nodiscard]] Softmax exact_softmax(const PlacedQuery& query, int head) const;
  [[nodiscard]] Softmax stored_softmax(const PlacedQuery& query, int head) const;
  Softmax softmax_of(const PlacedQuery& query, int head);
  [[nodiscard]] Term weight_of(const Pair& pair, const Softmax& softmax) const;
  [[nodiscard]] Term score_gradient(const Pair& pair, const Softmax& softmax) const;
  void add(GradientRow& row, const Term& term, double factor, const void* operand) const;
  [[nodiscard]] double lse_gradient(const PlacedQuery& query, int head) const;
  [[nodiscard]] const void* key_row(const Heads& view, int sequence, int key, int head) const;

  const BackwardJob& job_;
  bool trusts_output_;
  std::mutex mutex_;
  std::unordered_map<std::int64_t, Softmax> known_;
};

}  // namespace headroom::attention
