// What the public functions for stacks do, for types known only at run time, under the rules of
// any_solve.hpp.
#pragma once

#include <vector>

#include "linear/any_solve.hpp"
#include "linear/stack/axes.hpp"

namespace headroom::linear {

void solve_any_stack(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x, SolveOptions options,
                     std::vector<SolveInfo>* infos);

std::vector<LogDeterminant> slogdet_any_stack(const AnyStack& a, SolveOptions options);

class AnyStackFactorization {
 public:
  AnyStackFactorization(AnyStack a, const SolveOptions& options);

  void solve_into(const AnyStack& b, const AnyOutputStack& x, const SolveCall& call,
                  std::vector<SolveInfo>* infos) const;
  [[nodiscard]] std::vector<LogDeterminant> slogdets(const SolveCall& call) const;
  /// As AnyFactorization::invert, for a stack of A's shape.
  [[nodiscard]] bool invert(const AnyOutputStack& x, const SolveCall& call) const;
  [[nodiscard]] std::vector<SolveInfo> infos() const;
  /// That of the first factors, or automatic for an empty stack.
  [[nodiscard]] Device device() const { return factors_.empty() ? Device() : factors_.front().info().device; }

 private:
  AnyStack a_;
  std::vector<AnyFactorization> factors_;
};

}  // namespace headroom::linear
