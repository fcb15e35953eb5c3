#pragma once

#include <span>
#include <vector>

#include "linear/refine/forecast.hpp"
#include "linear/refine/hessenberg.hpp"
#include "linear/refine/system.hpp"

namespace headroom::linear {

/// Flexible GMRES on every column at once: each has its own basis, and all share the passes over A and the
/// factors. The basis and its coefficients stay on the device, and the host looks only between runs of steps.
class Gmres {
 public:
  struct Job {
    Factors& factors;
    Side side;
    View residual;
    std::span<const double> excess;  ///< The factor by which each residual must fall. 1 or less is done.
    Patience patience;
    int steps_so_far;
    const std::function<void()>& after_step;
  };

  struct Cycle {
    int steps = 0;
    int first_forecast = 0;  ///< The first forecast of the cycle's length.
    bool hopeless = false;
  };

  Gmres(Kernels& kernels, System& system);

  /// Adds a correction to x.
  Cycle run(const Job& job, Block x);
  /// The worst column's excess after each step of the last cycle, estimated from the 2-norm.
  [[nodiscard]] std::span<const double> estimates() const { return estimates_; }

 private:
  void start(const Job& job);
  void extend(const Job& job, int step);
  [[nodiscard]] double read_excess(const Job& job, int first_step, int end_step);
  void correct(const Job& job, int steps, Block x);
  [[nodiscard]] Index coefficients_offset(int index) const { return index * basis_.columns * (longest_ + 1); }

  Kernels& kernels_;
  System& system_;
  Array vectors_;
  Array coefficients_;
  int longest_ = 0;
  Block basis_;
  Block directions_;
  std::vector<HessenbergProblem> problems_;
  std::vector<double> on_host_;
  std::vector<double> estimates_;
};

}  // namespace headroom::linear
