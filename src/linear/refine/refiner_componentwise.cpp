// The second part of refinement. A residual that is small in norm says nothing about the small entries of x,
// so steps go on until each equation holds by itself, as in LAPACK's dgerfs.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "linear/check/acceptance.hpp"
#include "linear/refine/refiner.hpp"

namespace headroom::linear {
namespace {

// Up to this order LAPACK's error is about one roundoff, and steps or FP64 factors cost next to nothing.
constexpr Index kSmallOrder = 32;

// Classic steps converge at a steady rate until only the residual's own rounding is left.
bool has_reached_rounding(const Refinement& state) {
  constexpr double kSlowdown = 8;
  if (state.method != Refine::kClassic || state.residuals.size() < 3) return false;
  const auto last = std::span(state.residuals).last(3);
  return last[2] / last[1] > kSlowdown * last[1] / last[0];
}

// Where a true zero holds noise, its equation's error stays near 1 whatever becomes of the others (Arioli,
// Demmel and Duff). FP64 factors go on while those others improve. Lower precisions stop, and FP64 follows.
bool has_gained(const ComponentwiseError& before, const ComponentwiseError& now, const Goal& goal) {
  return now.largest <= before.largest / 2 ||
         (goal.has_fp64_factors && now.missing_bits <= before.missing_bits - 1);
}

}  // namespace

double Refiner::componentwise_tolerance(const Goal& goal) const {
  return goal.single ? kSingleTolerance : tolerance(system_.most_terms(goal.side));
}

// LAPACK's own error grows with the number of significant terms in a row, so ours may too.
double Refiner::componentwise_aim(const Goal& goal) const {
  if (goal.single || goal.has_fp64_factors) return kAim * componentwise_tolerance(goal);
  if (system_.order() <= kSmallOrder) return kRoundoff;
  return kAim * tolerance(static_cast<Index>(system_.fewest_terms(goal.side)));
}

double Refiner::worst_componentwise_error(const Goal& goal) const {
  double worst = 0;
  for (Index k = 0; k < goal.answers; ++k) worst = std::max(worst, norms_[k].componentwise->largest);
  return worst;
}

void Refiner::measure_componentwise(const Goal& goal, double* results) {
  const auto terms = static_cast<double>(system_.most_terms(goal.side));
  kernels_.componentwise_errors({.residual = residual(),
                                 .b = b(),
                                 .sizes = unsettled_residual(),
                                 .parts = system_.is_complex() ? 2 : 1,
                                 .floor = system_.resolution(goal.side) / kRoundoff * terms,
                                 .aim = componentwise_aim(goal)},
                                reinterpret_cast<ComponentwiseError*>(results));
}

void Refiner::refine_componentwise(Factors& factors, const Goal& goal,
                                   const std::function<void()>& after_step, Refinement& state) {
  const double aim = componentwise_aim(goal);
  const double allowed = componentwise_tolerance(goal);
  const double enough = goal.has_fp64_factors || has_reached_rounding(state) ? allowed : aim;
  if (worst_componentwise_error(goal) <= enough) return;

  std::vector<double> excess(b_.columns);
  for (Index k = 0; k < goal.answers; ++k) excess[k] = norms_[k].componentwise->largest / aim;
  const bool by_gmres = state.method == Refine::kGmres && !goal.has_fp64_factors;
  const int first_step = state.steps;
  kernels_.copy(x().data, previous_x().data, b_.rows * b_.columns);
  while (std::ranges::max(excess) > 1 && state.steps < goal.patience.most_steps) {
    const std::vector<ColumnNorms> before = norms_;
    for (Index k = 0; k < goal.answers && state.steps > first_step; ++k) {
      if (excess[k] > 1) kernels_.copy(&x()(0, k), &previous_x()(0, k), b_.rows);
    }
    if (by_gmres) {
      state.steps +=
          gmres_.run({factors, goal.side, residual(), excess, goal.patience, state.steps, after_step}, x())
              .steps;
    } else {
      // The rounding in the large equations would drown the small ones anew at every step, so it is left out.
      const bool masked = goal.has_fp64_factors && state.steps > first_step;
      take_classic_step(factors, goal.side, masked ? unsettled_residual() : residual(), excess);
      after_step();
      ++state.steps;
    }
    measure(goal);

    std::vector<Index> spoiled;
    for (Index k = 0; k < goal.answers; ++k) {
      if (excess[k] <= 1) continue;
      const ComponentwiseError& was = *before[k].componentwise;
      const ComponentwiseError& now = *norms_[k].componentwise;
      const bool gained = is_small_in_norm(k) && has_gained(was, now, goal);
      const bool worse = now.largest > (was.largest <= allowed ? allowed : 2 * was.largest);
      if (!is_small_in_norm(k) || (worse && !gained)) spoiled.push_back(k);
      excess[k] = gained ? now.largest / aim : 0;
    }
    undo_step(goal, spoiled);
    state.residuals.resize(state.steps + 1, state.residuals.back());
    state.residuals.back() = std::ranges::max(excess_) * kAim;
  }
  if (worst_componentwise_error(goal) > allowed) try_true_zeros(goal);
  if (goal.has_fp64_factors && worst_componentwise_error(goal) > allowed)
    shrink_noise(factors, goal, after_step, state);
  // Rough factors that needed GMRES belong to a matrix that magnifies whatever error is left.
  const bool must_reach_aim = by_gmres && goal.patience.trusts_forecast && system_.order() <= kSmallOrder;
  const double limit = must_reach_aim ? aim : allowed;
  if (reaches_goal(goal) && (!must_reach_aim || worst_componentwise_error(goal) <= limit)) return;
  state.failure =
      fmt::format("stalled after {} steps, with the error of small entries {:.2g} times too large",
                  state.steps, worst_componentwise_error(goal) / limit);
}

// An entry that the last step changed by as much as its size may be a true zero. The residual decides.
void Refiner::try_true_zeros(const Goal& goal) {
  const double allowed = componentwise_tolerance(goal);
  kernels_.subtract_from(x(), previous_x());
  kernels_.max_norms(previous_x(), false, nullptr, per_column_.data());
  std::vector<double> limits = download(kernels_, per_column_.data(), b_.columns);
  for (Index k = 0; k < b_.columns; ++k)
    limits[k] *= k < goal.answers && norms_[k].componentwise->largest > allowed ? 2 : 0;
  kernels_.copy(x().data, previous_x().data, b_.rows * b_.columns);
  kernels_.drop_below(per_column_.assign(limits), x());
  measure(goal);
  std::vector<Index> spoiled;
  for (Index k = 0; k < goal.answers; ++k) {
    if (limits[k] > 0 && (!is_small_in_norm(k) || norms_[k].componentwise->largest > allowed))
      spoiled.push_back(k);
  }
  undo_step(goal, spoiled);
}

// An equation whose true terms lie far below their noise keeps an error near 1 while each step shrinks that
// noise. Only the size of its residual shows the progress, so steps go on while that falls.
void Refiner::shrink_noise(Factors& factors, const Goal& goal, const std::function<void()>& after_step,
                           Refinement& state) {
  constexpr int kMostIdleSteps = 3;
  const double allowed = componentwise_tolerance(goal);
  const std::vector<ColumnNorms> before = norms_;
  std::vector<double> excess(b_.columns);
  std::vector<double> least(b_.columns, HUGE_VAL);
  std::vector<int> idle(b_.columns);
  kernels_.copy(x().data, previous_x().data, b_.rows * b_.columns);
  while (state.steps < goal.patience.most_steps) {
    kernels_.max_norms(unsettled_residual(), false, nullptr, per_column_.data());
    const std::vector<double> sizes = download(kernels_, per_column_.data(), b_.columns);
    for (Index k = 0; k < goal.answers; ++k) {
      idle[k] = sizes[k] < least[k] / 2 ? 0 : idle[k] + 1;
      least[k] = std::min(least[k], sizes[k]);
      excess[k] = idle[k] < kMostIdleSteps ? norms_[k].componentwise->largest / allowed : 0;
    }
    if (!(std::ranges::max(excess) > 1)) break;
    take_classic_step(factors, goal.side, unsettled_residual(), excess);
    after_step();
    ++state.steps;
    measure(goal);
  }
  std::vector<Index> spoiled;
  for (Index k = 0; k < goal.answers; ++k) {
    const ComponentwiseError& now = *norms_[k].componentwise;
    const bool gained = now.largest <= allowed || now.missing_bits < before[k].componentwise->missing_bits;
    if (!is_small_in_norm(k) || !gained) spoiled.push_back(k);
  }
  undo_step(goal, spoiled);
  state.residuals.resize(state.steps + 1, state.residuals.back());
}

void Refiner::undo_step(const Goal& goal, const std::vector<Index>& columns) {
  if (columns.empty()) return;
  for (const Index k : columns) kernels_.copy(&previous_x()(0, k), &x()(0, k), b_.rows);
  measure(goal);
}

}  // namespace headroom::linear
