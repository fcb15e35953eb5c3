// Gaussian elimination in registers, with a team of 4 to 64 threads for each system and a thread for each
// row. Rows are not swapped: a thread remembers the step at which its row was the pivot. The matrix itself
// stays in shared memory, for the residuals. A block is one warp of teams, or one team of two warps.
#include <algorithm>
#include <cfloat>

#include "linear/check/acceptance.hpp"
#include "linear/small/cuda/bits.cuh"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::small {
namespace {

constexpr int kLargestTeam = 64;
constexpr int kMostColumns = 32;

template <int kSize>
struct TeamShared {
  /// The spare pair keeps the threads' rows in different banks.
  alignas(16) double matrix[kSize][kSize + 2];
  alignas(16) double pivot_rows[2][kSize];
  alignas(16) double unknowns[kSize];
  double known[kSize];
  Bits of_warps[2];
};

template <int kSize>
class Team {
 public:
  static constexpr int kThreads = std::max(kSize, kWarpSize);

  __device__ Team(const Job& job, TeamShared<kSize>& shared, double* solutions, Index system)
      : job_(job), origins_(job.origins(system)), shared_(shared), solutions_(solutions) {}

  /// Returns whether the system was solved.
  __device__ __forceinline__ bool solve(bool notes, Outcome& outcome) {
    bool is_good = everywhere(load());
#pragma unroll
    for (int k = 0; k < kSize; ++k) {
      if (k < job_.order) eliminate(k);
    }
    // The probes come first, as columns -2 and -1, so that the unrolled substitution has one caller.
    double first_doubt = 0;
#pragma unroll 1
    for (int k = -2; k < job_.columns; ++k) {
      const bool is_sure = first_doubt < job_.probe_goal;
      if (k == -1 && !in_any_team(is_good && !is_sure)) continue;
      const double side = !has_row() ? 0
                          : k < 0    ? probe_entry(row_, k + 2) * row_maximum_
                                     : job_.b.load(origins_.b + job_.b.offset(row_, k));
      const Refined refined = refine(side, k >= 0 && is_good);
      if (k >= 0) {
        is_good &= everywhere(refined.holds &&
                              is_zero_or_between(refined.unknown, 1 / kLargestUnknown, job_.largest_x));
        solutions_[k * kSize + row_] = refined.unknown;
        if (notes) note(refined, side, outcome);
        continue;
      }
      const double doubt =
          largest_magnitude(fma(kRoundoff, refined.size, fabs(refined.residual)) / row_maximum_);
      if (k == -2) first_doubt = doubt;
      if (k == -1)
        is_good &= is_sure || (first_doubt < job_.goal_of_two_probes && doubt < job_.goal_of_two_probes);
    }
    return is_good;
  }

  __device__ __forceinline__ void store() const {
    for (int k = 0; has_row() && k < job_.columns; ++k)
      job_.x.store(origins_.x + job_.x.offset(row_, k), solutions_[k * kSize + row_]);
  }

 private:
  /// This thread's unknown and equation.
  struct Refined {
    double unknown = 0;
    double residual = 0;
    double size = 0;
    double first_error = 0;
    int steps = 0;
    bool holds = false;  ///< For the whole team.
  };

  [[nodiscard]] __device__ bool has_row() const { return row_ < job_.order; }

  __device__ static void synchronize() { kSize > kWarpSize ? __syncthreads() : __syncwarp(); }

  __device__ static bool in_any_team(bool condition) {
    return kSize > kWarpSize ? __syncthreads_or(condition ? 1 : 0) != 0 : device::any_lane(condition);
  }

  [[nodiscard]] __device__ bool everywhere(bool holds) const {
    if constexpr (kSize >= kWarpSize) {
      return !in_any_team(has_row() && !holds);
    } else {
      return (__ballot_sync(kFullMask, has_row() && !holds) >> (device::lane_id() - row_) &
              ((1U << kSize) - 1)) == 0;
    }
  }

  /// Over the team. Two calls need a barrier between them.
  template <class Key>
  [[nodiscard]] __device__ Key largest(Key own) const {
    if constexpr (kSize >= kWarpSize && sizeof(Key) == sizeof(unsigned)) {
      own = __reduce_max_sync(kFullMask, own);
    } else {
#pragma unroll
      for (int distance = 1; distance < std::min(kSize, kWarpSize); distance *= 2)
        own = max(own, __shfl_xor_sync(kFullMask, own, distance));
    }
    if constexpr (kSize <= kWarpSize) return own;
    if (device::lane_id() == 0) shared_.of_warps[device::warp_id()] = own;
    __syncthreads();
    return static_cast<Key>(max(shared_.of_warps[0], shared_.of_warps[1]));
  }

  [[nodiscard]] __device__ double largest_magnitude(double own) const {
    synchronize();
    return magnitude_of(largest(has_row() ? bits_of(own) : 0));
  }

  /// Neighbouring threads read neighbouring entries. Returns whether this thread's row is in range.
  __device__ __forceinline__ bool load() {
    const bool by_rows = llabs(job_.a.column_stride) <= llabs(job_.a.row_stride);
#pragma unroll 8
    for (int line = 0; line < kSize; ++line) {
      const int i = by_rows ? line : row_;
      const int j = by_rows ? row_ : line;
      shared_.matrix[i][j] = has_row() && line < job_.order
                                 ? job_.a.sign(i, j) * job_.a.load(origins_.a + job_.a.offset(i, j))
                                 : 0;
    }
    shared_.unknowns[row_] = 0;
    synchronize();
    bool in_range = true;
#pragma unroll
    for (int j = 0; j < kSize; ++j) {
      lu_[j] = shared_.matrix[row_][j];
      in_range &= is_zero_or_between(lu_[j], 1 / kLargestEntry, kLargestEntry);
      row_maximum_ = fabs(lu_[j]) > row_maximum_ ? fabs(lu_[j]) : row_maximum_;
      row_sum_ += fabs(lu_[j]);
    }
    return in_range;
  }

  /// A candidate's key is the top of its magnitude, and then its row, so that of equal ones the first wins.
  __device__ __forceinline__ void eliminate(int k) {
    constexpr unsigned kRowBits = 2 * kLargestTeam - 1;
    const bool is_open = has_row() && step_ == kOpen;
    const unsigned own = is_open ? (static_cast<unsigned>(bits_of(lu_[k]) >> 32U) | kRowBits) - row_ : 0;
    // Every thread divides, since that hides behind the search.
    const double inverse = __drcp_rn(is_open ? lu_[k] : 1);
    const bool is_pivot = largest(own) == own && is_open;
    double* upper = shared_.pivot_rows[k % 2];
    if (is_pivot) {
      step_ = k;
      inverse_ = inverse;
#pragma unroll
      for (int j = 0; j < kSize; ++j) {
        if (j >= k) upper[j] = j == k ? inverse : lu_[j];
      }
    }
    synchronize();
    if (!is_open || is_pivot) return;
    lu_[k] *= upper[k];
#pragma unroll
    for (int j = 0; j < kSize; ++j) {
      if (j > k) lu_[j] = fma(-lu_[k], upper[j], lu_[j]);
    }
  }

  /// Each thread gives its row's right-hand side, and gets the unknown of its own number.
  [[nodiscard]] __device__ __forceinline__ double substitute(double side) const {
    synchronize();
#pragma unroll
    for (int k = 0; k + 1 < kSize; ++k) {
      if (k + 1 >= job_.order) continue;
      if (step_ == k) shared_.known[k] = side;
      synchronize();
      if (step_ > k) side = fma(-lu_[k], shared_.known[k], side);
    }
    synchronize();
#pragma unroll
    for (int k = kSize - 1; k >= 0; --k) {
      if (k >= job_.order) continue;
      // With its remainder this rounds as a division does, so that an answer that could be exact is.
      const double quotient = side * inverse_;
      if (step_ == k) shared_.known[k] = fma(fma(-quotient, lu_[k], side), inverse_, quotient);
      synchronize();
      if (step_ < k) side = fma(-lu_[k], shared_.known[k], side);
    }
    return has_row() ? shared_.known[row_] : 0;
  }

  /// Four sums keep the residual's own rounding well below what is allowed.
  __device__ __forceinline__ void measure(double side, Refined& refined) const {
    shared_.unknowns[row_] = refined.unknown;
    synchronize();
    double sums[4] = {};
    refined.size = 0;
#pragma unroll 8
    for (int j = 0; j < kSize; ++j) {
      sums[j % 4] = fma(shared_.matrix[row_][j], shared_.unknowns[j], sums[j % 4]);
      refined.size = fma(fabs(shared_.matrix[row_][j]), fabs(shared_.unknowns[j]), refined.size);
    }
    refined.residual = (side - (sums[0] + sums[1])) - (sums[2] + sums[3]);
  }

  __device__ __forceinline__ Refined refine(double side, bool takes_steps) const {
    Refined refined{.residual = side};
#pragma unroll 1
    for (int round = 0; round == 0 || (round <= kMostSteps && in_any_team(takes_steps && !refined.holds));
         ++round) {
      const double correction = substitute(refined.residual);
      const bool has_held = refined.holds;
      refined.unknown += has_held ? 0 : correction;
      refined.steps = has_held ? refined.steps : round;
      measure(side, refined);
      if (round == 0) refined.first_error = fabs(refined.residual) / (refined.size + DBL_MIN);
      refined.holds =
          everywhere(fabs(refined.residual) <= (round == 0 ? job_.aim() : job_.allowed) * refined.size);
    }
    return refined;
  }

  __device__ __forceinline__ void note(const Refined& refined, double side, Outcome& outcome) const {
    const auto raise = [](double& error, double other) { error = fmax(error, other); };
    const double norm =
        largest_magnitude(row_sum_) * largest_magnitude(refined.unknown) + largest_magnitude(side);
    raise(outcome.backward_error, largest_magnitude(refined.residual) / (norm + DBL_MIN));
    raise(outcome.componentwise_error,
          largest_magnitude(refined.residual / (refined.size + fabs(side) + DBL_MIN)));
    raise(outcome.first_error, largest_magnitude(refined.first_error));
    outcome.steps = max(outcome.steps, refined.steps);
  }

  static constexpr int kOpen = kLargestTeam;

  const Job& job_;
  int row_ = static_cast<int>(threadIdx.x) % kSize;
  Origins origins_;
  TeamShared<kSize>& shared_;
  double* solutions_;
  double lu_[kSize];
  double inverse_ = 0;  ///< Of this row's pivot.
  int step_ = kOpen;
  double row_maximum_ = 0;
  double row_sum_ = 0;
};

/// Spare teams repeat the last system.
template <int kSize>
__global__ void __launch_bounds__(Team<kSize>::kThreads, kSize <= 16   ? 24
                                                         : kSize == 32 ? 16
                                                                       : 4)
    solve_systems(const __grid_constant__ Job job, Results results) {
  constexpr int kTeams = Team<kSize>::kThreads / kSize;
  __shared__ TeamShared<kSize> shared[kTeams];
  extern __shared__ double solutions[];
  const unsigned own = threadIdx.x / kSize;
  const Index system = Index{blockIdx.x} * kTeams + own;
  Team<kSize> team(job, shared[own], solutions + own * job.columns * kSize,
                   system < job.count ? system : job.count - 1);
  Outcome outcome;
  const bool is_solved = team.solve(results.outcomes != nullptr, outcome);
  if (system >= job.count) return;
  if (is_solved) team.store();
  if (threadIdx.x % kSize != 0) return;
  if (!is_solved) return leave_to_the_driver(results, system);
  if (results.outcomes != nullptr) results.outcomes[system] = outcome;
}

template <int kSize>
void launch(const Job& job, const GpuQueue& queue, Results results) {
  if constexpr (kSize < kLargestTeam) {
    if (job.order > kSize) return launch<2 * kSize>(job, queue, results);
  }
  constexpr int kThreads = Team<kSize>::kThreads;
  solve_systems<kSize><<<ceil_div(job.count, kThreads / kSize), kThreads,
                         sizeof(double) * kThreads * job.columns, cuda::stream_of(queue)>>>(job, results);
  cuda::check_launch("solving small systems");
}

}  // namespace

// A team takes its right-hand sides in turn, which many columns repay only where many systems fill the GPU.
bool suits_teams(const Job& job) {
  const bool takes_many = job.order <= kWarpSize && job.count >= 1000;
  return job.order <= kLargestTeam && job.columns <= (takes_many ? kMostColumns : 8);
}

void solve_by_teams(const Job& job, const GpuQueue& queue, Results results) {
  launch<4>(job, queue, results);
}

}  // namespace headroom::linear::small
