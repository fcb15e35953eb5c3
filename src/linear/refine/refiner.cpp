#include "linear/refine/refiner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "linear/check/acceptance.hpp"

namespace headroom::linear {
namespace {

// A typical equation is this much smaller than |A||x| in norm. Aiming at it saves GMRES a second cycle.
constexpr double kComponentwiseMargin = 6;
constexpr Index kNormsOfAColumn = 4;
// GMRES pays for its extra residual once classic refinement would need more steps than this.
constexpr int kMostClassicSteps = 3;
constexpr double kSlowestUsefulPace = 0.9;

std::string describe_failure(const Refinement& state, const Goal& goal, double excess, bool hopeless) {
  if (std::isinf(excess)) return "the factors gave values that are not finite";
  const auto distance = fmt::format("with the residual {:.2g} times too large", excess * kAim);
  if (hopeless) return fmt::format("abandoned as too slow after {} steps, {}", state.steps, distance);
  return fmt::format("{} after {} steps, {}", state.steps >= goal.patience.most_steps ? "stopped" : "stalled",
                     state.steps, distance);
}

}  // namespace

Refiner::Refiner(Kernels& kernels, System& system)
    : kernels_(kernels), system_(system), gmres_(kernels, system), blocks_(kernels), per_column_(kernels) {}

Block Refiner::prepare(Index columns) {
  b_ = blocks_.blocks(system_.order(), columns, 6);
  per_column_.reserve((kNormsOfAColumn + kComponentwiseFields) * columns);
  return b_;
}

Refinement Refiner::run(Factors& factors, const Goal& goal, const std::function<void()>& after_step) {
  Refinement state{.method = goal.method == Refine::kGmres ? Refine::kGmres : Refine::kClassic};
  factors.solve(goal.side, b(), x());
  // |A||x| is computed only with a residual that may be the last.
  measure(goal, goal.has_fp64_factors);
  if (!refine_apart(factors, goal, after_step, state)) refine(factors, goal, after_step, state);
  return state;
}

void Refiner::refine(Factors& factors, const Goal& goal, const std::function<void()>& after_step,
                     Refinement& state) {
  refine_normwise(factors, goal, after_step, state);
  if (!state.failure.empty() || goal.answers == 0) return;
  if (!norms_[0].componentwise) measure(goal);
  if (goal.componentwise) refine_componentwise(factors, goal, after_step, state);
}

// FP64 factors get most columns right at once, and a step on all would double the cost.
bool Refiner::refine_apart(Factors& factors, const Goal& goal, const std::function<void()>& after_step,
                           Refinement& state) {
  constexpr Index kFewestColumns = 16;
  if (!goal.has_fp64_factors || goal.answers < std::max(kFewestColumns, b_.columns)) return false;
  std::vector<double> picked;
  for (Index k = 0; k < goal.answers; ++k) {
    if (excess_[k] > 1 ||
        (goal.componentwise && !(norms_[k].componentwise->largest <= componentwise_tolerance(goal))))
      picked.push_back(static_cast<double>(k));
  }
  Goal of_some = goal;
  of_some.answers = std::ssize(picked);
  if (picked.empty() || 4 * of_some.answers > 3 * goal.answers) return false;

  Refiner some(kernels_, system_);
  some.prepare(of_some.answers);
  Array columns(kernels_);
  columns.assign(picked);
  for (const auto block : {&Refiner::b, &Refiner::x, &Refiner::residual, &Refiner::unsettled_residual})
    kernels_.pick_columns((this->*block)(), columns.data(), (some.*block)(), false);
  for (const double k : picked) {
    some.norms_.push_back(norms_[static_cast<Index>(k)]);
    some.excess_.push_back(excess_[static_cast<Index>(k)]);
  }
  some.refine(factors, of_some, after_step, state);
  for (const auto block : {&Refiner::x, &Refiner::residual})
    kernels_.pick_columns((this->*block)(), columns.data(), (some.*block)(), true);
  for (Index k = 0; k < of_some.answers; ++k) {
    norms_[static_cast<Index>(picked[k])] = some.norms_[k];
    excess_[static_cast<Index>(picked[k])] = some.excess_[k];
  }
  return true;
}

void Refiner::refine_normwise(Factors& factors, const Goal& goal, const std::function<void()>& after_step,
                              Refinement& state) {
  double excess = std::ranges::max(excess_);
  state.residuals.reserve(kMostClassicSteps + 1);
  state.residuals.push_back(excess * kAim);
  // One step then serves both rules.
  if (goal.has_fp64_factors && goal.componentwise && goal.answers == b_.columns && excess * kAim <= 1 &&
      worst_componentwise_error(goal) > componentwise_tolerance(goal)) {
    return;
  }
  bool stalled = false;
  bool hopeless = false;
  int remaining = goal.has_fp64_factors ? 1 : kNever;
  while (excess > 1 && std::isfinite(excess) && !stalled && !hopeless &&
         state.steps < goal.patience.most_steps) {
    const double before = excess;
    if (state.method == Refine::kGmres) {
      const double margin = goal.answers > 0 ? kComponentwiseMargin : 1;
      for (double& wanted : excess_) wanted *= wanted > 1 ? margin : 1;
      const auto cycle =
          gmres_.run({factors, goal.side, residual(), excess_, goal.patience, state.steps, after_step}, x());
      if (state.predicted_steps == 0) state.predicted_steps = state.steps + cycle.first_forecast;
      state.steps += cycle.steps;
      excess = measure(goal, !cycle.hopeless);
      for (const double estimate : gmres_.estimates()) state.residuals.push_back(estimate * kAim / margin);
      state.residuals.back() = excess * kAim;
      hopeless = cycle.hopeless;
      stalled = excess > kSlowestUsefulPace * before;
      continue;
    }
    take_classic_step(factors, goal.side, residual(), excess_);
    after_step();
    ++state.steps;
    excess = measure(goal, remaining <= 1);
    state.residuals.push_back(excess * kAim);
    remaining = steps_remaining(before, excess, 1);
    if (goal.method == Refine::kAuto && remaining > kMostClassicSteps) {
      state.method = Refine::kGmres;
      state.predicted_steps = 0;
      continue;
    }
    if (state.steps == 1) state.predicted_steps = 1 + remaining;
    hopeless = goal.patience.is_hopeless(state.steps, remaining);
    stalled = state.steps > 1 && excess > kSlowestUsefulPace * before;
  }
  if (!(excess * kAim <= 1)) state.failure = describe_failure(state, goal, excess, hopeless);
}

bool Refiner::is_small_in_norm(Index column) const { return excess_[column] * kAim <= 1; }

bool Refiner::reaches_goal(const Goal& goal) const {
  return std::ranges::max(excess_) * kAim <= 1 &&
         (goal.has_fp64_factors || worst_componentwise_error(goal) <= componentwise_tolerance(goal));
}

void Refiner::take_classic_step(Factors& factors, Side side, View residual, std::span<const double> excess) {
  factors.solve(side, residual, correction());
  // Converged columns stay as they are. Otherwise rounding would always push one of many over the tolerance.
  on_host_.resize(excess.size());
  std::ranges::transform(excess, on_host_.begin(), [](double wanted) { return wanted > 1 ? 1.0 : 0.0; });
  kernels_.combine(correction(), 1, per_column_.assign(on_host_), x());
}

double Refiner::measure(const Goal& goal, bool componentwise) {
  componentwise = componentwise && goal.answers > 0;
  if (componentwise) {
    system_.multiply_with_sizes(goal.side, x(), residual(), unsettled_residual());
  } else {
    system_.multiply(goal.side, x(), residual());
  }
  kernels_.subtract_from(b(), residual());
  read_norms(goal, componentwise);
  excess_.resize(b_.columns);
  for (Index k = 0; k < b_.columns; ++k) {
    const ColumnNorms& norms = norms_[k];
    const double excess = k < goal.answers ? excess_of(norms, goal) : norms.residual / goal.residual;
    const bool finite = std::isfinite(norms.x) && std::isfinite(excess);
    excess_[k] = finite ? excess / kAim : std::numeric_limits<double>::infinity();
  }
  return std::ranges::max(excess_);
}

void Refiner::read_norms(const Goal& goal, bool componentwise) {
  const Index columns = b_.columns;
  const Scales& equations = system_.equation_scales(goal.side);
  const Scales& unknowns = system_.unknown_scales(goal.side);
  const bool complex = system_.is_complex();
  double* results = per_column_.data();
  kernels_.max_norms(residual(), complex, nullptr, results);
  kernels_.max_norms(x(), complex, nullptr, results + columns);
  kernels_.max_norms(residual(), complex, equations.smallest_over(), results + 2 * columns);
  kernels_.max_norms(x(), complex, unknowns.over_largest(), results + 3 * columns);
  if (componentwise) measure_componentwise(goal, results + kNormsOfAColumn * columns);
  download(kernels_, results, (kNormsOfAColumn + (componentwise ? kComponentwiseFields : 0)) * columns,
           on_host_);
  norms_.resize(columns);
  for (Index k = 0; k < columns; ++k) {
    norms_[k] = {
        .residual = on_host_[k],
        .x = on_host_[columns + k],
        .caller_residual = static_cast<long double>(on_host_[2 * columns + k]) / equations.smallest(),
        .caller_x = static_cast<long double>(on_host_[3 * columns + k]) * unknowns.largest()};
    if (!componentwise) continue;
    const double* fields = &on_host_[kNormsOfAColumn * columns + kComponentwiseFields * k];
    norms_[k].componentwise = {fields[0], fields[1], fields[2]};
  }
}

double Refiner::excess_of(const ColumnNorms& norms, const Goal& goal) {
  if (norms.residual == 0) return 0;
  const Side side = goal.side;
  const double equilibrated = norms.residual / norms.x / system_.norm(side);
  const auto callers =
      static_cast<double>(norms.caller_residual / norms.caller_x / system_.caller_norm(side));
  return std::max(equilibrated, callers) /
         (goal.single ? kSingleTolerance : tolerance(system_.unscaled().rows()));
}

}  // namespace headroom::linear
