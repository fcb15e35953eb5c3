// Checks the arguments, chooses the device and hands over to a Solver.
#include "linear/any_solve.hpp"

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <mutex>

#include "base/forks.hpp"
#include "base/stopwatch.hpp"
#include "headroom/error.hpp"
#include "linear/cost.hpp"
#include "linear/dense/cpu/kernels.hpp"
#include "linear/dense/dense.hpp"
#include "linear/refine/solver.hpp"
#include "linear/small/small.hpp"
#include "linear/transfer.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::linear {
namespace {

Execution plan(const AnyView& a, Device other_data, SolveOptions options, Index right_hand_sides) {
  const Device data = a.device.is_gpu() ? a.device : other_data;
  if (needs_tensor_cores(options.factor)) {
    if (options.device == Device::cpu()) {
      throw InputError(fmt::format("{} factors need a GPU's tensor cores: the CPU has fp32 and fp64",
                                   to_string(options.factor)));
    }
    if (!options.device.is_gpu() && !data.is_gpu() && !options.lane) options.device = Device::gpu();
  }
  const Work work = work_of(a.rows, a.type, right_hand_sides, options.factor);
  return plan_execution(options, {.data = data, .work = work, .module = Module::kCublas});
}

// Null for a system with no unknowns.
std::unique_ptr<Solver> make_solver(const AnyView& a, const Execution& execution, SolveOptions options,
                                    Index right_hand_sides) {
  const NvtxRange nvtx("solve.prepare");
  if (a.rows == 0) return nullptr;
  options.stream = execution.queue.stream;
  auto kernels = open_kernels(execution);
  const Evidence evidence{execution.device.is_gpu(), real_rows(a), right_hand_sides};
  const double copy_bytes = is_readable_in_place(execution.device, a)
                                ? 0
                                : static_cast<double>(a.rows * a.type.bytes()) * static_cast<double>(a.rows);
  kernels->require_memory(a, first_rung(options.factor, evidence).factor, copy_bytes);
  auto matrix = std::make_unique<DenseCoefficients>(*kernels, a);
  return std::make_unique<Solver>(std::move(kernels), std::move(matrix), std::move(options),
                                  right_hand_sides);
}

// A real matrix takes the two parts of a complex right-hand side in turn.
SolveInfo solve_by_parts(Solver& solver, const AnyView& b, const AnyOutput& x, const SolveCall& call) {
  const auto solve_part = [&](int part) {
    SolveCall half = call;
    if (call.progress) half.progress = [&](double share) { return call.progress((part + share) / 2); };
    return solver.solve(b.part(part), x.part(part), half);
  };
  const SolveInfo real = solve_part(0);
  SolveInfo info = solve_part(1);
  info.attempts.insert(info.attempts.begin(), real.attempts.begin(), real.attempts.end());
  info.seconds += real.seconds;
  info.iterations = std::max(info.iterations, real.iterations);
  info.backward_error = std::hypot(info.backward_error, real.backward_error);
  info.componentwise_error = std::max(info.componentwise_error, real.componentwise_error);
  if (info.forward_error_bound && real.forward_error_bound)
    info.forward_error_bound = std::hypot(*info.forward_error_bound, *real.forward_error_bound);
  return info;
}

/// The lowest address of a view with entries, and the first one past its highest.
std::pair<std::intptr_t, std::intptr_t> extent_of(const AnyView& view) {
  const auto start = reinterpret_cast<std::intptr_t>(view.data);
  const Index down = (view.rows - 1) * view.row_stride * view.type.bytes();
  const Index across = (view.columns - 1) * view.column_stride * view.type.bytes();
  return {start + std::min<Index>(down, 0) + std::min<Index>(across, 0),
          start + std::max<Index>(down, 0) + std::max<Index>(across, 0) + view.type.bytes()};
}

bool may_overlap(const AnyView& b, const AnyView& x) {
  if (b.rows == 0 || b.columns == 0) return false;
  return extent_of(b).first < extent_of(x).second && extent_of(x).first < extent_of(b).second;
}

/// A GPU may fail after it has stored some columns. Where those overwrite b, the solves read a copy.
SolveInfo solve_or_fall_back(Execution& execution, const AnyView& b, const AnyView& x,
                             const std::function<SolveInfo(const AnyView&)>& solve) {
  const auto run = [&](const AnyView& sides) {
    return run_or_fall_back(execution, [&] { return solve(sides); });
  };
  if (!execution.may_fall_back || !may_overlap(b, x)) return run(b);
  return b.type.visit([&]<class T>(T) { return run(converted<T>(b)); });
}

}  // namespace

std::unique_ptr<Kernels> open_kernels(const Execution& execution) {
  return execution.device.is_gpu() ? from_module<GpuKernelSource>().open(execution)
                                   : open_cpu_kernels(execution.threads);
}

void require_memory_behind(const AnyView& view, const char* name) {
  if (view.rows < 0 || view.columns < 0 || (view.data == nullptr && view.rows > 0 && view.columns > 0)) {
    throw InputError(
        fmt::format("{} is {} x {}, at address {}", name, view.rows, view.columns, fmt::ptr(view.data)));
  }
}

void require_reachable(Device device, const AnyView& b, const AnyView& x) {
  for (const Device place : {b.device, x.device}) {
    if (place.is_gpu() && place != device) {
      throw InputError(fmt::format("the factors are on {}, and cannot reach memory on {}", to_string(device),
                                   to_string(place)));
    }
  }
}

void require_square(const AnyView& a) {
  require_memory_behind(a, "the matrix");
  if (a.rows != a.columns)
    throw InputError(
        fmt::format("the matrix must be square, not {} x {}: lstsq takes any shape", a.rows, a.columns));
}

void require_matching(Index n, EntryType type, const AnyView& b, const AnyView& x) {
  if (b.type != x.type || (type.is_complex && !b.type.is_complex)) {
    throw InputError(fmt::format("a {} matrix and a {} right-hand side have no {} solution", type.name(),
                                 b.type.name(), x.type.name()));
  }
  require_memory_behind(b, "the right-hand side");
  require_memory_behind(x, "the solution");
  if (b.rows != n) {
    throw InputError(fmt::format("the right-hand side has {} rows, but the matrix is {} x {}", b.rows, n, n));
  }
  if (x.rows != b.rows || x.columns != b.columns) {
    throw InputError(
        fmt::format("the solution must be {} x {}, not {} x {}", b.rows, b.columns, x.rows, x.columns));
  }
}

SolveInfo solve_with(Solver* solver, Device device, const AnyView& b, const AnyOutput& x,
                     const SolveCall& call, double setup_seconds) {
  require_reachable(device, b, x);
  if (solver == nullptr) return {.device = device, .factor = Factor::kFp64, .refine = Refine::kClassic};
  const bool by_parts = b.type.is_complex && !solver->is_complex() && b.columns > 0;
  SolveInfo info = by_parts ? solve_by_parts(*solver, b, x, call) : solver->solve(b, x, call);
  info.seconds += setup_seconds;
  return info;
}

SolveInfo solve_any(const AnyView& a, const AnyView& b, const AnyOutput& x, const SolveOptions& options) {
  require_square(a);
  require_matching(a.rows, a.type, b, x);
  Execution execution = plan(a, b.device.is_gpu() ? b.device : x.device, options, b.columns);
  const Stopwatch setup;
  SolveInfo info = solve_or_fall_back(execution, b, x, [&](const AnyView& sides) {
    SolveInfo quick;
    if (const auto left = small::solve({a}, {sides}, {x}, options, execution, {&quick, 1});
        left && left->empty()) {
      execution.report(1);
      return quick;
    }
    const auto solver = make_solver(a, execution, options, b.columns);
    return solve_with(solver.get(), execution.device, sides, x, {.progress = options.progress},
                      setup.seconds());
  });
  info.device_reason = std::move(execution.reason);
  return info;
}

LogDeterminant slogdet_any(const AnyView& a, SolveOptions options) {
  require_square(a);
  options.factor = Factor::kFp64;
  Execution execution = plan(a, Device::cpu(), options, 1);
  return zero_if_singular([&] {
    return run_or_fall_back(execution, [&] {
      const auto solver = make_solver(a, execution, options, 1);
      return solver ? solver->slogdet({.progress = options.progress}) : LogDeterminant{};
    });
  });
}

/// The CPU's factors, made when the GPU fails in a later solve. The GPU's are kept for input on the GPU.
struct AnyFactorization::CpuFallback {
  ProcessMutex mutex;
  Execution execution;
  SolveOptions options;
  std::unique_ptr<Solver> solver;
};

AnyFactorization::AnyFactorization(const AnyView& a, const SolveOptions& options) : a_(a) {
  require_square(a);
  Execution execution = plan(a, Device::cpu(), options, 1);
  const Stopwatch setup;
  double unused = 0;
  const auto none = column_major(&unused, a.rows, 0);
  run_or_fall_back(execution, [&] {
    auto solver = make_solver(a, execution, options, 1);
    info_ = solve_with(solver.get(), execution.device, none, none, {.progress = options.progress},
                       setup.seconds());
    solver_ = std::move(solver);
  });
  info_.device_reason = execution.reason;
  if (!execution.may_fall_back) return;
  fallback_ = std::make_shared<CpuFallback>();
  fallback_->execution = std::move(execution);
  fallback_->options = options;
  // The callback need not outlive this call.
  fallback_->execution.progress = fallback_->options.progress = {};
}

LogDeterminant AnyFactorization::slogdet(const SolveCall& call) const {
  return solver_ ? solver_->slogdet(call) : LogDeterminant{};
}

bool AnyFactorization::invert(const AnyOutput& x, const SolveCall& call) const {
  if (x.rows != a_.rows || x.columns != a_.rows || x.type != a_.type)
    throw InputError("the inverse must have the matrix's shape and type");
  require_reachable(info_.device, x, x);
  return !solver_ || solver_->invert(x, call);
}

SolveInfo AnyFactorization::solve_into(const AnyView& b, const AnyOutput& x, const SolveCall& call) const {
  require_matching(a_.rows, a_.type, b, x);
  if (!fallback_ || b.device.is_gpu() || x.device.is_gpu())
    return solve_with(solver_.get(), info_.device, b, x, call, 0);
  const std::scoped_lock lock(fallback_->mutex);
  const Stopwatch setup;
  Execution& execution = fallback_->execution;
  return solve_or_fall_back(execution, b, x, [&](const AnyView& sides) {
    if (execution.device.is_gpu()) return solve_with(solver_.get(), info_.device, sides, x, call, 0);
    if (!fallback_->solver) fallback_->solver = make_solver(a_, execution, fallback_->options, b.columns);
    SolveInfo info = solve_with(fallback_->solver.get(), execution.device, sides, x, call, setup.seconds());
    info.device_reason = execution.reason;
    return info;
  });
}

}  // namespace headroom::linear
