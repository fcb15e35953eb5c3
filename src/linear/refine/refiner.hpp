#pragma once

#include <optional>
#include <string>
#include <vector>

#include "linear/refine/gmres.hpp"

namespace headroom::linear {

struct Goal {
  Side side = Side::kPlain;
  Index answers = 0;    ///< This many leading columns must pass the acceptance rule.
  double residual = 0;  ///< The others must bring their residuals below this.
  Refine method = Refine::kAuto;
  Patience patience;
  bool single = false;  ///< The answers are judged by FP32's roundoff.
  bool componentwise = true;
  /// No higher precision follows FP64 factors, so their steps end when the component-wise error stops
  /// falling.
  bool has_fp64_factors = false;

  /// FP32 needs a right-hand side near 1. In FP64 a large one keeps small entries of x from underflowing, and
  /// its square must still be in range.
  [[nodiscard]] double right_hand_side_size() const { return has_fp64_factors ? 0x1p380 : 1; }
};

struct Refinement {
  std::string failure;  ///< Empty when the goal was reached.
  Refine method = Refine::kClassic;
  int steps = 0;
  int predicted_steps = 0;
  std::vector<double> residuals;  ///< As in Attempt.
};

/// One column's infinity norms. The caller's are long double, since undoing the scales may leave FP64's
/// range.
struct ColumnNorms {
  double residual = 0;
  double x = 0;
  long double caller_residual = 0;
  long double caller_x = 0;
  std::optional<ComponentwiseError> componentwise;  ///< Known for every answer once a refinement has ended.
};

/// Solves the equilibrated system with rough factors, and refines the solution with FP64 residuals: first
/// until they are small in norm, and then until each equation holds by itself.
class Refiner {
 public:
  Refiner(Kernels& kernels, System& system);

  /// Room for the right-hand sides, whose largest entries should be near `Goal::right_hand_side_size()`.
  Block prepare(Index columns);
  /// `after_step` may throw to cancel.
  Refinement run(Factors& factors, const Goal& goal, const std::function<void()>& after_step);

  /// Computes the residual of x. Returns the excess: the worst column's norm divided by its target, or
  /// infinity when x is not finite.
  double measure(const Goal& goal, bool componentwise = true);
  /// Judges the residual that was last measured.
  [[nodiscard]] bool reaches_goal(const Goal& goal) const;
  /// The largest component-wise error that is accepted.
  [[nodiscard]] double componentwise_tolerance(const Goal& goal) const;

  [[nodiscard]] Block b() const { return b_; }
  [[nodiscard]] Block x() const { return later_block(b_, 1); }
  [[nodiscard]] Block residual() const { return later_block(b_, 2); }
  [[nodiscard]] const std::vector<ColumnNorms>& norms() const { return norms_; }

 private:
  [[nodiscard]] Block correction() const { return later_block(b_, 3); }
  /// The residual of the equations that are above the aim, and zeros.
  [[nodiscard]] Block unsettled_residual() const { return later_block(b_, 4); }
  [[nodiscard]] Block previous_x() const { return later_block(b_, 5); }

  /// Each starts from a residual that has been measured.
  void refine(Factors& factors, const Goal& goal, const std::function<void()>& after_step, Refinement& state);
  /// Refines only the columns that need it, unless that would save little. Returns whether it did.
  bool refine_apart(Factors& factors, const Goal& goal, const std::function<void()>& after_step,
                    Refinement& state);
  void refine_normwise(Factors& factors, const Goal& goal, const std::function<void()>& after_step,
                       Refinement& state);
  /// Only the columns whose `excess` is above 1 change.
  void take_classic_step(Factors& factors, Side side, View residual, std::span<const double> excess);
  [[nodiscard]] bool is_small_in_norm(Index column) const;

  // In refiner_componentwise.cpp.
  void refine_componentwise(Factors& factors, const Goal& goal, const std::function<void()>& after_step,
                            Refinement& state);
  void try_true_zeros(const Goal& goal);
  void shrink_noise(Factors& factors, const Goal& goal, const std::function<void()>& after_step,
                    Refinement& state);
  void undo_step(const Goal& goal, const std::vector<Index>& columns);
  void measure_componentwise(const Goal& goal, double* results);
  [[nodiscard]] double componentwise_aim(const Goal& goal) const;
  [[nodiscard]] double worst_componentwise_error(const Goal& goal) const;

  void read_norms(const Goal& goal, bool componentwise);
  [[nodiscard]] double excess_of(const ColumnNorms& norms, const Goal& goal);

  Kernels& kernels_;
  System& system_;
  Gmres gmres_;
  Array blocks_;
  Array per_column_;
  Block b_;
  std::vector<ColumnNorms> norms_;
  std::vector<double> excess_;
  std::vector<double> on_host_;
};

}  // namespace headroom::linear
