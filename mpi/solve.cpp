// Each pass runs the CPU's kernels on a rank's piece, and the ranks then add up their parts of the result.
#include "solve.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/stopwatch.hpp"
#include "factors.hpp"
#include "linear/any_solve.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "linear/dense/cpu/openblas.hpp"
#include "linear/dense/cpu/threads.hpp"
#include "linear/dense/dense_products.hpp"
#include "linear/refine/solver.hpp"
#include "runtime/memory/memory_limit.hpp"

namespace headroom::mpi {
namespace {

using linear::Block;
using linear::Side;
using linear::View;

class DistributedCoefficients final : public linear::Coefficients {
 public:
  /// The matrix's entries are shared, not copied.
  DistributedCoefficients(linear::Kernels& kernels, DistributedMatrix a)
      : kernels_(kernels), products_(kernels), a_(std::move(a)) {}

  [[nodiscard]] Index rows() const override { return a_.order(); }
  [[nodiscard]] EntryType type() const override { return a_.type(); }

  linear::Magnitudes magnitudes(Side side, const double* weights) override {
    const Oriented a = real_form(side);
    std::vector<double> maxima(a.rows.size());
    std::vector<double> sums(a.rows.size());
    const auto own_weights = a.columns.take(weights);
    if (has_entries()) {
      kernels_.row_magnitudes(a.piece, weights == nullptr ? nullptr : own_weights.data(), maxima.data(),
                              sums.data());
    }
    linear::Magnitudes whole{.maxima = a.rows.spread(maxima), .sums = a.rows.spread(sums)};
    a_.team().maximum(whole.maxima);
    a_.team().sum(whole.sums);
    return whole;
  }

  std::vector<double> diagonal() override {
    return one_of_each_row(plain(a_), [](Index row) { return row; });
  }

  std::vector<double> column(Side side, Index index) override {
    return one_of_each_row(oriented(side), [index](Index /*row*/) { return index; });
  }

  void multiply(Side side, View x, Block y) override {
    const Oriented a = real_form(side);
    add_up(a,
           own_product(a, x, x.columns,
                       [&](View own_x, Block own_y) { products_.multiply(a.piece, own_x, own_y); }),
           {y});
  }

  void multiply_with_sizes(Side side, View x, Block y, Block sizes) override {
    const Oriented a = real_form(side);
    const auto both = own_product(a, x, 2 * x.columns, [&](View own_x, Block own) {
      products_.multiply_with_sizes(a.piece, own_x, linear::columns_of(own, 0, x.columns),
                                    linear::columns_of(own, x.columns, x.columns));
    });
    add_up(a, both, {y, sizes});
  }

  void multiply_doubled(Side side, View x, Block y) override {
    const Oriented a = real_form(side);
    const auto parts = own_product(
        a, x, 2, [&](View own_x, Block own_y) { kernels_.multiply_doubled(a.piece, own_x, own_y); });
    std::vector<linear::DoubleDouble> own(a.rows.size());
    for (std::size_t i = 0; i < own.size(); ++i) own[i] = {parts[i], parts[i + own.size()]};
    auto whole = a.rows.spread(own);
    a_.team().sum(whole);
    for (Index i = 0; i < y.rows; ++i) {
      y(i, 0) = whole[i].high;
      y(i, 1) = whole[i].low;
    }
  }

  std::unique_ptr<Coefficients> scaled_copy(const std::vector<double>& rows,
                                            const std::vector<double>& columns) override {
    return std::make_unique<DistributedCoefficients>(
        kernels_, scaled_matrix(a_, for_each_part(rows).data(), for_each_part(columns).data(), false,
                                "a scaled copy of the matrix"));
  }

  [[nodiscard]] linear::Offers offers() const override { return {.cholesky = true}; }
  // The ranks of a machine count their memory together, as they make room for the factors.
  void require_memory(Factor /*factor*/) override {}

  std::unique_ptr<linear::Factors> factor(const linear::Rung& rung, linear::Scaling scaling,
                                          const linear::Report& /*report*/) override {
    const bool single = rung.factor != Factor::kFp64;
    auto copy = scaled_matrix(a_, scaling.rows, scaling.columns, single,
                              single ? "a solve with fp32 factors" : "a solve with fp64 factors");
    return rung.decomposition == Decomposition::kCholesky ? factor_cholesky(std::move(copy))
                                                          : factor_lu(std::move(copy));
  }

 private:
  [[nodiscard]] bool has_entries() const { return a_.piece().rows > 0 && a_.piece().columns > 0; }
  [[nodiscard]] Oriented oriented(Side side) const { return side == Side::kPlain ? plain(a_) : adjoint(a_); }

  /// Its shares count real numbers, so a complex entry counts twice.
  [[nodiscard]] Oriented real_form(Side side) const {
    const Oriented a = oriented(side);
    return {a.piece, a.rows.in_parts(type().parts()), a.columns.in_parts(type().parts())};
  }

  [[nodiscard]] std::vector<double> for_each_part(const std::vector<double>& scales) const {
    std::vector<double> repeated;
    for (const double scale : scales) repeated.insert(repeated.end(), type().parts(), scale);
    return repeated;
  }

  std::vector<double> own_product(const Oriented& a, View x, Index columns,
                                  const std::function<void(View, Block)>& product) {
    const auto own_x = a.columns.take(x);
    std::vector<double> own_y(a.rows.size() * columns);
    if (has_entries()) {
      product(column_major(own_x.data(), a.columns.size(), x.columns),
              column_major(own_y.data(), a.rows.size(), columns));
    }
    return own_y;
  }

  /// Sums the ranks' products, whose columns fill these blocks of one shape in turn.
  void add_up(const Oriented& a, const std::vector<double>& own, std::initializer_list<Block> results) {
    auto whole = a.rows.spread(own, std::ssize(results) * results.begin()->columns);
    a_.team().sum(whole);
    const double* next = whole.data();
    for (const Block y : results) {
      kernels_.scale({.matrix = column_major(next, y.rows, y.columns)}, y);
      next += y.rows * y.columns;
    }
  }

  [[nodiscard]] std::vector<double> one_of_each_row(const Oriented& a, const auto& column_of) const {
    const Index parts = type().parts();
    std::vector<double> whole(rows() * parts);
    for (Index i = 0; i < a.rows.size(); ++i) {
      const Index row = a.rows.global(i);
      if (!a.columns.holds(column_of(row))) continue;
      const auto entry = a.piece.at(i, a.columns.local(column_of(row)));
      whole[row * parts] = entry.real();
      if (type().is_complex) whole[row * parts + 1] = entry.imag();
    }
    a_.team().sum(whole);
    return whole;
  }

  linear::Kernels& kernels_;
  linear::DenseProducts products_;
  DistributedMatrix a_;
};

}  // namespace

int use_threads(int threads) {
  // The pthreads build of OpenBLAS has a count of its own, and its threads need buffers beside those of ours.
  const int teams = linear::blas::has_own_pool() ? 2 : 1;
  if (std::isfinite(memory_limit())) {
    static const linear::blas::Workspace workspace(teams * threads);
    threads = std::max(1, workspace.threads() / teams);
  }
  omp_set_num_threads(threads);
  if (linear::blas::has_own_pool()) openblas_set_num_threads(threads);
  return threads;
}

SolveInfo solve(const DistributedMatrix& a, const AnyView& b, const AnyOutput& x,
                const SolveOptions& options) {
  a.team().barrier("solve");
  const Stopwatch setup;
  auto kernels = linear::open_cpu_kernels(options.threads);
  auto coefficients = std::make_unique<DistributedCoefficients>(*kernels, a);
  linear::Solver solver(std::move(kernels), std::move(coefficients), options, b.columns);
  return linear::solve_with(&solver, Device::cpu(), b, x, {}, setup.seconds());
}

}  // namespace headroom::mpi
