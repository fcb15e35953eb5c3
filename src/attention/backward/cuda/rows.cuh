// A warp's 16 rows of a tile, in either kernel: how they begin, their gradients, and how those are stored.
#pragma once

#include "attention/backward/cuda/scores.cuh"
#include "attention/common/accumulators.cuh"

namespace headroom::attention::gpu::backward {

template <class Element>
__device__ const Element* start_of(const Heads& view, EntryToken at, int head) {
  return static_cast<const Element*>(view.data) + element_offset(view, at, head);
}

/// The warp sums `kWidth` of the `kDim` elements of each gradient, from `first_element` on.
template <class Element, Side kSide, int kDim, int kWidth, int kBlock, bool kGeneral>
class WarpGradients {
  static constexpr bool kOfQueries = kSide == Side::kQueries;
  static constexpr int kGradients = kOfQueries ? 1 : 2;

 public:
  WarpScores<kSide, kBlock, kGeneral> scores;
  float sums[kGradients][kWidth / 2] = {};  ///< Those of dQ, or of dK and dV.

  __device__ __forceinline__ WarpGradients(const Launch& launch, const Tile& tile, const Walk& walk,
                                           int first_token, int sequence, int first_element)
      : scores(launch, tile, first_token, sequence),
        launch_(launch),
        tile_(tile),
        walk_(walk),
        first_element_(first_element) {
    if constexpr (kOfQueries) find_stats(sequence);
  }

  __device__ __forceinline__ void store() {
    const Job& job = launch_.job;
    const bool sees[2] = {scores.columns_of(thread_row(0, 0)).end > 0,
                          scores.columns_of(thread_row(0, 1)).end > 0};
    if (any_lane(!sees[0] || !sees[1])) {
#pragma unroll
      for (int i = 0; i < kGradients * kWidth / 2; ++i) {
        float& sum = sums[i / (kWidth / 2)][i % (kWidth / 2)];
        sum = sees[row_of_entry(i)] ? sum : 0;
      }
    }
    bool is_spoilt[2] = {};
    if (scores.may_be_spoilt()) {
#pragma unroll
      for (int which = 0; which < 2; ++which)
        is_spoilt[which] = !is_finite_row(sums[0], which) || !is_finite_row(sums[kGradients - 1], which);
    }
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const int token = scores.token_of(which);
      float normaliser = 1;
      if constexpr (kOfQueries) normaliser = store_stats(which);
#pragma unroll
      for (int operand = 0; operand < kGradients; ++operand) {
        const int dim = scores.exists(token) ? static_cast<int>(gradient(operand).dim) - first_element_ : 0;
        if (is_split()) {
          store_sums(sums[operand], which, partial_row(operand, token), dim);
        } else {
          store_row(sums[operand], which, normaliser * (operand == 0 ? job.scores.scale : job.dropout.gain),
                    row_of(operand, token), dim);
        }
      }
    }
    if (!any_lane(is_spoilt[0] || is_spoilt[1])) return;
    __syncwarp();
#pragma unroll 1
    for (int row = 0; row < kWarpRows; ++row) {
      if (any_lane(lane_id() / 4 == row % 8 && (row < 8 ? is_spoilt[0] : is_spoilt[1])))
        redo_row(scores.first_token() + row, scores.columns_of(row));
    }
  }

 private:
  [[nodiscard]] __device__ bool is_split() const { return !kOfQueries && tile_.part >= 0; }
  [[nodiscard]] __device__ int head() const { return kOfQueries ? walk_.first_head : tile_.key_head; }
  [[nodiscard]] __device__ EntryToken place_of(int token) const {
    return locate(launch_.plan.schedule.queries, tile_.sequence, token);
  }

  [[nodiscard]] __device__ const HeadsView<void>& gradient(int operand) const {
    return kOfQueries ? launch_.job.dq : operand == 0 ? launch_.job.dk : launch_.job.dv;
  }

  [[nodiscard]] __device__ Element* row_of(int operand, int token) const {
    return static_cast<Element*>(gradient(operand).data) +
           element_offset(gradient(operand), place_of(token), head()) + first_element_;
  }

  [[nodiscard]] __device__ float* partial_row(int operand, int token) const {
    return launch_.partial_row(tile_.part, token - tile_.tokens.begin) + operand * launch_.job.k.dim +
           first_element_;
  }

  /// A quad reads each of its rows of O and dO.
  __device__ __forceinline__ void find_stats(int sequence) {
    const BackwardJob& job = launch_.job;
    constexpr int kChunks = kDim / kChunkElements / 4;
    uint4 chunks[2][2][kChunks];
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const int token = scores.token_of(which);
      const bool exists = scores.exists(token);
      const EntryToken at = place_of(token);
      const auto* out = reinterpret_cast<const uint4*>(start_of<Element>(job.out, at, head()));
      const auto* d_out = reinterpret_cast<const uint4*>(start_of<Element>(job.d_out, at, head()));
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        const int chunk = 4 * i + lane_id() % 4;
        const bool is_read = exists && chunk * kChunkElements < job.out.dim;
        chunks[which][0][i] = is_read ? __ldcs(out + chunk) : uint4{};
        chunks[which][1][i] = is_read ? __ldcg(d_out + chunk) : uint4{};
      }
      QueryStats& stats = scores.stats[which];
      if (!exists) continue;
      stats.lse = job.lse[row_index(job, at, head())];
      if (job.d_lse != nullptr) stats.delta = job.d_lse[row_index(job, at, head())];
      if (kGeneral && job.dropout.is_on())
        stats.dropout_seed =
            dropout_seed_of(job, sequence_of_row(launch_.plan, token, sequence), token, head());
    }
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      float2 sum{};
      const auto add = [&](unsigned left, unsigned right) {
        sum = {fmaf(unpack<Element>(left).x, unpack<Element>(right).x, sum.x),
               fmaf(unpack<Element>(left).y, unpack<Element>(right).y, sum.y)};
      };
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        const uint4 out = chunks[which][0][i];
        const uint4 d_out = chunks[which][1][i];
        add(out.x, d_out.x), add(out.y, d_out.y), add(out.z, d_out.z), add(out.w, d_out.w);
      }
      const float product = quad_sum(sum.x + sum.y);
      QueryStats& stats = scores.stats[which];
      // Padding's dO may be NaN.
      stats.delta = (scores.columns_of(thread_row(0, which)).end > 0 ? product : 0) - stats.delta;
      if constexpr (!kGeneral) stats.lse *= kLog2E;
    }
  }

  /// Returns what the row's weights must be multiplied by to sum to 1.
  __device__ __forceinline__ float store_stats(int which) const {
    const Job& job = launch_.job;
    const int token = scores.token_of(which);
    QueryStats stats = scores.stats[which];
    float normaliser = 1;
    if constexpr (kGeneral) {
      const float sum = quad_sum(scores.weight_sums.of[which]) +
                        (job.sinks == nullptr ? 0 : __expf(job.sinks[head()] - stats.lse));
      if (has_rounded_lse(stats.lse) && sum > 0) {
        normaliser = __fdividef(1, sum);
        stats.log2_sum = __log2f(sum);
      }
    }
    if (scores.exists(token) && lane_id() % 4 == 0)
      launch_.stats[row_index(job, place_of(token), head())] = stats;
    return normaliser;
  }

  /// A weight of 0 does not hide a NaN in a neighbouring sequence, or in padding. So a row that one may have
  /// spoilt is worked out again, slowly, from its own columns alone. Each lane takes every 32nd element.
  __device__ __forceinline__ void redo_row(int token, Span seen) const {
    float again[kGradients][kWidth / kWarpSize] = {};
#pragma unroll 1
    for (int step = walk_.steps.begin; step < walk_.steps.end; ++step) {
      const Block block = walk_.block<kSide>(step, kBlock, true);
      const Span columns = intersection(block.columns, seen);
      const int column_head = kOfQueries ? tile_.key_head : block.head;
#pragma unroll 1
      for (int column = columns.begin; column < columns.end; ++column) {
        const float2 terms =
            kOfQueries ? redo_pair(token, column, block.head) : redo_pair(column, token, block.head);
        // The row sees such an operand itself, so what was stored stands.
        if (!isfinite(terms.x + terms.y)) return;
        if (terms.x == 0 && terms.y == 0) continue;
        const EntryToken at = locate(launch_.plan.schedule.keys, tile_.sequence, column);
#pragma unroll
        for (int i = 0; i < kGradients * kWidth / kWarpSize; ++i) {
          const int operand = i % kGradients;
          const Heads& view = launch_.columns<kSide>(operand);
          if (const int element = first_element_ + i / kGradients * kWarpSize + lane_id(); element < view.dim)
            again[operand][i / kGradients] +=
                (operand == 0 ? terms.x : terms.y) *
                static_cast<float>(start_of<Element>(view, at, column_head)[element]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kGradients * kWidth / kWarpSize; ++i) {
      const int operand = i % kGradients;
      const int element = i / kGradients * kWarpSize + lane_id();
      const float sum = again[operand][i / kGradients];
      if (first_element_ + element >= gradient(operand).dim) continue;
      if (is_split()) {
        partial_row(operand, token)[element] = sum;
      } else {
        row_of(operand, token)[element] =
            static_cast<Element>(sum * (operand == 0 ? launch_.job.scores.scale : launch_.job.dropout.gain));
      }
    }
  }

  /// The gradient of a product, and its weight as dropout leaves it.
  [[nodiscard]] __device__ __forceinline__ float2 redo_pair(int query, int key, int query_head) const {
    const BackwardJob& job = launch_.job;
    const MaskView& mask = job.mask;
    const int sequence = tile_.sequence;
    const float bias = kGeneral
                           ? bias_at(mask, sequence * mask.sequence_stride + query_head * mask.head_stride +
                                               query * mask.query_stride + key * mask.key_stride)
                           : 0;
    if (bias == -INFINITY) return {};
    const EntryToken query_at = locate(job.schedule.queries, sequence, query);
    const EntryToken key_at = locate(job.schedule.keys, sequence, key);
    const QueryStats stats = launch_.stats[row_index(job, query_at, query_head)];
    const auto dot = [&](const Heads& of_query, const Heads& of_key) {
      return warp_dot(start_of<Element>(of_query, query_at, query_head),
                      start_of<Element>(of_key, key_at, tile_.key_head), of_key.dim);
    };
    float score = dot(job.q, job.k);
    const float d_weight = dot(job.d_out, job.v);
    if constexpr (!kGeneral) {
      const float weight = exp2_approx(fmaf(score, job.scores.scale * kLog2E, -stats.lse));
      return {weight * (d_weight - stats.delta), weight};
    }
    if (job.scores.is_capped()) score = job.scores.capped(score);
    const float cap_slope = job.scores.is_capped() ? fmaf(-score, score, 1) : 1;
    score = score * job.scores.factor() + bias;
    if (job.alibi_slopes != nullptr) {
      const auto distance = static_cast<float>(tokens_of(job.schedule, sequence).place_of(query) - key);
      score -= job.alibi_slopes[sequence * job.alibi_stride + query_head] * fabsf(distance);
    }
    const float weight = exp2_approx(fmaf(score - stats.lse, kLog2E, -stats.log2_sum));
    const bool keeps = job.dropout.keeps(stats.dropout_seed, key);
    return {weight * ((keeps ? d_weight * job.dropout.gain : 0) - stats.delta) * cap_slope,
            keeps ? weight : 0};
  }

  const Launch& launch_;
  const Tile& tile_;
  const Walk& walk_;
  int first_element_;
};

}  // namespace headroom::attention::gpu::backward
