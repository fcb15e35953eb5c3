#include "headroom/solve.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "linear/any_solve.hpp"
#include "linear/refine/ladder.hpp"
#include "request.hpp"
#include "runtime/execution.hpp"
#include "runtime/share_tasks.hpp"
#include "solve_info.hpp"
#include "stack.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using linear::AnyFactorization;

/// Calls `job` for one place of the stack. An error says which system it is about.
void visit(const auto& stack, std::int64_t place, const auto& job) {
  const auto located = [&](const Error& error) -> std::string {
    if (stack.shape().empty()) return error.what();
    return fmt::format("system {}: {}", stack.name_of(place), error.what());
  };
  try {
    job(place);
  } catch (const SingularError& error) {
    throw SingularError(located(error));
  } catch (const NoAnswerError& error) {
    throw NoAnswerError(located(error));
  } catch (const InputError& error) {
    throw InputError(located(error));
  }
}

void visit_in_turn(Request& request, const auto& stack, const auto& job) {
  request.run([&] {
    for (std::int64_t place = 0, count = stack.size(); place < count; ++place) {
      request.begin_part(place, count);
      visit(stack, place, job);
    }
  });
}

void visit_side_by_side(Request& request, const OutputStack& stack, const auto& job) {
  const Execution execution = plan_execution(request.applied_to(SolveOptions{}), {});
  request.run([&] {
    share_tasks(stack.size(), execution.threads, execution, [&](std::size_t place, int, const auto&) {
      visit(stack, static_cast<std::int64_t>(place), job);
    });
  });
}

/// Small systems on the CPU are quicker with a thread each than with all threads in turn.
bool suits_one_thread_each(const OutputStack& answers, const SolveOptions& options) {
  constexpr double kMostProducts = 2e8;
  if (answers.size() < 2 || options.device.is_gpu() || linear::needs_tensor_cores(options.factor))
    return false;
  const AnyOutput x = answers[0];
  const auto n = static_cast<double>(x.rows);
  return !x.device.is_gpu() && n * n * (n + static_cast<double>(x.columns)) <= kMostProducts;
}

nb::list solve_stack(const Input& a, const Input& b, const Output& x, Request& request, const Method& method,
                     bool with_info) {
  const InputStack matrices(a, "a");
  const InputStack sides(b, "b");
  const OutputStack answers(x, "x");
  SolveOptions options = options_of(request, method, with_info);
  std::vector<SolveInfo> infos(with_info ? answers.size() : 0);
  const auto solve_one = [&](std::int64_t place) {
    SolveInfo info =
        linear::solve_any(matrices[matrices.place_for(place, answers.shape())],
                          sides[sides.place_for(place, answers.shape())], answers[place], options);
    if (with_info) infos[place] = std::move(info);
  };
  if (suits_one_thread_each(answers, options)) {
    options.device = Device::cpu();
    options.threads = 1;
    options.progress = {};
    visit_side_by_side(request, answers, solve_one);
  } else {
    visit_in_turn(request, answers, solve_one);
  }
  return describe(infos);
}

class Factors {
 public:
  Factors(const Input& a, Request& request, const Method& method, bool estimate) : matrices_(a, "a") {
    const SolveOptions options = options_of(request, method, estimate);
    visit_in_turn(request, matrices_,
                  [&](std::int64_t place) { factors_.emplace_back(matrices_[place], options); });
  }

  nb::list solve(const Input& b, const Output& x, Request& request, bool transposed, bool conjugated,
                 bool with_info) const {
    const InputStack sides(b, "b");
    const OutputStack answers(x, "x");
    const SolveCall call{.transposed = transposed,
                         .conjugated = conjugated,
                         .stream = request.stream(),
                         .progress = request.progress()};
    std::vector<SolveInfo> infos;
    visit_in_turn(request, answers, [&](std::int64_t place) {
      const AnyFactorization& factors = factors_.at(matrices_.place_for(place, answers.shape()));
      SolveInfo info =
          factors.solve_into(sides[sides.place_for(place, answers.shape())], answers[place], call);
      if (with_info) infos.push_back(std::move(info));
    });
    return describe(infos);
  }

  [[nodiscard]] nb::list infos() const {
    nb::list described;
    for (const AnyFactorization& factors : factors_) described.append(describe(factors.info()));
    return described;
  }

  [[nodiscard]] std::string device() const {
    return factors_.empty() ? "auto" : to_string(factors_.front().info().device);
  }

  /// GPU memory is freed on the stream that took it, so the streams' owners must outlive the factors.
  void hold_stream(std::uintptr_t stream, nb::handle owner) { streams_.attr("setdefault")(stream, owner); }

 private:
  nb::dict streams_;
  InputStack matrices_;
  std::vector<AnyFactorization> factors_;
};

}  // namespace

void bind_solve(nb::module_& module) {
  bind_sparse(module);
  module.def("solve", &solve_stack, "a"_a.noconvert(), "b"_a.noconvert(), "x"_a.noconvert(), "request"_a,
             "method"_a, "with_info"_a);
  nb::class_<Factors>(module, "Factors")
      .def(nb::init<const Input&, Request&, const Method&, bool>(), "a"_a.noconvert(), "request"_a,
           "method"_a, "estimate_error"_a)
      .def("solve", &Factors::solve, "b"_a.noconvert(), "x"_a.noconvert(), "request"_a, "transposed"_a,
           "conjugated"_a, "with_info"_a)
      .def("device", &Factors::device)
      .def("infos", &Factors::infos)
      .def("hold_stream", &Factors::hold_stream, "stream"_a, "owner"_a.none());
}

}  // namespace headroom::python
