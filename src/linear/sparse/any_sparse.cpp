// Chooses the storage, and hands over to a Solver or to the dense functions.
#include "linear/sparse/any_sparse.hpp"

#include <fmt/format.h>

#include "base/stopwatch.hpp"
#include "base/units.hpp"
#include "headroom/error.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "linear/refine/solver.hpp"
#include "linear/sparse/coefficients.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::linear {
namespace {

constexpr Index kMostAlwaysDense = 500;
constexpr double kDenseShareOfEntries = 0.1;
// Past this, ordering and assembly cost what the zeros save, and a GPU could help.
constexpr double kDenseShareOfWork = 1.0 / 3;

struct Choice {
  Storage storage;
  std::string reason;
};

Choice choose(const Compressed& a, SparseCoefficients& sparse) {
  if (a.rows <= kMostAlwaysDense)
    return {Storage::kDense, fmt::format("it has at most {} rows", kMostAlwaysDense)};
  if (const auto& band = sparse.band())
    return {Storage::kSparse, fmt::format("its entries lie within {} diagonals", band->diagonals())};
  const double places = static_cast<double>(a.rows) * static_cast<double>(a.rows);
  const double dense_bytes = places * static_cast<double>(a.type.bytes() + 8 * a.type.parts());
  if (dense_bytes > available_host_bytes())
    return {Storage::kSparse, fmt::format("a dense solve could take {}", format_bytes(dense_bytes))};
  if (const double filled = static_cast<double>(a.entries()) / places; filled >= kDenseShareOfEntries)
    return {Storage::kDense, fmt::format("{:.0f}% of its entries are not zero", 100 * filled)};
  const double work = sparse.share_of_dense_work();
  if (work >= kDenseShareOfWork)
    return {Storage::kDense,
            fmt::format("sparse factors would fill in, to {:.0f}% of the dense arithmetic", 100 * work)};
  return {Storage::kSparse,
          work < 0.001 ? "its factors take under 0.1% of the dense arithmetic"
                       : fmt::format("its factors take {:.1f}% of the dense arithmetic", 100 * work)};
}

Prepared prepare(const SharedCompressed& a, SolveOptions options, Storage storage, Index right_hand_sides,
                 bool data_on_gpu, const Prepared* earlier = nullptr) {
  const NvtxRange nvtx("solve.prepare_sparse");
  const Stopwatch stopwatch;
  Choice choice{a->rows == 0 ? Storage::kDense : storage, ""};
  if (data_on_gpu || options.device.is_gpu() || options.lane || needs_tensor_cores(options.factor)) {
    if (storage == Storage::kSparse)
      throw InputError("sparse factors are made on the CPU, in fp32 or fp64: a GPU needs dense storage");
    if (storage == Storage::kAuto) choice = {Storage::kDense, "only dense factors are made on a GPU"};
  }
  std::unique_ptr<SparseCoefficients> sparse;
  const int threads =
      plan_execution(Request{.device = Device::cpu(), .threads = options.threads}, {}).threads;
  if (choice.storage != Storage::kDense) sparse = std::make_unique<SparseCoefficients>(a, threads);
  if (sparse && earlier != nullptr && earlier->sparse != nullptr &&
      sparse->reuse_analysis_of(*earlier->sparse))
    choice = {Storage::kSparse, "it reuses the analysis of the last factors"};
  if (choice.storage == Storage::kAuto) choice = choose(*a, *sparse);

  Prepared prepared;
  prepared.choice.storage = choice.storage;
  prepared.choice.storage_reason = std::move(choice.reason);
  if (choice.storage == Storage::kDense) {
    prepared.dense = a->dense();
  } else {
    prepared.sparse = sparse.get();
    prepared.solver = std::make_shared<Solver>(open_cpu_kernels(threads), std::move(sparse),
                                               std::move(options), right_hand_sides);
  }
  prepared.choice.seconds = stopwatch.seconds();
  return prepared;
}

}  // namespace

SparseSolveInfo Prepared::describe(SolveInfo info) const {
  return {std::move(info), choice.storage, choice.storage_reason,
          sparse == nullptr ? 0 : sparse->factor_bytes()};
}

SparseSolveInfo solve_sparse(const SharedCompressed& a, const AnyView& b, const AnyOutput& x,
                             const SolveOptions& options, Storage storage) {
  require_matching(a->rows, a->type, b, x);
  const Prepared matrix = prepare(a, options, storage, b.columns, b.device.is_gpu() || x.device.is_gpu());
  SolveInfo info =
      matrix.solver ? solve_with(matrix.solver.get(), Device::cpu(), b, x, {.progress = options.progress}, 0)
                    : solve_any(view_of(matrix.dense), b, x, options);
  info.seconds += matrix.choice.seconds;
  return matrix.describe(std::move(info));
}

LogDeterminant slogdet_sparse(const SharedCompressed& a, SolveOptions options, Storage storage) {
  options.factor = Factor::kFp64;
  return zero_if_singular([&] {
    const Prepared matrix = prepare(a, options, storage, 1, false);
    return matrix.solver ? matrix.solver->slogdet({.progress = options.progress})
                         : slogdet_any(view_of(matrix.dense), options);
  });
}

AnySparseFactorization::AnySparseFactorization(const SharedCompressed& a, const SolveOptions& options,
                                               Storage storage, const Prepared* earlier)
    : options_(options), storage_(storage), matrix_(prepare(a, options, storage, 1, false, earlier)) {
  options_.progress = {};  // The callback need not outlive this call.
  double unused = 0;
  const auto none = column_major(&unused, a->rows, 0);
  info_ = matrix_.describe(matrix_.solver ? matrix_.solver->solve(none, none, {.progress = options.progress})
                                          : dense_factors_.emplace(view_of(matrix_.dense), options).info());
  info_.seconds += matrix_.choice.seconds;
}

std::shared_ptr<const AnySparseFactorization> AnySparseFactorization::refactorized(const SharedCompressed& a,
                                                                                   Progress progress) const {
  const Index rows = matrix_.sparse == nullptr ? view_of(matrix_.dense).rows : matrix_.sparse->rows();
  if (a->rows != rows)
    throw InputError(fmt::format("the new matrix has {} rows, but the factors have {}", a->rows, rows));
  SolveOptions options = options_;
  options.progress = std::move(progress);
  return std::make_shared<const AnySparseFactorization>(a, options, storage_, &matrix_);
}

LogDeterminant AnySparseFactorization::slogdet(const SolveCall& call) const {
  return dense_factors_ ? dense_factors_->slogdet(call) : matrix_.solver->slogdet(call);
}

SparseSolveInfo AnySparseFactorization::solve_into(const AnyView& b, const AnyOutput& x,
                                                   const SolveCall& call) const {
  if (dense_factors_) return matrix_.describe(dense_factors_->solve_into(b, x, call));
  require_matching(matrix_.sparse->rows(), matrix_.sparse->type(), b, x);
  return matrix_.describe(solve_with(matrix_.solver.get(), Device::cpu(), b, x, call, 0));
}

}  // namespace headroom::linear
