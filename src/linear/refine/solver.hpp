#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "base/forks.hpp"
#include "linear/refine/ladder.hpp"
#include "linear/refine/scaled_problem.hpp"

namespace headroom::linear {

/// Factors a matrix in the cheapest precision that works, and climbs to a higher one whenever refinement
/// fails.
class Solver {
 public:
  /// Equilibrates `a`, whose vectors are in these kernels. The first solve factors.
  Solver(std::unique_ptr<Kernels> kernels, std::unique_ptr<Coefficients> a, SolveOptions options,
         Index right_hand_sides);

  /// With no columns, this only factors and rules out singularity.
  SolveInfo solve(AnyView b, AnyOutput x, const SolveCall& call);

  LogDeterminant slogdet(const SolveCall& call);

  /// As `linear::invert`. It also returns false unless the factors are FP64 ones of a regular matrix.
  bool invert(const AnyOutput& x, const SolveCall& call);

  [[nodiscard]] Index order() const { return scaled_->system.order(); }
  [[nodiscard]] bool is_complex() const { return a_->type().is_complex; }
  [[nodiscard]] Device device() const { return kernels_->device(); }

 private:
  /// Some of a call's right-hand sides.
  struct Columns {
    Side side;
    AnyView b;
    Index first;
  };

  /// Leaves the accepted solutions in the refiners, and returns the columns that the unscaled one rescued.
  std::vector<Index> solve_columns(const Columns& columns, SolveInfo& info);
  /// Factors on the current rung. Returns why that failed, or nothing.
  std::string prepare_factors(const Columns& columns);
  [[nodiscard]] Goal goal_for(const Columns& columns) const;
  void load(const Columns& columns);
  Refinement refine(ScaledProblem& problem, const Goal& goal);
  /// Those of the refined columns whose small entries other FP64 factors may get better.
  [[nodiscard]] std::vector<Index> doubtful_columns(const Goal& goal, bool blames_only_scaling) const;
  std::vector<Index> solve_unscaled(const Columns& columns, Refinement& refinement);
  /// Stores the solutions, and adds their errors to `info`.
  void deliver(const Columns& columns, const std::vector<Index>& rescued, const AnyOutput& x,
               SolveInfo& info);
  void note_errors(ScaledProblem& problem, const Columns& columns, const std::vector<Index>& own,
                   SolveInfo& info);

  [[nodiscard]] std::unique_ptr<ScaledProblem> make_problem(Equilibration equilibration);
  /// Leaves no factors when Cholesky fails.
  void factor(ScaledProblem& problem, Side side = Side::kPlain, bool may_drop = false);
  /// Replaces kept factors by FP64 ones, which need no steps, once the steps would have paid for them.
  void promote_if_it_pays(Index columns);
  void factor_anew(Equilibration equilibration);
  /// Lets FP64 factors decide, under other scales too. Throws SingularError unless that is allowed.
  void rule_out_singularity();
  void climb();
  LogDeterminant find_determinant();
  std::unique_ptr<ScaledProblem>& unscaled(Side side) { return unscaled_.at(static_cast<int>(side)); }

  [[nodiscard]] bool polishes() const { return options_.accuracy == Accuracy::kFull && !is_singular_; }
  void estimate_errors(Side side, bool single, SolveInfo& info);
  [[nodiscard]] Operator refined_inverse(bool& failed);
  void report(double share);

  ProcessMutex mutex_;
  SolveOptions options_;  ///< First, so that its lane outlives the memory on that lane's stream.
  std::unique_ptr<Kernels> kernels_;
  std::shared_ptr<Coefficients> a_;
  Execution reporter_;
  std::unique_ptr<ScaledProblem> scaled_;
  /// Made only when scaling seems to have cost small entries their digits. Each side has its own pivots.
  std::array<std::unique_ptr<ScaledProblem>, 2> unscaled_;
  Evidence evidence_;
  Rung rung_;
  bool needs_probe_ = true;
  bool is_singular_ = false;
  bool was_dropped_ = false;  ///< The last factorization was ended early.
  double steps_spent_ = 0;
  std::optional<LogDeterminant> determinant_;
  double rounding_ = 0;  ///< The most that storing has changed a solution of the current call.
  double finished_share_ = 0;
};

}  // namespace headroom::linear
