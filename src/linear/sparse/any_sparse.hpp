// What the public sparse functions do, for types known only at run time, under the rules of any_solve.hpp.
#pragma once

#include <memory>
#include <optional>

#include "linear/any_solve.hpp"
#include "linear/sparse/compressed.hpp"

namespace headroom::linear {

class SparseCoefficients;
using SharedCompressed = std::shared_ptr<const Compressed>;

inline SharedCompressed share(const Coordinates& a) {
  return std::make_shared<const Compressed>(compress(a));
}

SparseSolveInfo solve_sparse(const SharedCompressed& a, const AnyView& b, const AnyOutput& x,
                             const SolveOptions& options, Storage storage);

LogDeterminant slogdet_sparse(const SharedCompressed& a, SolveOptions options, Storage storage);

/// The choice of storage, and a matrix made ready in it.
struct Prepared {
  SparseSolveInfo choice;
  AnyMatrix dense;
  std::shared_ptr<Solver> solver;              ///< Null for dense storage.
  const SparseCoefficients* sparse = nullptr;  ///< The solver owns it.

  [[nodiscard]] SparseSolveInfo describe(SolveInfo info) const;
};

class AnySparseFactorization {
 public:
  AnySparseFactorization(const SharedCompressed& a, const SolveOptions& options, Storage storage,
                         const Prepared* earlier = nullptr);

  /// Factors of another matrix of this order, under the same options.
  [[nodiscard]] std::shared_ptr<const AnySparseFactorization> refactorized(const SharedCompressed& a,
                                                                           Progress progress) const;

  [[nodiscard]] SparseSolveInfo solve_into(const AnyView& b, const AnyOutput& x, const SolveCall& call) const;
  [[nodiscard]] LogDeterminant slogdet(const SolveCall& call) const;
  [[nodiscard]] const SparseSolveInfo& info() const { return info_; }

 private:
  SolveOptions options_;
  Storage storage_;
  Prepared matrix_;
  std::optional<AnyFactorization> dense_factors_;
  SparseSolveInfo info_;
};

}  // namespace headroom::linear
