#include "factors.hpp"

#include <utility>

#include "linear/dense/cpu/square.hpp"

namespace headroom::mpi {
namespace {

using linear::Block;
using linear::pick;
using linear::Side;
using linear::View;
using linear::blas::narrow;

// Distributes whole vectors like the matrix, has `solve` work on them in place, and gathers them again.
template <class T>
void solve_dealt(const DistributedMatrix& factors, View from, Block to, const auto& solve) {
  const auto b = linear::cpu::numbers_of<T>(from);
  const auto x = linear::cpu::numbers_of<T>(to);
  const Layout layout(factors.team(), b.rows, b.columns, factors.layout().block);
  const Index rows = layout.rows.size();
  std::vector<T> own(std::max<Index>(rows * layout.columns.size(), 1));
  const auto for_own = [&](const auto& work) {
    for (Index k = 0; k < layout.columns.size(); ++k) {
      for (Index i = 0; i < rows; ++i)
        work(own[i + k * rows], layout.rows.global(i), layout.columns.global(k));
    }
  };
  for_own([&](T& entry, Index i, Index k) { entry = static_cast<T>(b(i, k)); });
  solve(narrow(b.rows), narrow(b.columns), own.data(), layout.descriptor(rows));
  const std::span whole(to.data, to.rows * to.columns);
  std::ranges::fill(whole, 0);
  for_own([&](T entry, Index i, Index k) { x(i, k) = entry; });
  factors.team().sum(whole);
}

// ScaLAPACK's `info` reports a bad pivot. That decides a branch, so all ranks must agree on it.
bool any_rank_failed(const Team& team, int info) {
  double failed = info != 0 ? 1 : 0;
  team.maximum({&failed, 1});
  return failed != 0;
}

template <class T>
class Lu final : public linear::Factors {
 public:
  explicit Lu(DistributedMatrix a) : a_(std::move(a)), pivots_(a_.order() + a_.layout().block) {
    const int n = narrow(a_.order());
    int info = 0;
    a_.team().barrier("LU", sizeof(T));
    pick<T>(psgetrf_, pdgetrf_, pcgetrf_, pzgetrf_)(&n, &n, a_.piece().data, &kFirst, &kFirst,
                                                    a_.descriptor().data(), pivots_.data(), &info);
    zero_pivot_ = any_rank_failed(a_.team(), info);
  }

  void solve(Side side, View b, Block x) override {
    solve_dealt<T>(a_, b, x, [&](int n, int columns, T* own, const Descriptor& descriptor) {
      const char* transpose = side == Side::kPlain ? "N" : "C";
      int info = 0;
      a_.team().barrier(transpose, columns);
      pick<T>(psgetrs_, pdgetrs_, pcgetrs_, pzgetrs_)(transpose, &n, &columns, a_.piece().data, &kFirst,
                                                      &kFirst, a_.descriptor().data(), pivots_.data(), own,
                                                      &kFirst, &kFirst, descriptor.data(), &info, 1);
    });
  }

  [[nodiscard]] bool has_zero_pivot() const override { return zero_pivot_; }

 private:
  DistributedMatrix a_;
  std::vector<int> pivots_;
  bool zero_pivot_ = false;
};

template <class T>
class Cholesky final : public linear::Factors {
 public:
  explicit Cholesky(DistributedMatrix a) : a_(std::move(a)) {}

  bool factor() {
    const int n = narrow(a_.order());
    int info = 0;
    a_.team().barrier("Cholesky", sizeof(T));
    pick<T>(pspotrf_, pdpotrf_, pcpotrf_, pzpotrf_)("L", &n, a_.piece().data, &kFirst, &kFirst,
                                                    a_.descriptor().data(), &info, 1);
    return !any_rank_failed(a_.team(), info);
  }

  void solve(Side /*side*/, View b, Block x) override {
    solve_dealt<T>(a_, b, x, [&](int n, int columns, T* own, const Descriptor& descriptor) {
      int info = 0;
      a_.team().barrier("substitute", columns);
      pick<T>(pspotrs_, pdpotrs_, pcpotrs_, pzpotrs_)("L", &n, &columns, a_.piece().data, &kFirst, &kFirst,
                                                      a_.descriptor().data(), own, &kFirst, &kFirst,
                                                      descriptor.data(), &info, 1);
    });
  }

 private:
  DistributedMatrix a_;
};

}  // namespace

std::unique_ptr<linear::Factors> factor_lu(DistributedMatrix a) {
  return a.type().visit(
      [&]<class T>(T) -> std::unique_ptr<linear::Factors> { return std::make_unique<Lu<T>>(std::move(a)); });
}

std::unique_ptr<linear::Factors> factor_cholesky(DistributedMatrix a) {
  return a.type().visit([&]<class T>(T) -> std::unique_ptr<linear::Factors> {
    auto factors = std::make_unique<Cholesky<T>>(std::move(a));
    return factors->factor() ? std::move(factors) : nullptr;
  });
}

}  // namespace headroom::mpi
