// A warp's 16 rows of a tile, in either kernel: how they begin, their gradients, and how those are stored.
#pragma once

#include "attention/backward/cuda/scores.cuh"
#include "attention/common/accumulators.cuh"

namespace headroom::attention::gpu::backward {

template <class Element>
__device__ const Element* start_of(const Heads& view, EntryToken at, int head) {
  return static_cast<const Element*>(view.data) + element_offset(view, at, head);
}

/// Where a warp's share of the gradients starts. dQ and dK are gradient 0, and dV is gradient 1.
struct Share {
  int first_element = 0;
  int first_gradient = 0;
};

/// A warp's 16 rows of a gradient in memory. Only those in `existing`, and their first `dim` elements, are
/// written.
template <class Element>
struct TargetRows {
  Element* first;
  std::int64_t stride;
  Span existing;
  int dim;

  [[nodiscard]] __device__ bool has(int row) const { return row >= existing.begin && row < existing.end; }
};

template <class Element, int kCount>
__device__ __forceinline__ void write_rows(const float (&sums)[kCount], RowPair factors,
                                           const TargetRows<Element>& target) {
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const int row = thread_row(0, which);
    store_row(sums, which, factors.of[which], target.first + row * target.stride,
              target.has(row) ? target.dim : 0);
  }
}

/// The warp sums `kWidth` elements of each of `kGradients` gradients.
template <class Element, Side kSide, int kWidth, int kGradients, int kBlock, bool kGeneral>
class WarpGradients {
  static constexpr bool kOfQueries = kSide == Side::kQueries;

 public:
  WarpScores<kSide, kBlock, kGeneral> scores;
  float sums[kGradients][kWidth / 2] = {};

  __device__ __forceinline__ WarpGradients(const Launch& launch, const Tile& tile, const Walk& walk,
                                           int first_token, const Reach& reach, Share share)
      : scores(launch, tile, first_token, reach), launch_(launch), tile_(tile), walk_(walk), share_(share) {
    if constexpr (kOfQueries) load_stats(reach.sequence);
  }

  /// For rows of queries: dO . O, straight from memory. A quad reads each row, and no load waits for another.
  [[nodiscard]] __device__ __forceinline__ RowPair multiply_outputs() const {
    const BackwardJob& job = launch_.job;
    constexpr int kChunks = kWidth / kChunkElements / 4;
    const int chunks_there = static_cast<int>(job.out.dim) / kChunkElements;
    uint4 chunks[2][2][kChunks];
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const EntryToken at = place_near(which);
      const auto* out = reinterpret_cast<const uint4*>(start_of<Element>(job.out, at, head()));
      const auto* d_out = reinterpret_cast<const uint4*>(start_of<Element>(job.d_out, at, head()));
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        const int chunk = min(4 * i + lane_id() % 4, chunks_there - 1);
        chunks[which][0][i] = __ldcs(out + chunk);
        chunks[which][1][i] = __ldcg(d_out + chunk);
      }
    }
    RowPair products{};
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) {
      const uint4 out = chunks[i % 2][0][i / 2];
      const uint4 d_out = chunks[i % 2][1][i / 2];
      float sum = 0;
      const auto add = [&](unsigned left, unsigned right) {
        sum = fmaf(unpack<Element>(left).x, unpack<Element>(right).x, sum);
        sum = fmaf(unpack<Element>(left).y, unpack<Element>(right).y, sum);
      };
      add(out.x, d_out.x), add(out.y, d_out.y), add(out.z, d_out.z), add(out.w, d_out.w);
      if (i / 2 * 4 + lane_id() % 4 < chunks_there) products.of[i % 2] += sum;
    }
    return {quad_sum(products.of[0]), quad_sum(products.of[1])};
  }

  /// Rows of queries need it before their first step.
  __device__ __forceinline__ void set_deltas(RowPair products) {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      QueryStats& stats = scores.stats[which];
      // Padding's dO may be NaN.
      stats.delta = (scores.columns_of(thread_row(0, which)).end > 0 ? products.of[which] : 0) - stats.delta;
      if constexpr (!kGeneral) stats.lse *= kLog2E;
    }
  }

  /// `write(sums, factors, target)` rounds a gradient and writes it.
  __device__ __forceinline__ void store(bool may_be_spoilt, auto write) {
    const bool sees[2] = {scores.columns_of(thread_row(0, 0)).end > 0,
                          scores.columns_of(thread_row(0, 1)).end > 0};
    if (any_lane((!sees[0] && scores.exists(scores.token_of(0))) ||
                 (!sees[1] && scores.exists(scores.token_of(1))))) {
#pragma unroll
      for (int i = 0; i < kGradients * kWidth / 2; ++i) {
        float& sum = sums[i / (kWidth / 2)][i % (kWidth / 2)];
        sum = sees[row_of_entry(i)] ? sum : 0;
      }
    }
    bool is_spoilt[2] = {};
    if (may_be_spoilt) {
#pragma unroll
      for (int which = 0; which < 2; ++which)
        is_spoilt[which] =
            sees[which] && !(is_finite_row(sums[0], which) && is_finite_row(sums[kGradients - 1], which));
    }
    RowPair normalisers{1, 1};
    if constexpr (kOfQueries) normalisers = {store_stats(0), store_stats(1)};
    const int first = scores.first_token();
#pragma unroll
    for (int i = 0; i < kGradients; ++i) {
      const int dim = static_cast<int>(gradient(i).dim) - share_.first_element;
      if (is_split()) {
#pragma unroll
        for (int which = 0; which < 2; ++which)
          store_sums(sums[i], which, partial_row(i, scores.token_of(which)),
                     scores.exists(scores.token_of(which)) ? dim : 0);
      } else {
        write(sums[i], RowPair{normalisers.of[0] * factor(i), normalisers.of[1] * factor(i)},
              TargetRows<Element>{row_of(i, first),
                                  gradient(i).token_stride,
                                  {tile_.tokens.begin - first, tile_.tokens.end - first},
                                  dim});
      }
    }
    if (!may_be_spoilt) return;
    __syncwarp();
#pragma unroll 1
    for (int row = 0; row < kWarpRows; ++row) {
      if (any_lane(lane_id() / 4 == row % 8 && (row < 8 ? is_spoilt[0] : is_spoilt[1])))
        redo_row(first + row, scores.columns_of(row));
    }
  }

 private:
  [[nodiscard]] __device__ bool is_split() const { return !kOfQueries && tile_.part >= 0; }
  [[nodiscard]] __device__ int head() const {
    return kOfQueries ? tile_.key_head * launch_.job.group + tile_.first_in_group : tile_.key_head;
  }
  [[nodiscard]] __device__ EntryToken place_of(int token) const {
    return locate(launch_.plan.schedule.queries, tile_.sequence, token);
  }

  /// A row that does not exist borrows the nearest that does.
  [[nodiscard]] __device__ EntryToken place_near(int which) const {
    return place_of(clamped(scores.token_of(which), tile_.tokens.begin, tile_.tokens.end - 1));
  }

  /// These take an index into `sums`.
  [[nodiscard]] __device__ bool is_of_values(int index) const { return share_.first_gradient + index == 1; }

  [[nodiscard]] __device__ const HeadsView<void>& gradient(int index) const {
    return kOfQueries ? launch_.job.dq : is_of_values(index) ? launch_.job.dv : launch_.job.dk;
  }

  [[nodiscard]] __device__ float factor(int index) const {
    return !is_of_values(index) ? launch_.job.scores.scale : kGeneral ? launch_.job.dropout.gain : 1;
  }

  [[nodiscard]] __device__ Element* row_of(int index, int token) const {
    return static_cast<Element*>(gradient(index).data) +
           element_offset(gradient(index), place_of(token), head()) + share_.first_element;
  }

  [[nodiscard]] __device__ float* partial_row(int index, int token) const {
    return launch_.partial_row(tile_.part, token - tile_.tokens.begin) +
           (is_of_values(index) ? launch_.job.k.dim : 0) + share_.first_element;
  }

  /// Until `set_deltas`, the delta is the gradient of the lse.
  __device__ __forceinline__ void load_stats(int sequence) {
    const BackwardJob& job = launch_.job;
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const EntryToken at = place_near(which);
      QueryStats& stats = scores.stats[which];
      stats.lse = job.lse[row_index(job, at, head())];
      if (job.d_lse != nullptr) stats.delta = job.d_lse[row_index(job, at, head())];
      if (kGeneral && job.dropout.is_on())
        stats.dropout_seed =
            dropout_seed_of(job, sequence_of_row(launch_.plan, at.token, sequence), at.token, head());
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
  /// spoilt is worked out again, slowly, from its own columns alone. Each lane takes every 32nd element. The
  /// votes show the compiler that the warp stays together, without which it slows the whole kernel.
  __device__ __forceinline__ void redo_row(int token, Span seen) const {
    float again[kGradients * kWidth / kWarpSize] = {};
    const auto element_of = [](int i) { return i / kGradients * kWarpSize + lane_id(); };
#pragma unroll 1
    for (int step = walk_.steps.begin; any_lane(step < walk_.steps.end); ++step) {
      const Block block = walk_.block<kSide>(step, kBlock, true);
      const Span columns = intersection(block.columns, seen);
#pragma unroll 1
      for (int column = columns.begin; any_lane(column < columns.end); ++column) {
        const float2 terms =
            kOfQueries ? redo_pair(token, column, block.head) : redo_pair(column, token, block.head);
        // The row sees such an operand itself, so what was stored stands.
        if (any_lane(!isfinite(terms.x + terms.y))) return;
        if (!any_lane(terms.x != 0 || terms.y != 0)) continue;
        const EntryToken at = locate(launch_.plan.schedule.keys, tile_.sequence, column);
#pragma unroll
        for (int i = 0; i < kGradients * kWidth / kWarpSize; ++i) {
          const bool of_values = is_of_values(i % kGradients);
          const Heads& view = launch_.columns<kSide>(of_values ? 1 : 0);
          const Element* row = start_of<Element>(view, at, kOfQueries ? tile_.key_head : block.head);
          if (const int element = share_.first_element + element_of(i); element < view.dim)
            again[i] += (of_values ? terms.y : terms.x) * static_cast<float>(row[element]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kGradients * kWidth / kWarpSize; ++i) {
      const int index = i % kGradients;
      if (share_.first_element + element_of(i) >= gradient(index).dim) continue;
      if (is_split()) {
        partial_row(index, token)[element_of(i)] = again[i];
      } else {
        row_of(index, token)[element_of(i)] = static_cast<Element>(again[i] * factor(index));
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
    if (any_lane(bias == -INFINITY)) return {};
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
      const float weight = exp2_approx(fmaf(score, launch_.log2_scale, -stats.lse));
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
  Share share_;
};

}  // namespace headroom::attention::gpu::backward
