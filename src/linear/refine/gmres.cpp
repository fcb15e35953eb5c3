#include "linear/refine/gmres.hpp"

#include <algorithm>
#include <utility>

namespace headroom::linear {
namespace {

constexpr int kFirstRun = 2;
constexpr int kLongestRun = 8;
// GMRES minimises the 2-norm, and the goal is in the infinity norm.
constexpr double kMargin = 2;

// The basis may take a twentieth of A's size, or 32 MB.
int longest_cycle(Index n, Index columns) {
  const Index room = std::max(n * n / 20, Index{4} << 20U);
  return static_cast<int>(std::clamp<Index>(room / (2 * n * columns), 4, 80));
}

}  // namespace

Gmres::Gmres(Kernels& kernels, System& system)
    : kernels_(kernels), system_(system), vectors_(kernels), coefficients_(kernels) {}

Gmres::Cycle Gmres::run(const Job& job, Block x) {
  start(job);
  const int most = std::min(longest_, job.patience.most_steps - job.steps_so_far);
  double excess = kMargin * std::ranges::max(job.excess);
  Cycle cycle;
  for (int run = kFirstRun; run > 0 && cycle.steps < most && !cycle.hopeless;) {
    const int first = cycle.steps;
    cycle.steps = std::min(first + run, most);
    for (int step = first; step < cycle.steps; ++step) extend(job, step);
    const double before = std::exchange(excess, read_excess(job, first, cycle.steps));
    const int remaining = steps_remaining(before, excess, cycle.steps - first);
    if (first == 0) cycle.first_forecast = cycle.steps + remaining;
    cycle.hopeless = remaining > 0 && job.patience.is_hopeless(job.steps_so_far + cycle.steps, remaining);
    // A long forecast is unreliable, so check again soon. Otherwise check early, since convergence speeds up.
    run = remaining > job.patience.most_steps ? kFirstRun : std::min((2 * remaining + 2) / 3, kLongestRun);
  }
  correct(job, cycle.steps, x);
  return cycle;
}

void Gmres::start(const Job& job) {
  const Index n = job.residual.rows;
  const Index columns = job.residual.columns;
  longest_ = longest_cycle(n, columns);
  basis_ = vectors_.blocks(n, columns, 2 * longest_ + 1);
  directions_ = later_block(basis_, longest_ + 1);
  problems_.resize(columns);
  estimates_.clear();
  kernels_.copy(job.residual.data, basis_.data, n * columns);
  kernels_.orthonormalize(basis_, 0, coefficients_.reserve(coefficients_offset(longest_ + 1)), longest_ + 1);
}

void Gmres::extend(const Job& job, int step) {
  const Block direction = later_block(directions_, step);
  job.factors.solve(job.side, later_block(basis_, step), direction);
  system_.multiply(job.side, direction, later_block(basis_, step + 1));
  kernels_.orthonormalize(basis_, step + 1, coefficients_.data() + coefficients_offset(step + 1),
                          longest_ + 1);
  job.after_step();
}

double Gmres::read_excess(const Job& job, int first_step, int end_step) {
  download(kernels_, coefficients_.data(), coefficients_offset(end_step + 1), on_host_);
  estimates_.resize(end_step);
  double worst = 0;
  for (Index k = 0; k < basis_.columns; ++k) {
    const double* own = &on_host_[k * (longest_ + 1)];
    auto& problem = problems_[k];
    const auto excess = [&] {
      return job.excess[k] <= 1 ? 0 : kMargin * job.excess[k] * problem.reduction();
    };
    if (first_step == 0) problem.restart(own[0]);
    // A column that is done takes no more steps: past that point its basis is rounding noise.
    for (int step = first_step; step < end_step; ++step) {
      if (excess() > 1)
        problem.add_column({own + coefficients_offset(step + 1), static_cast<std::size_t>(step + 2)});
      estimates_[step] = std::max(estimates_[step], excess() / kMargin);
    }
    worst = std::max(worst, excess());
  }
  return worst;
}

void Gmres::correct(const Job& job, int steps, Block x) {
  on_host_.resize(steps * job.residual.columns);
  for (Index k = 0; k < job.residual.columns; ++k)
    problems_[k].solve(std::span(on_host_).subspan(k * steps, steps));
  kernels_.combine(directions_, steps, coefficients_.assign(on_host_), x);
}

}  // namespace headroom::linear
