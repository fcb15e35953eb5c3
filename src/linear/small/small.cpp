// Decides which stacks the kernels for small systems take, and describes those stacks to them.
#include "linear/small/small.hpp"

#include <algorithm>
#include <cfloat>
#include <climits>
#include <numbers>

#include "base/stopwatch.hpp"
#include "linear/check/acceptance.hpp"
#include "linear/dense/variants.hpp"
#include "linear/real_form.hpp"
#include "linear/refine/ladder.hpp"
#include "linear/small/job.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::linear::small {
namespace {

constexpr Index kLargestCpuOrder = 96;
constexpr Index kMostUnknowns = 4096;
constexpr Index kMostGpuSubstitutions = 1 << 28;
constexpr Index kMostColumns = 1 << 16;

Operand operand_of(const AnyView& first, Axes axes, Axes whole, bool rows_are_parts, bool columns_are_parts) {
  const Index parts = first.type.parts();
  Operand operand{.data = const_cast<std::byte*>(first.data),  // Only the solutions are written.
                  .is_single = first.type.is_single,
                  .row_shift = rows_are_parts ? 1 : 0,
                  .column_shift = columns_are_parts ? 1 : 0,
                  .row_stride = first.row_stride * parts,
                  .column_stride = first.column_stride * parts};
  for (std::size_t i = 0; i < axes.size(); ++i)
    operand.strides.at(whole.size() - axes.size() + i) = axes[i].length == 1 ? 0 : axes[i].stride * parts;
  return operand;
}

/// A real matrix takes the parts of a complex right-hand side as two columns.
Job job_of(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x) {
  const bool complex = a.first.type.is_complex;
  const bool by_parts = b.first.type.is_complex && !complex;
  const Index order = real_rows(a.first);
  Job job{.order = static_cast<int>(order),
          .columns = static_cast<int>(b.first.columns * (by_parts ? 2 : 1)),
          .count = count_matrices(x.axes),
          .axes = static_cast<int>(x.axes.size()),
          .a = operand_of(a.first, a.axes, x.axes, complex, complex),
          .b = operand_of(b.first, b.axes, x.axes, complex, by_parts),
          .x = operand_of(x.first, x.axes, x.axes, complex, by_parts),
          .allowed = kAim * tolerance(a.first.rows) / (b.first.type.is_complex ? std::numbers::sqrt2 : 1),
          .largest_x = x.first.type.is_single ? FLT_MAX : kLargestUnknown,
          .probe_goal = probe_goal(order),
          .goal_of_two_probes = probe_goal(order, 2)};
  std::ranges::transform(x.axes, job.lengths.begin(), &StackAxis::length);
  return job;
}

bool suits(const Job& job, const Execution& execution) {
  const Index n = job.order;
  if (execution.device.is_gpu()) {
    // One SM pivots a system, and its columns are substituted a few at a time. Beyond these sizes the
    // driver's tensor cores are quicker than that, on one system or on each in turn.
    constexpr Index kFewSystems = 4;
    const Index alone = gpu_info(execution.device.index).has_fast_fp64() ? 1024 : 256;
    return job.count <= INT_MAX && n <= (job.count < kFewSystems ? alone : kLargestGpuOrder) &&
           n * n * job.columns <= kMostGpuSubstitutions;
  }
  // A few systems leave most lanes idle, which beats the driver only while its overhead is the larger cost.
  constexpr Index kFewSystems = 4;
  constexpr Index kMostIdleWork = 100'000;
  return n <= kLargestCpuOrder && n * job.columns <= kMostUnknowns &&
         (job.count >= kFewSystems || n * n * (n / 3 + 8 * job.columns) <= kMostIdleWork);
}

/// Copies a stack in host memory as it lies, unless it has gaps. `operand` then refers to the copy.
DeviceBuffer<std::byte> upload_whole(Operand& operand, const Job& job, int columns, const GpuQueue& queue) {
  Index lowest = 0;
  Index highest = operand.row_shift | operand.column_shift;
  Index entries = highest + 1;
  const auto span = [&](Index length, Index stride) {
    (stride < 0 ? lowest : highest) += (length - 1) * stride;
    entries *= stride == 0 ? 1 : length;
  };
  span(job.order >> operand.row_shift, operand.row_stride);
  span(columns >> operand.column_shift, operand.column_stride);
  for (int axis = 0; axis < job.axes; ++axis) span(job.lengths.at(axis), operand.strides.at(axis));
  if (highest - lowest >= entries) return {};
  const Index bytes = operand.is_single ? sizeof(float) : sizeof(double);
  DeviceBuffer<std::byte> copy(
      queue, std::span<const std::byte>(operand.data + lowest * bytes, (highest - lowest + 1) * bytes));
  operand.data = copy.data() - lowest * bytes;
  return copy;
}

/// Matrices in host memory, copied to a GPU one after another and back.
class Staged {
 public:
  Staged(Operand& operand, const Job& job, Index Origins::* origin, int columns, const GpuQueue& queue)
      : host_(operand), job_(job), origin_(origin), columns_(columns), memory_(queue, job.count * entries()) {
    operand = {
        .data = reinterpret_cast<std::byte*>(memory_.data()), .row_stride = columns, .column_stride = 1};
    Index stride = entries();
    for (int axis = job.axes - 1; axis >= 0; stride *= job.lengths.at(axis--))
      operand.strides.at(axis) = stride;
  }

  void upload() const {
    std::vector<double> packed(memory_.size());
    for (Index system = 0; system < job_.count; ++system)
      for_entries(system, [&](Index at, Index place, double sign) { packed[at] = sign * host_.load(place); });
    memory_.upload(packed);
  }

  void download(std::span<const Index> left) const {
    const std::vector<double> packed = memory_.download();
    for (Index system = 0; system < job_.count; ++system) {
      if (!std::ranges::binary_search(left, system))
        for_entries(system, [&](Index at, Index place, double) { host_.store(place, packed[at]); });
    }
  }

 private:
  [[nodiscard]] std::size_t entries() const { return static_cast<std::size_t>(job_.order) * columns_; }

  void for_entries(Index system, const auto& work) const {
    const Index origin = job_.origins(system).*origin_;
    Index at = system * static_cast<Index>(entries());
    for (int i = 0; i < job_.order; ++i) {
      for (int j = 0; j < columns_; ++j) work(at++, origin + host_.offset(i, j), host_.sign(i, j));
    }
  }

  Operand host_;
  const Job& job_;
  Index Origins::* origin_;
  int columns_;
  DeviceBuffer<double> memory_;
};

std::vector<Index> solve_on_gpu(const Job& job, std::array<Device, 3> places, const GpuQueue& queue,
                                std::span<Outcome> outcomes) {
  Job resident = job;
  std::optional<Staged> a;
  std::optional<Staged> b;
  std::optional<Staged> x;
  DeviceBuffer<std::byte> whole_a;
  if (!places[0].is_gpu()) whole_a = upload_whole(resident.a, job, job.order, queue);
  if (!places[0].is_gpu() && whole_a.size() == 0)
    a.emplace(resident.a, job, &Origins::a, job.order, queue).upload();
  if (!places[1].is_gpu()) b.emplace(resident.b, job, &Origins::b, job.columns, queue).upload();
  if (!places[2].is_gpu()) x.emplace(resident.x, job, &Origins::x, job.columns, queue);
  std::vector<Index> left = from_module<GpuSolver>().solve(resident, queue, outcomes);
  if (x) x->download(left);
  return left;
}

SolveInfo describe(const Outcome& outcome, const Job& job, const SolveOptions& options, bool complex,
                   double seconds) {
  const double rounding = job.x.is_single ? answer_roundoff(true) : 0;
  const double allowed = job.allowed / kAim;
  Attempt attempt{.factor = Factor::kFp64,
                  .refine = Refine::kClassic,
                  .reason = first_rung(options.factor, {.offers = {.is_cheap = true}}).reason,
                  .outcome = "accepted",
                  .accepted = true,
                  .iterations = outcome.steps,
                  .predicted_iterations = outcome.steps,
                  .seconds = seconds,
                  .residuals = std::vector(outcome.steps + 1, outcome.componentwise_error / allowed)};
  attempt.residuals.front() = outcome.first_error / allowed;
  return {.seconds = seconds,
          .factor = attempt.factor,
          .refine = attempt.refine,
          .iterations = outcome.steps,
          // The norms of moduli and of parts differ, by no more than this in all.
          .backward_error = outcome.backward_error * (complex ? 2 : 1) + rounding,
          .attempts = {std::move(attempt)},
          .componentwise_error = outcome.componentwise_error + rounding};
}

}  // namespace

std::optional<std::vector<Index>> solve(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x,
                                        const SolveOptions& options, const Execution& execution,
                                        std::span<SolveInfo> infos) {
  const std::array places{a.first.device, b.first.device, x.first.device};
  if ((options.factor != Factor::kAuto && options.factor != Factor::kFp64) ||
      options.refine == Refine::kGmres || options.accuracy == Accuracy::kFull || options.estimate_error ||
      !variants().takes_short_cuts || b.first.rows == 0 || b.first.rows > kLargestGpuOrder ||
      b.first.columns == 0 || b.first.columns > kMostColumns || x.axes.size() > kMostAxes ||
      a.first.conjugated || b.first.conjugated || x.first.conjugated ||
      std::ranges::any_of(places,
                          [&](Device place) { return place.is_gpu() && place != execution.device; })) {
    return std::nullopt;
  }
  const Job job = job_of(a, b, x);
  if (!suits(job, execution)) return std::nullopt;

  const NvtxRange nvtx("solve.small");
  const Stopwatch stopwatch;
  std::vector<Outcome> outcomes(infos.size());
  if (execution.device.is_gpu()) execution.report(0);
  auto left = execution.device.is_gpu() ? solve_on_gpu(job, places, execution.queue, outcomes)
                                        : solve_on_cpu(job, execution, outcomes);
  const double seconds = stopwatch.seconds() / static_cast<double>(job.count);
  for (std::size_t i = 0; i < infos.size(); ++i) {
    infos[i] = describe(outcomes[i], job, options, x.first.type.is_complex, seconds);
    infos[i].device = execution.device;
  }
  return left;
}

}  // namespace headroom::linear::small
