// Small systems are solved together. Any other goes through the driver alone: in turn, or on a CPU thread.
#include "linear/stack/any_stack.hpp"

#include <algorithm>
#include <utility>

#include "linear/refine/ladder.hpp"
#include "linear/small/small.hpp"
#include "linear/stack/turns.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::linear {
namespace {

/// Returns the number of systems.
Index require_matching_stacks(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x) {
  if (!broadcasts_to(a.axes, x.axes) || !broadcasts_to(b.axes, x.axes))
    throw InputError("the stacks of matrices and right-hand sides must broadcast to that of the solutions");
  const Index count = count_matrices(x.axes);
  if (count == 0) return 0;
  require_square(a.first);
  require_matching(a.first.rows, a.first.type, b.first, x.first);
  const auto repeats = [](StackAxis axis) { return axis.length > 1 && axis.stride == 0; };
  if (x.first.rows > 0 && x.first.columns > 0 && std::ranges::any_of(x.axes, repeats))
    throw InputError("the solutions share their memory: their stack has a stride of zero");
  return count;
}

/// Small systems on the CPU are quicker with a thread each than with all threads in turn.
bool suits_one_thread_each(const AnyView& a, const AnyView& b, const AnyView& x,
                           const SolveOptions& options) {
  constexpr double kMostMultiplications = 2e8;
  const bool needs_gpu = options.device.is_gpu() || options.lane || needs_tensor_cores(options.factor) ||
                         a.device.is_gpu() || b.device.is_gpu() || x.device.is_gpu();
  const auto n = static_cast<double>(x.rows);
  return !needs_gpu && n * n * (n + static_cast<double>(x.columns)) <= kMostMultiplications;
}

/// Returns the systems that are left to the driver.
std::vector<Index> solve_together(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x,
                                  const SolveOptions& options, std::vector<SolveInfo>* infos) {
  const Device data = a.first.device.is_gpu()   ? a.first.device
                      : b.first.device.is_gpu() ? b.first.device
                                                : x.first.device;
  const Execution execution = plan_execution(options, {.data = data});
  auto left = small::solve(a, b, x, options, execution, infos == nullptr ? std::span<SolveInfo>() : *infos);
  return left ? std::move(*left) : every_system(x.axes);
}

}  // namespace

void solve_any_stack(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x, SolveOptions options,
                     std::vector<SolveInfo>* infos) {
  const Index count = require_matching_stacks(a, b, x);
  if (infos != nullptr) infos->assign(count, {});
  const auto solve_one = [&](Index i, const SolveOptions& own) {
    SolveInfo info =
        solve_any(matrix_at(a, x.axes, i), matrix_at(b, x.axes, i), matrix_at(x, x.axes, i), own);
    if (infos != nullptr) (*infos)[i] = std::move(info);
  };
  if (count < 2) return run_in_turn(x.axes, every_system(x.axes), std::move(options), solve_one);
  const bool by_threads = suits_one_thread_each(a.first, b.first, x.first, options);
  if (by_threads) options.device = Device::cpu();
  // The driver's progress starts again from 0, and the caller's never falls.
  double reached = 0;
  if (options.progress) {
    options.progress = [&, whole = options.progress](double share) {
      return whole(reached = std::max(reached, share));
    };
  }
  const std::vector<Index> left = solve_together(a, b, x, options, infos);
  const Execution host = plan_execution(
      Request{.device = Device::cpu(), .threads = options.threads, .progress = options.progress}, {});
  if (!by_threads) {
    run_in_turn(x.axes, left, options, solve_one);
  } else if (!left.empty()) {
    options.threads = 1;
    options.progress = {};
    share_tasks(left.size(), host.threads, host,
                [&](std::size_t i, int, const auto&) { run_system(x.axes, left[i], options, solve_one); });
  }
  if (reached < 1) host.report(1);
}

std::vector<LogDeterminant> slogdet_any_stack(const AnyStack& a, SolveOptions options) {
  std::vector<LogDeterminant> all(count_matrices(a.axes));
  if (all.size() > 1 && suits_one_thread_each(a.first, a.first, a.first, options))
    options.device = Device::cpu();
  run_in_turn(a.axes, every_system(a.axes), std::move(options),
              [&](Index i, const SolveOptions& own) { all[i] = slogdet_any(matrix_at(a, a.axes, i), own); });
  return all;
}

AnyStackFactorization::AnyStackFactorization(AnyStack a, const SolveOptions& options) : a_(std::move(a)) {
  run_in_turn(a_.axes, every_system(a_.axes), options, [&](Index i, const SolveOptions& own) {
    factors_.emplace_back(matrix_at(a_, a_.axes, i), own);
  });
}

void AnyStackFactorization::solve_into(const AnyStack& b, const AnyOutputStack& x, const SolveCall& call,
                                       std::vector<SolveInfo>* infos) const {
  const Index count = require_matching_stacks(a_, b, x);
  if (infos != nullptr) infos->assign(count, {});
  run_in_turn(x.axes, every_system(x.axes), call, [&](Index i, const SolveCall& own) {
    const AnyFactorization& factors = factors_[broadcast_index(a_.axes, x.axes, i)];
    SolveInfo info = factors.solve_into(matrix_at(b, x.axes, i), matrix_at(x, x.axes, i), own);
    if (infos != nullptr) (*infos)[i] = std::move(info);
  });
}

std::vector<LogDeterminant> AnyStackFactorization::slogdets(const SolveCall& call) const {
  std::vector<LogDeterminant> all(factors_.size());
  run_in_turn(a_.axes, every_system(a_.axes), call,
              [&](Index i, const SolveCall& own) { all[i] = factors_[i].slogdet(own); });
  return all;
}

bool AnyStackFactorization::invert(const AnyOutputStack& x, const SolveCall& call) const {
  bool has_all = count_matrices(x.axes) == std::ssize(factors_);
  run_in_turn(x.axes, every_system(x.axes), call, [&](Index i, const SolveCall& own) {
    has_all = has_all && factors_[i].invert(matrix_at(x, x.axes, i), own);
  });
  return has_all;
}

std::vector<SolveInfo> AnyStackFactorization::infos() const {
  std::vector<SolveInfo> all(factors_.size());
  std::ranges::transform(factors_, all.begin(), &AnyFactorization::info);
  return all;
}

}  // namespace headroom::linear
