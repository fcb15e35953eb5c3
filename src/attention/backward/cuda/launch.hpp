// What the kernels of a backward pass are given.
#pragma once

#include <cstdint>

#include "attention/backward/job.hpp"
#include "attention/backward/tiling.hpp"
#include "attention/forward/cuda/launch.hpp"

namespace headroom::attention::gpu::backward {

/// What the kernel of the queries leaves of each, for the kernels after it.
struct alignas(16) QueryStats {
  float lse;  ///< For the plain kernels, to base 2.
  float delta;
  float log2_sum;  ///< Of the row's weights, where its lse is rounded; otherwise 0.
  std::uint32_t dropout_seed;
};

struct Launch {
  BackwardJob job;
  Plan plan;
  MaskSummary mask;
  float log2_scale = job.scores.scale * kLog2E;
  QueryStats* stats = nullptr;  ///< As `lse`.
  float* partial = nullptr;     ///< [parts][rows][dK and dV], where the tiles of keys are split.

  /// Operand 0 gives the scores, and operand 1 dP.
  template <Side kSide>
  [[nodiscard]] HEADROOM_HOST_DEVICE const Heads& rows(int operand) const {
    if (kSide == Side::kQueries) return operand == 0 ? job.q : job.d_out;
    return operand == 0 ? job.k : job.v;
  }

  template <Side kSide>
  [[nodiscard]] HEADROOM_HOST_DEVICE const Heads& columns(int operand) const {
    return rows<(kSide == Side::kQueries ? Side::kKeys : Side::kQueries)>(operand);
  }

  [[nodiscard]] HEADROOM_HOST_DEVICE float* partial_row(int part, int row) const {
    return partial + (std::int64_t{part} * plan.tiling.tile_tokens + row) * (job.k.dim + job.v.dim);
  }
};

/// One instance of either side's kernel.
struct Variant {
  const char* method;
  const void* kernel;
  int threads;
  int shared_bytes;
  int rows;
  int block_columns;
  int blocks_per_sm;
  void (*start)(const Variant& variant, const Launch& launch, const GpuQueue& queue);
};

/// Writes dK and dV from the partial rows.
void join_key_splits(const Launch& launch, const GpuQueue& queue);

/// Both follow the kernel of the queries, and take its launch.
void sum_bias_gradient(const Launch& launch, const GpuQueue& queue);
void sum_sink_gradients(const Launch& launch, const GpuQueue& queue);

}  // namespace headroom::attention::gpu::backward
