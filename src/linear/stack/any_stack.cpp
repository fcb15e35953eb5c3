// Each system of a stack goes through the driver alone: one after another, or on a CPU thread each.
#include "linear/stack/any_stack.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <utility>

#include "linear/refine/ladder.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::linear {
namespace {

using Axes = std::span<const StackAxis>;

/// Throws InputError for lengths that no array can have.
Index count_matrices(Axes axes) {
  Index count = 1;
  for (const StackAxis& axis : axes) {
    if (axis.length < 0 || __builtin_mul_overflow(count, axis.length, &count))
      throw InputError(fmt::format("a stack cannot have an axis of length {}", axis.length));
  }
  return count;
}

bool broadcasts_to(Axes axes, Axes whole) {
  const auto fits = [](StackAxis own, StackAxis other) {
    return own.length == 1 || own.length == other.length;
  };
  return axes.size() <= whole.size() && std::ranges::equal(axes, whole.last(axes.size()), fits);
}

/// Which matrix of a stack serves matrix `index` of the `whole` stack to which it broadcasts.
Index broadcast_index(Axes axes, Axes whole, Index index) {
  Index own = 0;
  Index step = 1;
  for (std::size_t back = 1; back <= axes.size(); ++back) {
    const Index length = axes[axes.size() - back].length;
    own += step * (index % length);
    step *= length;
    index /= whole[whole.size() - back].length;
  }
  return own;
}

/// The matrix that serves matrix `index` of the `whole` stack, which may be this one.
template <class AnyMatrixView>
AnyMatrixView matrix_at(const BasicStack<AnyMatrixView>& stack, Axes whole, Index index) {
  AnyMatrixView view = stack.first;
  index = broadcast_index(stack.axes, whole, index);
  for (auto axis = stack.axes.rbegin(); axis != stack.axes.rend(); index /= axis++->length)
    view.data += view.type.bytes() * axis->stride * (index % axis->length);
  return view;
}

/// Such as "[2, 0]".
std::string index_name(Axes axes, Index index) {
  std::vector<Index> indices(axes.size());
  for (std::size_t i = axes.size(); i-- > 0; index /= axes[i].length) indices[i] = index % axes[i].length;
  return fmt::format("[{}]", fmt::join(indices, ", "));
}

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

/// Calls job(index, options), and adds the system's name to an error that it throws.
void run_system(Axes axes, Index index, const auto& options, const auto& job) {
  if (axes.empty()) return job(index, options);
  const auto named = [&](const Error& error) {
    return fmt::format("system {}: {}", index_name(axes, index), error.what());
  };
  try {
    job(index, options);
  } catch (const SingularError& error) {
    throw SingularError(named(error));
  } catch (const NoAnswerError& error) {
    throw NoAnswerError(named(error));
  } catch (const InputError& error) {
    throw InputError(named(error));
  }
}

/// Calls job(index, options) for each system, with a progress callback that counts it as its share of all.
void run_in_turn(Axes axes, auto options, const auto& job) {
  const Index count = count_matrices(axes);
  Index index = 0;
  if (options.progress && count > 1) {
    options.progress = [&, whole = options.progress](double share) {
      return whole((static_cast<double>(index) + share) / static_cast<double>(count));
    };
  }
  for (; index < count; ++index) run_system(axes, index, options, job);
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
  if (count < 2 || !suits_one_thread_each(a.first, b.first, x.first, options))
    return run_in_turn(x.axes, std::move(options), solve_one);
  options.device = Device::cpu();
  const Execution execution = plan_execution(options, {});
  options.threads = 1;
  options.progress = {};
  share_tasks(count, execution.threads, execution, [&](std::size_t i, int, const auto&) {
    run_system(x.axes, static_cast<Index>(i), options, solve_one);
  });
  execution.report(1);
}

AnyStackFactorization::AnyStackFactorization(AnyStack a, const SolveOptions& options) : a_(std::move(a)) {
  run_in_turn(a_.axes, options, [&](Index i, const SolveOptions& own) {
    factors_.emplace_back(matrix_at(a_, a_.axes, i), own);
  });
}

void AnyStackFactorization::solve_into(const AnyStack& b, const AnyOutputStack& x, const SolveCall& call,
                                       std::vector<SolveInfo>* infos) const {
  const Index count = require_matching_stacks(a_, b, x);
  if (infos != nullptr) infos->assign(count, {});
  run_in_turn(x.axes, call, [&](Index i, const SolveCall& own) {
    const AnyFactorization& factors = factors_[broadcast_index(a_.axes, x.axes, i)];
    SolveInfo info = factors.solve_into(matrix_at(b, x.axes, i), matrix_at(x, x.axes, i), own);
    if (infos != nullptr) (*infos)[i] = std::move(info);
  });
}

std::vector<SolveInfo> AnyStackFactorization::infos() const {
  std::vector<SolveInfo> all(factors_.size());
  std::ranges::transform(factors_, all.begin(), &AnyFactorization::info);
  return all;
}

}  // namespace headroom::linear
