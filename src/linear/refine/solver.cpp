#include "linear/refine/solver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "base/stopwatch.hpp"
#include "headroom/error.hpp"
#include "linear/check/acceptance.hpp"
#include "linear/dense/variants.hpp"
#include "linear/estimates/conditioning.hpp"
#include "linear/refine/inverse.hpp"
#include "linear/refine/pivot_forecast.hpp"
#include "linear/refine/symmetric.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::linear {
namespace {

// The most right-hand sides refined at once: enough for GEMM at full speed, and small beside A. A GPU needs
// more, and FP64 factors leave the room that GMRES would take.
Index widest_block(const Evidence& evidence, const Rung& rung) {
  if (!evidence.tensor_cores) return std::clamp<Index>(evidence.order / 128, 64, 512);
  if (rung.factor == Factor::kFp64) return std::clamp<Index>((Index{1} << 26) / evidence.order, 512, 8192);
  return std::clamp<Index>(evidence.order / 64, 64, 512);
}

constexpr double kFactoringShare = 0.9;
constexpr int kMostRescalings = 3;
// Where the condition times the factors' roundoff is above this, they are too inexact for the estimates.
constexpr double kRoughestTrustedInverse = 0.01;

// An error in the last three digits of an FP64 number.
constexpr double kLastDigits = 1000 * kRoundoff;

// Goes back to the factors' own stream when a call ends, since the call's stream may be destroyed first.
class BorrowedStream {
 public:
  BorrowedStream(Kernels& kernels, Stream borrowed, Stream own) : kernels_(kernels), own_(own) {
    kernels.use_stream(borrowed);
  }
  BorrowedStream(const BorrowedStream&) = delete;
  BorrowedStream& operator=(const BorrowedStream&) = delete;
  ~BorrowedStream() {
    try {
      kernels_.use_stream(own_);
    } catch (const MachineError&) {
      return;  // The GPU has failed, which the call itself reports.
    }
  }

 private:
  Kernels& kernels_;
  Stream own_;
};

void record(const Rung& rung, Refinement& refinement, double seconds, std::vector<Attempt>& attempts) {
  if (attempts.empty() || !attempts.back().accepted) {
    attempts.push_back({.factor = rung.factor, .decomposition = rung.decomposition, .iterations = -1});
  }
  Attempt& attempt = attempts.back();
  attempt.accepted = refinement.failure.empty();
  attempt.outcome = attempt.accepted ? "accepted" : refinement.failure;
  attempt.reason = rung.reason;
  attempt.seconds += seconds;
  if (refinement.steps <= attempt.iterations) return;
  attempt.refine = refinement.method;
  attempt.iterations = refinement.steps;
  attempt.predicted_iterations = refinement.predicted_steps;
  attempt.residuals = std::move(refinement.residuals);
}

// Whether a column of an unscaled problem meets the rule in norm on the equilibrated system too.
bool is_small_under_scales(Kernels& kernels, const System& system, Side side, const Refiner& unscaled,
                           Index k) {
  const Scales& unknowns = system.unknown_scales(side);
  Array results(kernels);
  kernels.max_norms(columns_of(unscaled.residual(), k, 1), system.is_complex(),
                    system.equation_scales(side).data(), results.reserve(2));
  kernels.max_norms(columns_of(unscaled.x(), k, 1), system.is_complex(), unknowns.smallest_over(),
                    results.data() + 1);
  const std::vector<double> norms = download(kernels, results.data(), 2);
  return norms[0] * unknowns.smallest() <= tolerance(system.unscaled().rows()) * system.norm(side) * norms[1];
}

// Whether each equation of a column holds by itself.
bool holds(const ScaledProblem& problem, const Goal& goal, Index k) {
  constexpr double kRoundingOfResiduals = 4;
  return problem.refiner.norms()[k].componentwise->largest <=
         kRoundingOfResiduals * problem.refiner.componentwise_tolerance(goal);
}

// In steps on one column. A few columns share a pass over the matrix.
double cost_of_a_step(Index columns) { return 1 + static_cast<double>(columns) / 16; }

/// Ends a factorization whose pivots show that it is not worth finishing.
struct Dropped : std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace

Solver::Solver(std::unique_ptr<Kernels> kernels, std::unique_ptr<Coefficients> a, SolveOptions options,
               Index right_hand_sides)
    : options_(std::move(options)),
      kernels_(std::move(kernels)),
      a_(std::move(a)),
      reporter_{.progress = std::exchange(options_.progress, {})},
      scaled_(make_problem({})),
      evidence_{.tensor_cores = kernels_->device().is_gpu(),
                .order = a_->equivalent_order(),
                .right_hand_sides = right_hand_sides,
                .off_diagonal_ratio = scaled_->system.off_diagonal_ratio(),
                .looks_positive_definite = scaled_->system.looks_positive_definite(),
                .offers = a_->offers()},
      rung_(first_rung(options_.factor, evidence_)) {
  reporter_.progress = {};
}

SolveInfo Solver::solve(AnyView b, AnyOutput x, const SolveCall& call) {
  const NvtxRange nvtx("solve");
  const std::scoped_lock lock(mutex_);
  const Stopwatch stopwatch;
  const Side side = call.transposed ? Side::kTransposed : Side::kPlain;
  // The transposed real form is the conjugate transpose, which conjugating b and x undoes.
  b.conjugated = x.conjugated = is_complex() && call.transposed != call.conjugated;
  const BorrowedStream borrowed(*kernels_, call.stream.value_or(options_.stream), options_.stream);
  reporter_.progress = call.progress;
  if (scaled_->factors) promote_if_it_pays(b.columns);
  const double first_share = scaled_->factors ? 0 : kFactoringShare;
  scaled_->bound.reset();
  if (unscaled(side)) unscaled(side)->bound.reset();
  rounding_ = 0;

  SolveInfo info{.device = device()};
  Index first = 0;
  do {
    const Index count = std::min(b.columns - first, widest_block(evidence_, rung_));
    finished_share_ =
        first_share + (1 - first_share) * static_cast<double>(first) / static_cast<double>(b.columns + 1);
    const Columns columns{side, b.columns_from(first, count), first};
    deliver(columns, solve_columns(columns, info), x.columns_from(first, count), info);
    first += count;
  } while (first < b.columns);

  info.factor = info.attempts.back().factor;
  info.refine = info.attempts.back().refine;
  info.iterations = info.attempts.back().iterations;
  info.singular = is_singular_;
  steps_spent_ += info.iterations * cost_of_a_step(b.columns);
  info.seconds = stopwatch.seconds();
  if (options_.estimate_error || scaled_->bound) estimate_errors(side, x.type.is_single, info);
  report(1);
  reporter_.progress = {};
  return info;
}

// No residual can refine a determinant, so it always comes from FP64 factors.
LogDeterminant Solver::slogdet(const SolveCall& call) {
  const NvtxRange nvtx("solve.slogdet");
  const std::scoped_lock lock(mutex_);
  const BorrowedStream borrowed(*kernels_, call.stream.value_or(options_.stream), options_.stream);
  reporter_.progress = call.progress;
  if (!determinant_) determinant_ = find_determinant();
  report(1);
  reporter_.progress = {};
  const bool conjugates = call.conjugated && is_complex();
  return {conjugates ? std::conj(determinant_->sign) : determinant_->sign, determinant_->log_abs};
}

bool Solver::invert(const AnyOutput& x, const SolveCall& call) {
  const NvtxRange nvtx("solve.invert");
  const std::scoped_lock lock(mutex_);
  if (!scaled_->factors || rung_.factor != Factor::kFp64 || needs_probe_ || is_singular_ || polishes())
    return false;
  const BorrowedStream borrowed(*kernels_, call.stream.value_or(options_.stream), options_.stream);
  const Execution reporter{.progress = call.progress};
  return linear::invert(*kernels_, scaled_->system, *scaled_->factors, widest_block(evidence_, rung_), x,
                        [&](double share) { reporter.report(share); });
}

LogDeterminant Solver::find_determinant() {
  System& system = scaled_->system;
  Rung rung = lasting_rung(rung_, evidence_);
  rung.reason = "a determinant needs FP64 factors";
  if (rung.decomposition == Decomposition::kCholesky && !is_hermitian(*kernels_, system))
    rung.decomposition = Decomposition::kLu;
  std::unique_ptr<Factors> made;
  const Report watch{[this](double share) { report(share); }};
  if (!scaled_->factors || rung_.factor != Factor::kFp64 || rung_.decomposition != rung.decomposition) {
    made = system.factor(rung, watch);
    if (!made) {
      rung.decomposition = Decomposition::kLu;
      made = system.factor(rung, watch);
    }
  }
  Factors& factors = made ? *made : *scaled_->factors;
  if (factors.has_zero_pivot()) return {0, -HUGE_VAL};
  Determinant product = factors.determinant();
  for (const Side side : {Side::kPlain, Side::kTransposed})
    product.multiply_by_power_of_two(
        -exponent_of(system.equation_scales(side).on_host(), a_->type().parts()));
  const LogDeterminant found = product.logarithm();
  if (std::isnan(found.log_abs) || found.log_abs == HUGE_VAL)
    throw NoAnswerError("no trustworthy determinant: the entries of the FP64 factors grew too large");
  if (made && !needs_probe_ && options_.factor == Factor::kAuto) {
    scaled_->factors = std::move(made);
    rung_ = std::move(rung);
  }
  return found;
}

std::vector<Index> Solver::solve_columns(const Columns& columns, SolveInfo& info) {
  // Loaded before factoring, so that a bad right-hand side is refused at once.
  load(columns);
  for (;; climb()) {
    const Stopwatch stopwatch;
    const bool is_last = rung_.is_last();
    Refinement refinement{.failure = scaled_->factors ? "" : prepare_factors(columns)};
    if (refinement.failure.empty()) refinement = refine(*scaled_, goal_for(columns));
    if (refinement.failure.empty() && rung_.factor == Factor::kFp64 && !is_last &&
        !doubtful_columns(goal_for(columns), false).empty()) {
      refinement.failure = "small entries need pivoting";
    }
    std::vector<Index> rescued =
        is_last && !needs_probe_ ? solve_unscaled(columns, refinement) : std::vector<Index>();
    record(rung_, refinement, stopwatch.seconds(), info.attempts);
    if (refinement.failure.empty()) {
      needs_probe_ = false;
      return rescued;
    }
    if (is_last) {
      throw NoAnswerError(fmt::format("no trustworthy answer, even from FP64 factors{}: {}",
                                      needs_probe_ ? ", whose entries grew too large" : "",
                                      refinement.failure));
    }
  }
}

std::string Solver::prepare_factors(const Columns& columns) {
  was_dropped_ = false;
  try {
    factor(*scaled_, Side::kPlain, rung_.patience.trusts_forecast);
  } catch (const Dropped& dropped) {
    was_dropped_ = true;
    return dropped.what();
  }
  if (!scaled_->factors) return "a pivot was not positive";
  if (rung_.factor != Factor::kFp64) return {};
  if (needs_probe_ && rung_.is_last()) {
    rule_out_singularity();
  } else if (needs_probe_) {
    if (!is_surely_regular(*kernels_, scaled_->system, *scaled_->factors))
      return "the matrix may be singular";
    needs_probe_ = false;
  }
  load(columns);
  return {};
}

Goal Solver::goal_for(const Columns& columns) const {
  return {.side = columns.side,
          .answers = columns.b.columns,
          .residual = probe_goal(order()),
          .method = options_.refine,
          .patience = rung_.patience,
          .single = columns.b.type.is_single && options_.accuracy == Accuracy::kBackward,
          // Steps with the factors of a singular matrix only add null vectors.
          .componentwise = !is_singular_,
          .has_fp64_factors = rung_.factor == Factor::kFp64};
}

void Solver::load(const Columns& columns) {
  const double size = is_singular_ ? 1 : goal_for(columns).right_hand_side_size();
  scaled_->columns.load(columns.side, columns.b, columns.first, size, needs_probe_);
}

Refinement Solver::refine(ScaledProblem& problem, const Goal& goal) {
  const NvtxRange nvtx("solve.refine");
  if (problem.refiner.b().columns == 0) return {};
  const std::function<void()> after_step = [this] { report(finished_share_); };
  Refinement refinement = problem.refiner.run(*problem.factors, goal, after_step);
  for (Index k = 0; k < goal.answers && refinement.failure.empty() && !goal.has_fp64_factors; ++k) {
    if (problem.columns.has_lost_range(goal.side, k))
      refinement.failure = "small entries may have underflowed";
  }
  if (polishes() && goal.answers > 0 && refinement.failure.empty())
    problem.polisher.run(problem.refiner, *problem.factors, goal, after_step, refinement);
  return refinement;
}

std::vector<Index> Solver::doubtful_columns(const Goal& goal, bool blames_only_scaling) const {
  const Scales& rows = scaled_->system.equation_scales(Side::kPlain);
  const bool may_improve = !blames_only_scaling || rows.smallest() < rows.largest();
  std::vector<Index> doubtful;
  for (Index k = 0; k < goal.answers; ++k) {
    if (scaled_->columns.has_lost_range(goal.side, k) || (may_improve && !holds(*scaled_, goal, k)))
      doubtful.push_back(k);
  }
  return doubtful;
}

// Scaling rows changes the pivots, and scaling b the range. Either can cost digits that dgesv would keep, so
// where an equation still fails, the matrix is factored as dgesv does it.
std::vector<Index> Solver::solve_unscaled(const Columns& columns, Refinement& refinement) {
  if (is_singular_) return {};
  Goal goal = goal_for(columns);
  std::vector<Index> doubtful(goal.answers);
  std::iota(doubtful.begin(), doubtful.end(), 0);
  if (refinement.failure.empty()) doubtful = doubtful_columns(goal, true);
  if (doubtful.empty()) return {};
  auto& second = unscaled(goal.side);
  if (!second) {
    auto problem = make_problem({.is_off = true});
    factor(*problem, goal.side);
    second = std::move(problem);
    rung_.reason += "; factored without scaling too, for the sake of small entries";
  }
  if (second->factors->has_zero_pivot()) return {};
  second->columns.load(goal.side, columns.b, columns.first, std::nullopt, false);
  goal.method = Refine::kClassic;
  if (!refine(*second, goal).failure.empty()) return {};
  std::erase_if(doubtful, [&](Index k) {
    return !holds(*second, goal, k) &&
           !is_small_under_scales(*kernels_, scaled_->system, goal.side, second->refiner, k);
  });
  if (std::ssize(doubtful) == goal.answers) refinement.failure.clear();
  return doubtful;
}

void Solver::deliver(const Columns& columns, const std::vector<Index>& rescued, const AnyOutput& x,
                     SolveInfo& info) {
  std::vector<Index> scaled(x.columns);
  std::iota(scaled.begin(), scaled.end(), 0);
  std::erase_if(scaled, [&](Index k) { return std::ranges::binary_search(rescued, k); });
  if (!scaled.empty()) {
    note_errors(*scaled_, columns, scaled, info);
    scaled_->columns.store(columns.side, 0, x);
  }
  if (!rescued.empty()) note_errors(*unscaled(columns.side), columns, rescued, info);
  for (const Index k : rescued) unscaled(columns.side)->columns.store(columns.side, k, x.columns_from(k, 1));
}

void Solver::note_errors(ScaledProblem& problem, const Columns& columns, const std::vector<Index>& own,
                         SolveInfo& info) {
  const bool single = columns.b.type.is_single;
  const double of_type = single ? answer_roundoff(true) : 0;
  for (const Index k : own) {
    info.backward_error =
        std::max(info.backward_error, problem.columns.backward_error(columns.side, k) + of_type);
    info.componentwise_error =
        std::max(info.componentwise_error, problem.refiner.norms()[k].componentwise->largest + of_type);
    rounding_ = std::max(rounding_, problem.columns.rounding(k, single));
  }
  if (!options_.estimate_error && !polishes()) return;
  const double rounding = static_cast<double>(problem.system.most_terms(columns.side) + 1) * kRoundoff;
  if (!problem.bound)
    problem.bound.emplace(*kernels_, problem.system, columns.side,
                          rounding + (goal_for(columns).single ? kSingleTolerance : 0));
  polishes() ? problem.bound->add(problem.refiner, problem.polisher, own)
             : problem.bound->add(problem.refiner, own);
}

std::unique_ptr<ScaledProblem> Solver::make_problem(Equilibration equilibration) {
  return std::make_unique<ScaledProblem>(*kernels_, a_, std::move(equilibration), [this] { report(0); });
}

void Solver::factor(ScaledProblem& problem, Side side, bool may_drop) {
  const NvtxRange nvtx("solve.factor");
  Rung rung = rung_;
  rung.side = side;
  PivotForecast forecast(rung, a_->rows());
  Report watch{[this](double share) { report(kFactoringShare * share); }};
  if (may_drop) {
    watch.pivots = [&](std::span<const double> pivots) {
      if (const std::string why = forecast.take(pivots); !why.empty()) throw Dropped(why);
    };
  }
  problem.factors = problem.system.factor(rung, watch);
}

// The old factors stay until the new ones are made, so a failure or a cancellation loses nothing.
void Solver::promote_if_it_pays(Index columns) {
  constexpr int kUsualSteps = 2;
  if (options_.factor != Factor::kAuto || rung_.factor == Factor::kFp64 || needs_probe_ ||
      !variants().takes_short_cuts ||
      !(steps_spent_ + kUsualSteps * cost_of_a_step(columns) > steps_worth_fp64_factors(evidence_))) {
    return;
  }
  const NvtxRange nvtx("solve.promote");
  Rung lasting = lasting_rung(rung_, evidence_);
  std::unique_ptr<Factors> factors;
  try {
    factors = scaled_->system.factor(lasting, {[this](double share) { report(kFactoringShare * share); }});
  } catch (const MachineError&) {
    factors.reset();  // There is no room for both.
  }
  steps_spent_ = -HUGE_VAL;
  if (!factors || factors->has_zero_pivot()) return;
  scaled_->factors = std::move(factors);
  rung_ = std::move(lasting);
}

void Solver::factor_anew(Equilibration equilibration) {
  scaled_.reset();
  scaled_ = make_problem(std::move(equilibration));
  factor(*scaled_);
}

void Solver::rule_out_singularity() {
  const auto judge = [this] { return judge_regularity(*kernels_, scaled_->system, *scaled_->factors); };
  const Regularity verdict = judge();
  needs_probe_ = !verdict.is_regular;
  if (verdict.singular.empty()) return;

  bool rescaled = false;
  const auto is_regular_under = [&](std::optional<Equilibration> other, const char* description) {
    if (!other) return false;
    factor_anew(std::move(*other));
    rescaled = true;
    if (!judge().is_regular) return false;
    rung_.reason += description;
    return true;
  };
  needs_probe_ = false;
  if (is_regular_under(columns_first(scaled_->system), "; its columns were scaled first")) return;
  // Better scales give better factors, and those a better inverse to scale by.
  for (int round = 0; round < kMostRescalings; ++round) {
    auto scales = scaled_by_inverse(*kernels_, scaled_->system, *scaled_->factors);
    if (!scales) break;
    if (is_regular_under(std::move(scales), "; it was scaled by its inverse")) return;
  }
  if (options_.singular == Singular::kRefuse) throw SingularError(verdict.singular);

  if (rescaled) factor_anew({});
  // Whether a pivot is exactly zero depends on their order, so LAPACK's order is tried too.
  if (scaled_->factors->has_zero_pivot()) factor_anew({.is_off = true});
  if (scaled_->factors->has_zero_pivot()) {
    throw SingularError(judge().singular +
                        ", so they give no answer to allow; fix one unknown, or shift the diagonal a little");
  }
  is_singular_ = true;
}

void Solver::climb() {
  rung_ = scaled_->factors || was_dropped_ ? next_rung(options_.factor, rung_, evidence_)
                                           : after_bad_pivot(options_.factor, rung_, evidence_);
  scaled_->factors.reset();
}

void Solver::estimate_errors(Side side, bool single, SolveInfo& info) {
  const NvtxRange nvtx("solve.estimate");
  double condition = 0;
  double error = 0;
  for (bool failed = true; failed;) {
    was_dropped_ = false;
    for (; !scaled_->factors; climb()) {
      factor(*scaled_);
      if (scaled_->factors) break;
    }
    failed = false;
    Operator inverse = rough_inverse(*kernels_, *scaled_->factors);
    condition = estimate_condition(scaled_->system, side, inverse);
    if (rung_.factor != Factor::kFp64 && !(condition * roundoff(rung_.factor) <= kRoughestTrustedInverse)) {
      inverse = refined_inverse(failed);
      condition = estimate_condition(scaled_->system, side, inverse);
    }
    if (scaled_->bound) error = scaled_->bound->estimate(inverse);
    if (failed) climb();
  }
  const auto& second = unscaled(side);
  const bool has_unscaled = second && second->bound;
  if (has_unscaled)
    error = std::max(error, second->bound->estimate(rough_inverse(*kernels_, *second->factors)));
  if (polishes()) {
    // The bound allows for every term's worst rounding at once, which does not happen.
    const double likely = error / static_cast<double>(scaled_->system.most_terms(side) + 1);
    if (!(likely <= std::max(kLastDigits, settled_error(single)))) {
      throw NoAnswerError(
          fmt::format("full accuracy is out of reach: x may be off by {:.1e} of its largest entry", error));
    }
  }
  if (!options_.estimate_error) return;
  info.condition_estimate = condition;
  if (!scaled_->bound && !has_unscaled) return;
  error += rounding_;
  if (polishes()) error = std::max(settled_error(single), settled_error(false) - kRoundoff + error);
  info.forward_error_bound = is_singular_ ? std::numeric_limits<double>::infinity() : error;
}

Operator Solver::refined_inverse(bool& failed) {
  return [this, &failed](Side side, std::vector<double> b) {
    if (failed) return b;
    // An estimate needs two digits, in the 1-norm.
    const double size = std::abs(std::ranges::max(b, {}, [](double entry) { return std::abs(entry); }));
    const Goal goal{
        .side = side, .residual = 0.01 * size / static_cast<double>(order()), .patience = rung_.patience};
    kernels_->copy(b.data(), scaled_->refiner.prepare(1).data, order());
    failed = !scaled_->refiner.run(*scaled_->factors, goal, [&] { report(finished_share_); }).failure.empty();
    return download(*kernels_, scaled_->refiner.x().data, order());
  };
}

void Solver::report(double share) { reporter_.report(share); }

}  // namespace headroom::linear
