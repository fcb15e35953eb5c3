// Gaussian elimination in shared memory, with a team of threads for each system and a thread for each row.
// Rows are not swapped: a thread remembers the step at which its row was the pivot. The teams of a block keep
// in step, so every barrier is the block's.
#include <algorithm>
#include <cfloat>

#include "device/warp.cuh"
#include "linear/check/acceptance.hpp"
#include "linear/small/job.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::small {
namespace {

using device::kFullMask;
using Bits = unsigned long long;

/// They are ordered as the magnitudes are, with NaN above all.
__device__ Bits bits_of(double value) {
  return static_cast<Bits>(__double_as_longlong(value)) & ~Bits{0} >> 1;
}

__device__ bool is_zero_or_between(double value, double least, double most) {
  return value == 0 || (fabs(value) >= least && fabs(value) <= most);
}

class Team {
 public:
  __device__ Team(const Job& job, const Teams& teams, double* shared, Bits* of_warps, Index system)
      : job_(job),
        n_(job.order),
        size_(teams.size),
        stride_(teams.row_stride),
        row_(static_cast<int>(threadIdx.x) % teams.size),
        origins_(job.origins(system)),
        of_warps_(of_warps),
        lu_(shared + threadIdx.x / teams.size * teams.numbers),
        pivots_(lu_ + n_ * stride_),
        scratch_(pivots_ + n_),
        solutions_(scratch_ + n_) {}

  /// Returns whether the system was solved.
  __device__ bool solve(Outcome* outcome) {
    is_good_ = everywhere(copy_matrix());
    for (int k = 0; k < n_; ++k) eliminate(k);
    rule_out_singularity();
    for (int k = 0; k < job_.columns; ++k) solve_column(k, outcome);
    return is_good_;
  }

  __device__ void store() const {
    for (int k = 0; has_row() && k < job_.columns; ++k)
      job_.x.store(origins_.x + job_.x.offset(row_, k), solutions_[k * n_ + row_]);
  }

 private:
  struct Equation {
    double residual = 0;
    double size = 0;

    [[nodiscard]] __device__ bool holds_within(double error) const { return fabs(residual) <= error * size; }
  };

  [[nodiscard]] __device__ bool has_row() const { return row_ < n_; }

  [[nodiscard]] __device__ double entry(int i, int j) const {
    const double value = job_.a.load(origins_.a + job_.a.offset(i, j));
    return job_.a.sign(i, j) < 0 ? -value : value;
  }

  /// Over the team. It is a barrier too.
  [[nodiscard]] __device__ Bits largest(Bits own) const {
    for (int distance = 1; distance < size_ && distance < Teams::kWarp; distance *= 2) {
      const Bits other = __shfl_xor_sync(kFullMask, own, distance);
      own = other > own ? other : own;
    }
    __syncthreads();
    if (size_ <= Teams::kWarp) return own;
    if (device::lane_id() == 0) of_warps_[device::warp_id()] = own;
    __syncthreads();
    for (int warp = 0; warp < size_ / Teams::kWarp; ++warp)
      own = of_warps_[warp] > own ? of_warps_[warp] : own;
    return own;
  }

  [[nodiscard]] __device__ double largest_magnitude(double own) const {
    return __longlong_as_double(static_cast<long long>(largest(has_row() ? bits_of(own) : 0)));
  }

  [[nodiscard]] __device__ bool everywhere(bool holds) const {
    return largest(has_row() && !holds ? 1 : 0) == 0;
  }

  /// Neighbouring threads read neighbouring entries.
  __device__ bool copy_matrix() {
    const bool by_rows = llabs(job_.a.column_stride) <= llabs(job_.a.row_stride);
    if (has_row()) {
#pragma unroll 4
      for (int line = 0; line < n_; ++line) {
        const int i = by_rows ? line : row_;
        const int j = by_rows ? row_ : line;
        lu_[i * stride_ + j] = entry(i, j);
      }
    }
    __syncthreads();
    bool in_range = true;
    for (int j = 0; has_row() && j < n_; ++j) {
      const double value = lu_[row_ * stride_ + j];
      in_range &= is_zero_or_between(value, 1 / kLargestEntry, kLargestEntry);
      row_maximum_ = fmax(row_maximum_, fabs(value));
      row_sum_ += fabs(value);
    }
    return in_range;
  }

  /// A candidate's last bits name its row, and of equal ones the first wins.
  __device__ void eliminate(int k) {
    constexpr Bits kRowBits = 2 * Teams::kMostThreads - 1;
    const bool is_open = has_row() && step_ == kOpen;
    double* own = lu_ + row_ * stride_;
    const Bits best = largest(is_open ? (bits_of(own[k]) | kRowBits) - row_ : 0);
    const auto pivot_row = static_cast<int>(kRowBits - (best & kRowBits));
    if (pivot_row == row_) step_ = k;
    if (!is_open || pivot_row == row_) return;
    const double* upper = lu_ + pivot_row * stride_;
    const double multiple = own[k] / upper[k];
    own[k] = multiple;
    int j = k + 1;
    // The loads come first, since the compiler cannot tell that the rows differ.
    for (; j + 4 <= n_; j += 4) {
      double updated[4];
      for (int i = 0; i < 4; ++i) updated[i] = fma(-multiple, upper[j + i], own[j + i]);
      for (int i = 0; i < 4; ++i) own[j + i] = updated[i];
    }
    for (; j < n_; ++j) own[j] = fma(-multiple, upper[j], own[j]);
  }

  /// Each thread gives its row's right-hand side.
  __device__ void substitute(double side, double* x) const {
    const double* own = lu_ + row_ * stride_;
    for (int k = 0; k + 1 < n_; ++k) {
      if (step_ == k) pivots_[k] = side;
      __syncthreads();
      if (has_row() && step_ > k) side = fma(-own[k], pivots_[k], side);
    }
    __syncthreads();
    for (int k = n_ - 1; k >= 0; --k) {
      if (step_ == k) x[k] = side / own[k];
      __syncthreads();
      if (step_ < k) side = fma(-own[k], x[k], side);
    }
  }

  /// Four sums keep the residual's own rounding well below what is allowed.
  [[nodiscard]] __device__ Equation measure(double side, const double* x) const {
    double sums[4] = {};
    double size = 0;
    for (int first = 0; has_row() && first < n_; first += 4) {
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        if (first + part >= n_) continue;
        const double value = entry(row_, first + part);
        sums[part] = fma(value, x[first + part], sums[part]);
        size = fma(fabs(value), fabs(x[first + part]), size);
      }
    }
    return {(side - (sums[0] + sums[1])) - (sums[2] + sums[3]), size};
  }

  /// What the probe leaves in doubt, in the worst row.
  [[nodiscard]] __device__ double solve_probe(int which) const {
    const double side = probe_entry(row_, which) * row_maximum_;
    substitute(side, scratch_);
    const Equation equation = measure(side, scratch_);
    return largest_magnitude(fma(kRoundoff, equation.size, fabs(equation.residual)) / row_maximum_);
  }

  __device__ void rule_out_singularity() {
    const double first = solve_probe(0);
    const bool is_sure = first < job_.probe_goal;
    if (__syncthreads_or(is_good_ && !is_sure) == 0) return;
    const double second = solve_probe(1);
    is_good_ &= is_sure || (first < job_.goal_of_two_probes && second < job_.goal_of_two_probes);
  }

  __device__ void solve_column(int k, Outcome* outcome) {
    const double side = has_row() ? job_.b.load(origins_.b + job_.b.offset(row_, k)) : 0;
    double* x = solutions_ + k * n_;
    substitute(side, x);
    Equation equation = measure(side, x);
    const double first_error = fabs(equation.residual) / (equation.size + DBL_MIN);
    bool holds = everywhere(equation.holds_within(job_.aim()));
    int steps = 0;
    for (int step = 0; step < kMostSteps && __syncthreads_or(is_good_ && !holds) != 0; ++step) {
      substitute(equation.residual, scratch_);
      if (has_row() && !holds) x[row_] += scratch_[row_];
      steps += holds ? 0 : 1;
      __syncthreads();
      equation = measure(side, x);
      holds = everywhere(equation.holds_within(job_.allowed));
    }
    const double unknown = has_row() ? x[row_] : 0;
    is_good_ &= everywhere(holds && is_zero_or_between(unknown, 1 / kLargestUnknown, job_.largest_x));
    if (outcome == nullptr) return;
    const auto raise = [](double& error, double other) { error = fmax(error, other); };
    const double norm = largest_magnitude(row_sum_) * largest_magnitude(unknown) + largest_magnitude(side);
    raise(outcome->backward_error, largest_magnitude(equation.residual) / (norm + DBL_MIN));
    raise(outcome->componentwise_error,
          largest_magnitude(equation.residual / (equation.size + fabs(side) + DBL_MIN)));
    raise(outcome->first_error, largest_magnitude(first_error));
    outcome->steps = max(outcome->steps, steps);
  }

  static constexpr int kOpen = Teams::kMostThreads;

  const Job& job_;
  int n_;
  int size_;
  int stride_;
  int row_;
  Origins origins_;
  Bits* of_warps_;
  double* lu_;
  double* pivots_;  ///< The right-hand sides of the pivots' rows.
  double* scratch_;
  double* solutions_;
  int step_ = kOpen;
  double row_maximum_ = 0;
  double row_sum_ = 0;
  bool is_good_ = true;
};

/// `left` holds a count, and then that many systems. Spare teams repeat the last system.
__global__ void __launch_bounds__(Teams::kMostThreads, 6)
    solve_systems(const __grid_constant__ Job job, const __grid_constant__ Teams teams, Bits* left,
                  Outcome* outcomes) {
  extern __shared__ double shared[];
  __shared__ Bits of_warps[Teams::kMostThreads / Teams::kWarp];
  const Index system = Index{blockIdx.x} * teams.per_block() + threadIdx.x / teams.size;
  Team team(job, teams, shared, of_warps, system < job.count ? system : job.count - 1);
  Outcome outcome;
  const bool is_solved = team.solve(outcomes == nullptr ? nullptr : &outcome);
  if (system >= job.count) return;
  if (is_solved) team.store();
  if (threadIdx.x % teams.size != 0) return;
  if (!is_solved) left[1 + atomicAdd(left, Bits{1})] = system;
  if (outcomes != nullptr) outcomes[system] = outcome;
}

class Solver final : public GpuSolver {
 public:
  [[nodiscard]] std::vector<Index> solve(const Job& job, const GpuQueue& queue,
                                         std::span<Outcome> outcomes) const override {
    const cuda::DeviceScope scope(queue.device);
    const Teams teams(job);
    const DeviceBuffer<Bits> left(queue, job.count + 1);
    DeviceBuffer<Outcome> on_gpu;
    if (!outcomes.empty()) on_gpu = {queue, outcomes.size()};
    gpu_runtime().fill(queue, left.data(), 0, sizeof(Bits));
    // Always the most, since another thread may launch a larger job meanwhile.
    cuda::allow_shared_bytes(reinterpret_cast<const void*>(solve_systems),
                             static_cast<int>(Teams::most_shared_bytes(gpu_info(queue.device))));
    const auto blocks = static_cast<unsigned>(ceil_div(job.count, teams.per_block()));
    solve_systems<<<blocks, teams.threads, teams.shared_bytes(), cuda::stream_of(queue)>>>(
        job, teams, left.data(), on_gpu.data());
    cuda::check_launch("solving small systems");
    if (!outcomes.empty()) on_gpu.download(outcomes);
    Bits count = 0;
    left.download({&count, 1});
    if (count == 0) return {};
    std::vector<Bits> listed(count + 1);
    left.download(listed);
    std::vector<Index> systems(listed.begin() + 1, listed.end());
    std::ranges::sort(systems);
    return systems;
  }
};

const cuda::Export<GpuSolver, Solver> kSolver;

}  // namespace
}  // namespace headroom::linear::small
