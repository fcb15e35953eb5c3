// What the public functions do, for types known only at run time. B and X share a type, which is complex if
// A's is, and sets the precision of the answer. A is read as it is stored.
#pragma once

#include <cmath>
#include <memory>

#include "base/any_view.hpp"
#include "headroom/error.hpp"
#include "headroom/solve.hpp"

namespace headroom::linear {

class Solver;

/// Throws InputError for a negative size, or entries without an address.
void require_memory_behind(const AnyView& view, const char* name);
/// Throws InputError if B or X is on a GPU other than the device.
void require_reachable(Device device, const AnyView& b, const AnyView& x);
/// These throw InputError unless A is square, and unless B and X suit a matrix of this order and type.
void require_square(const AnyView& a);
void require_matching(std::int64_t n, EntryType type, const AnyView& b, const AnyView& x);

/// A null solver stands for a system with no unknowns.
SolveInfo solve_with(Solver* solver, Device device, const AnyView& b, const AnyOutput& x,
                     const SolveCall& call, double setup_seconds);

SolveInfo solve_any(const AnyView& a, const AnyView& b, const AnyOutput& x, const SolveOptions& options);

LogDeterminant slogdet_any(const AnyView& a, SolveOptions options);

/// An empty row or column is found before anything is factored.
LogDeterminant zero_if_singular(const auto& find) {
  try {
    return find();
  } catch (const SingularError&) {
    return {0, -HUGE_VAL};
  }
}

class AnyFactorization {
 public:
  AnyFactorization(const AnyView& a, const SolveOptions& options);

  [[nodiscard]] SolveInfo solve_into(const AnyView& b, const AnyOutput& x, const SolveCall& call) const;
  [[nodiscard]] LogDeterminant slogdet(const SolveCall& call) const;
  /// Tries for the inverse in less time than a solve with the identity takes.
  [[nodiscard]] bool invert(const AnyOutput& x, const SolveCall& call) const;
  [[nodiscard]] const SolveInfo& info() const { return info_; }

 private:
  struct CpuFallback;

  AnyView a_;
  std::shared_ptr<Solver> solver_;         ///< Null for a system with no unknowns.
  std::shared_ptr<CpuFallback> fallback_;  ///< Only beside factors on a GPU that `auto` chose.
  SolveInfo info_;
};

}  // namespace headroom::linear
