// Loads a batch, and after its factorization substitutes, checks and refines it without the host. Every round
// of refinement is launched, and its blocks return at once where their vectors have settled.
#include <algorithm>
#include <cfloat>

#include "linear/check/acceptance.hpp"
#include "linear/dense/cuda/scalar.cuh"
#include "linear/small/cuda/batch.hpp"
#include "linear/small/cuda/bits.cuh"
#include "runtime/cuda/calls.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::small {
namespace {

using device::lane_id;
using device::warp_id;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kSubstitutionThreads = 512;
/// The vectors that share a pass over a matrix, and the rows that a warp takes in it.
constexpr int kGroup = 4;
constexpr int kRowsEach = 2;

__device__ double largest_in_warp(double own) {
  Bits bits = bits_of(own);
  for (int distance = 1; distance < kWarpSize; distance *= 2)
    bits = max(bits, __shfl_xor_sync(kFullMask, bits, distance));
  return magnitude_of(bits);
}

/// A block takes 32 rows. One with an entry out of range gets NaN for its largest, which no probe passes.
__global__ void __launch_bounds__(kThreads)
    load_batch(const __grid_constant__ Job job, const __grid_constant__ Batch batch) {
  constexpr int kSteps = kTile / kWarps;
  __shared__ double tile[kTile][kTile + 1];
  const Index system = blockIdx.y;
  const Origins origins = job.origins(batch.first + system);
  const int top = static_cast<int>(blockIdx.x) * kTile;
  const bool by_rows = llabs(job.a.column_stride) <= llabs(job.a.row_stride);
  double maxima[kSteps] = {};
  double sums[kSteps] = {};
  double entries[kSteps];
  const auto read = [&](int left) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int line = warp_id() + step * kWarps;
      const int i = top + (by_rows ? line : lane_id());
      const int j = left + (by_rows ? lane_id() : line);
      const bool is_inside = i < job.order && j < job.order;
      entries[step] = is_inside ? job.a.sign(i, j) * job.a.load(origins.a + job.a.offset(i, j))
                      : i == j  ? 1
                                : 0;
    }
  };
  read(0);
  for (int at = static_cast<int>(threadIdx.x); top == 0 && at < batch.vectors * (kMostSteps + 1);
       at += kThreads)
    batch.error(system, 0, at) = 0;
  for (int left = 0; left < batch.n; left += kTile) {
    __syncthreads();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int line = warp_id() + step * kWarps;
      (by_rows ? tile[line][lane_id()] : tile[lane_id()][line]) = entries[step];
    }
    __syncthreads();
    if (left + kTile < batch.n) read(left + kTile);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int line = warp_id() + step * kWarps;
      const double value = tile[line][lane_id()];
      batch.matrix(system)[(top + line) * batch.n + left + lane_id()] = value;
      batch.lu(system)[(top + line) * batch.width() + left + lane_id()] = value;
      const bool in_range = is_zero_or_between(value, 1 / kLargestEntry, kLargestEntry);
      maxima[step] = magnitude_of(max(bits_of(maxima[step]), bits_of(in_range ? value : NAN)));
      sums[step] += fabs(value);
    }
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int i = top + warp_id() + step * kWarps;
    const double largest = largest_in_warp(maxima[step]);
    for (int distance = 1; distance < kWarpSize; distance *= 2)
      sums[step] += __shfl_xor_sync(kFullMask, sums[step], distance);
    if (lane_id() == 0) {
      batch.rows[system * batch.n + i] = {largest, sums[step]};
      batch.order(system)[i] = i;
    }
    for (int vector = lane_id(); vector < max(batch.vectors, batch.riders); vector += kWarpSize) {
      const double side = i >= job.order || vector >= batch.vectors ? 0
                          : vector < job.columns ? job.b.load(origins.b + job.b.offset(i, vector))
                                                 : probe_entry(i, vector - job.columns) * largest;
      if (vector < batch.vectors) batch.column(system, vector, Batch::kSide)[i] = side;
      if (vector < batch.riders) batch.lu(system)[i * batch.width() + batch.n + vector] = side;
    }
  }
}

/// A bit for each vector of the block's group that takes part in this round.
__device__ unsigned vectors_in_round(const Job& job, const Batch& batch, int round) {
  unsigned taking_part = 0;
#pragma unroll
  for (int v = 0; v < kGroup; ++v) {
    const int vector = static_cast<int>(blockIdx.y) * kGroup + v;
    const bool takes_part = round == 0
                                ? vector < batch.vectors
                                : vector < job.columns && batch.error(blockIdx.z, vector, round - 1) >
                                                              bits_of(round == 1 ? job.aim() : job.allowed);
    taking_part |= takes_part ? 1U << v : 0;
  }
  return taking_part;
}

/// One triangle, 32 rows at a time: all warps subtract what is known, and then a warp for each vector solves
/// the diagonal tile.
template <bool kUpper>
__device__ void substitute_triangle(const double* lu, const int* order, int n, int width, double* x,
                                    double (&tile)[kTile][kTile + 1]) {
  constexpr int kInFlight = 16;
  const int own = warp_id() * kRowsEach;
  for (int done = 0; done < n; done += kTile) {
    const int top = kUpper ? n - kTile - done : done;
    const int begin = kUpper ? top + kTile : 0;
    const double* rows[kRowsEach];
    double diagonal[kRowsEach];
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) {
      rows[r] = lu + order[top + own + r] * width;
      diagonal[r] = rows[r][top + lane_id()];
    }
    double sums[kRowsEach * kGroup] = {};
#pragma unroll 1
    for (int first = begin + lane_id(); first < begin + done; first += kInFlight * kWarpSize) {
      double entries[kInFlight][kRowsEach];
#pragma unroll
      for (int at = 0; at < kInFlight * kRowsEach; ++at) {
        const int j = first + at / kRowsEach * kWarpSize;
        entries[at / kRowsEach][at % kRowsEach] = j < begin + done ? __ldg(rows[at % kRowsEach] + j) : 0;
      }
#pragma unroll
      for (int step = 0; step < kInFlight; ++step) {
        const int j = first + step * kWarpSize;
        if (j >= begin + done) break;
#pragma unroll
        for (int at = 0; at < kRowsEach * kGroup; ++at)
          sums[at] = fma(entries[step][at / kGroup], x[at % kGroup * n + j], sums[at]);
      }
    }
    const double sum = gpu::warp_reduce_scatter(sums);
    if (lane_id() % 4 == 0) x[lane_id() / 4 % kGroup * n + top + own + lane_id() / 4 / kGroup] -= sum;
#pragma unroll
    for (int r = 0; r < kRowsEach; ++r) tile[own + r][lane_id()] = diagonal[r];
    __syncthreads();
    if (warp_id() < kGroup) {
      const double inverse = kUpper ? __drcp_rn(tile[lane_id()][lane_id()]) : 1;
      double value = x[warp_id() * n + top + lane_id()] * inverse;
#pragma unroll
      for (int step = 0; step + 1 < kTile; ++step) {
        const int k = kUpper ? kTile - 1 - step : step;
        const double entry = (kUpper ? lane_id() < k : lane_id() > k) ? tile[lane_id()][k] * inverse : 0;
        value = fma(-entry, __shfl_sync(kFullMask, value, k), value);
      }
      x[warp_id() * n + top + lane_id()] = value;
    }
    __syncthreads();
  }
}

/// Round 0 solves for the sides, and a later one adds the solution for the residuals.
__global__ void __launch_bounds__(kSubstitutionThreads, 1)
    substitute(const __grid_constant__ Job job, const __grid_constant__ Batch batch, int round) {
  static_assert(kSubstitutionThreads / kWarpSize * kRowsEach == kTile);
  extern __shared__ double x[];
  __shared__ double tile[kTile][kTile + 1];
  const unsigned taking_part = vectors_in_round(job, batch, round);
  if (taking_part == 0) return;
  const Index system = blockIdx.z;
  const int n = batch.n;
  const auto column = [&](int v, Batch::Column which) {
    return batch.column(system, static_cast<int>(blockIdx.y) * kGroup + v, which);
  };
  const bool has_ridden = round == 0 && batch.riders > 0;
  int* order = reinterpret_cast<int*>(x + kGroup * n);
  for (int i = static_cast<int>(threadIdx.x); i < n; i += kSubstitutionThreads) {
    const int row = order[i] = batch.order(system)[i];
#pragma unroll
    for (int v = 0; v < kGroup; ++v)
      x[v * n + i] = (taking_part >> v & 1U) == 0 ? 0
                     : has_ridden ? batch.lu(system)[row * batch.width() + n + v]
                                  : column(v, round == 0 ? Batch::kSide : Batch::kResidual)[row];
  }
  __syncthreads();
  if (!has_ridden) substitute_triangle<false>(batch.lu(system), order, n, batch.width(), x, tile);
  substitute_triangle<true>(batch.lu(system), order, n, batch.width(), x, tile);
  for (int i = static_cast<int>(threadIdx.x); i < n; i += kSubstitutionThreads) {
#pragma unroll
    for (int v = 0; v < kGroup; ++v) {
      if ((taking_part >> v & 1U) == 0) continue;
      double& unknown = column(v, Batch::kUnknowns)[i];
      unknown = (round == 0 ? 0 : unknown) + x[v * n + i];
    }
  }
}

/// A block takes 32 rows.
__global__ void __launch_bounds__(kThreads)
    measure(const __grid_constant__ Job job, const __grid_constant__ Batch batch, int round) {
  const unsigned taking_part = vectors_in_round(job, batch, round);
  if (taking_part == 0) return;
  const Index system = blockIdx.z;
  const int first_vector = static_cast<int>(blockIdx.y) * kGroup;
  const int vector = first_vector + lane_id() / 4 % kGroup;
  const bool reports = lane_id() % 4 == 0 && (taking_part >> (vector - first_vector) & 1U) != 0;
  Bits worst = 0;
  for (int own = warp_id() * kRowsEach; own < kTile; own += kWarps * kRowsEach) {
    const int top = static_cast<int>(blockIdx.x) * kTile + own;
    double sums[kRowsEach * kGroup] = {};
    double sizes[kRowsEach * kGroup] = {};
#pragma unroll 4
    for (int j = lane_id(); j < batch.n; j += kWarpSize) {
#pragma unroll
      for (int v = 0; v < kGroup; ++v) {
        const double unknown =
            (taking_part >> v & 1U) == 0 ? 0 : batch.column(system, first_vector + v, Batch::kUnknowns)[j];
#pragma unroll
        for (int r = 0; r < kRowsEach; ++r) {
          const double entry = __ldg(batch.matrix(system) + (top + r) * batch.n + j);
          sums[r * kGroup + v] = fma(entry, unknown, sums[r * kGroup + v]);
          sizes[r * kGroup + v] = fma(fabs(entry), fabs(unknown), sizes[r * kGroup + v]);
        }
      }
    }
    const double sum = gpu::warp_reduce_scatter(sums);
    const double size = gpu::warp_reduce_scatter(sizes);
    const int i = top + lane_id() / 4 / kGroup;
    if (!reports) continue;
    const double residual = batch.column(system, vector, Batch::kSide)[i] - sum;
    batch.column(system, vector, Batch::kResidual)[i] = residual;
    batch.column(system, vector, Batch::kSizes)[i] = size;
    const double error = vector >= job.columns
                             ? fma(kRoundoff, size, fabs(residual)) / batch.rows[system * batch.n + i].x
                         : residual == 0 && size <= DBL_MAX ? 0
                                                            : residual / size;
    worst = max(worst, bits_of(error));
  }
  worst = max(worst, __shfl_xor_sync(kFullMask, worst, kWarpSize / kRowsEach));
  if (reports && lane_id() < kWarpSize / kRowsEach) atomicMax(&batch.error(system, vector, round), worst);
}

/// For one warp, whose lanes all get the same.
__device__ Outcome outcome_of(const Job& job, const Batch& batch, Index system) {
  const auto largest = [&](auto at) {
    double found = 0;
    for (int i = lane_id(); i < job.order; i += kWarpSize) found = fmax(found, fabs(at(i)));
    return largest_in_warp(found);
  };
  const double norm = largest([&](int i) { return batch.rows[system * batch.n + i].y; });
  Outcome outcome;
  for (int k = 0; k < job.columns; ++k) {
    const auto of = [&](Batch::Column which) {
      return [column = batch.column(system, k, which)](int i) { return column[i]; };
    };
    const auto residual = of(Batch::kResidual);
    const double size = norm * largest(of(Batch::kUnknowns)) + largest(of(Batch::kSide));
    outcome.backward_error = fmax(outcome.backward_error, largest(residual) / (size + DBL_MIN));
    outcome.componentwise_error =
        fmax(outcome.componentwise_error, largest([&](int i) {
               return residual(i) / (of(Batch::kSizes)(i) + fabs(of(Batch::kSide)(i)) + DBL_MIN);
             }));
    outcome.first_error = fmax(outcome.first_error, magnitude_of(batch.error(system, k, 0)));
    for (int round = 0; round < kMostSteps; ++round) {
      if (batch.error(system, k, round) > bits_of(round == 0 ? job.aim() : job.allowed))
        outcome.steps = max(outcome.steps, round + 1);
    }
  }
  return outcome;
}

/// A block judges one system, and stores its solutions if all of them hold.
__global__ void __launch_bounds__(kThreads)
    deliver(const __grid_constant__ Job job, const __grid_constant__ Batch batch, Results results) {
  const Index system = blockIdx.x;
  const auto doubt = [&](int probe) { return magnitude_of(batch.error(system, job.columns + probe, 0)); };
  bool is_good =
      doubt(0) < job.probe_goal || (doubt(0) < job.goal_of_two_probes && doubt(1) < job.goal_of_two_probes);
  const auto for_unknowns = [&](auto visit) {
    for (int at = static_cast<int>(threadIdx.x); at < job.columns * job.order; at += kThreads)
      visit(at % job.order, at / job.order,
            batch.column(system, at / job.order, Batch::kUnknowns)[at % job.order]);
  };
  for_unknowns([&](int /*i*/, int k, double unknown) {
    is_good &= is_zero_or_between(unknown, 1 / kLargestUnknown, job.largest_x) &&
               batch.error(system, k, kMostSteps) <= bits_of(job.allowed);
  });
  if (__syncthreads_and(is_good ? 1 : 0) == 0) {
    if (threadIdx.x == 0) leave_to_the_driver(results, batch.first + system);
    return;
  }
  const Index origin = job.origins(batch.first + system).x;
  for_unknowns([&](int i, int k, double unknown) { job.x.store(origin + job.x.offset(i, k), unknown); });
  if (results.outcomes == nullptr || warp_id() > 0) return;
  const Outcome outcome = outcome_of(job, batch, system);
  if (lane_id() == 0) results.outcomes[batch.first + system] = outcome;
}

}  // namespace

void solve_blocked(const Job& job, const GpuQueue& queue, Results results) {
  constexpr Index kMostSystems = 65535;  // Of a grid's third dimension.
  constexpr Index kBatchesInMemory = 32;
  constexpr Index kSharedBytesEach = kGroup * sizeof(double) + sizeof(int);
  Batch batch{.n = round_up(job.order, kTile), .vectors = job.columns + kProbes};
  if (batch.vectors <= kGroup) batch.riders = kGroup;
  const Index n = batch.n;
  const Index errors_each = Index{batch.vectors} * (kMostSteps + 1);
  const Index numbers_each =
      n * (n + batch.width() + 3 + Index{batch.vectors} * Batch::kColumns) + errors_each;
  const auto room =
      static_cast<Index>(gpu_info(queue.device).memory_bytes / kBatchesInMemory / sizeof(double));
  const Index most = std::clamp<Index>(room / numbers_each, 1, std::min(job.count, kMostSystems));
  const DeviceBuffer<double> memory(queue, most * numbers_each);
  double* free = memory.data();
  const auto take = [&](Index each) { return std::exchange(free, free + most * each); };
  batch.matrices = take(n * n);
  batch.factors = take(n * batch.width());
  batch.rows = reinterpret_cast<double2*>(take(2 * n));
  batch.orders = reinterpret_cast<int*>(take(n));
  batch.columns = take(n * batch.vectors * Batch::kColumns);
  batch.errors = reinterpret_cast<Bits*>(take(errors_each));

  cudaStream_t stream = cuda::stream_of(queue);
  cuda::allow_shared_bytes(reinterpret_cast<const void*>(substitute), kLargestGpuOrder * kSharedBytesEach);
  for (; batch.first < job.count; batch.first += batch.count) {
    batch.count = static_cast<int>(std::min(most, job.count - batch.first));
    load_batch<<<dim3(n / kTile, batch.count), kThreads, 0, stream>>>(job, batch);
    factor_batch(batch, stream);
    for (int round = 0; round <= kMostSteps; ++round) {
      const auto groups = static_cast<unsigned>(ceil_div(round == 0 ? batch.vectors : job.columns, kGroup));
      substitute<<<dim3(1, groups, batch.count), kSubstitutionThreads, n * kSharedBytesEach, stream>>>(
          job, batch, round);
      measure<<<dim3(n / kTile, groups, batch.count), kThreads, 0, stream>>>(job, batch, round);
    }
    deliver<<<batch.count, kThreads, 0, stream>>>(job, batch, results);
    cuda::check_launch("solving a stack");
  }
}

}  // namespace headroom::linear::small
