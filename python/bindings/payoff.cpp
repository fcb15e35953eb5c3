#include "payoff.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "attend_arrays.hpp"
#include "request.hpp"
#include "results/tools.hpp"
#include "stack.hpp"
#include "tools/payoff/study.hpp"
#include "tools/payoff/text.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;

auto payoff_solve(const Input& a, const Input& b, Request& request, const StudyArguments& study,
                  const SolveOptions& options) {
  return describe(request.run([&] {
    return tools::payoff_of_any(matrix_of(a, "a"), matrix_of(b, "b"), request.applied_to(options),
                                study_options(study));
  }));
}

/// The indices are both sides' offsets, then their lengths. No tensors stand for a generated batch.
auto payoff_attend(const std::vector<Input>& tensors, const std::array<std::vector<std::int32_t>, 4>& indices,
                   Request& request, const StudyArguments& study, const AttendArguments& arguments) {
  AttendBatch batch;
  if (!tensors.empty()) {
    const Input& q = tensors[0];
    if (indices[0].empty()) throw InputError("cu_seqlens_q is empty");
    batch = {.type = type_of(q),
             .q = heads_of<const void>("q", q, q),
             .k = heads_of<const void>("k", tensors.at(1), q),
             .v = heads_of<const void>("v", tensors.at(2), q),
             .cu_seqlens_q = indices[0],
             .cu_seqlens_k = indices[1],
             .device = device_of(q, "q"),
             .seqlens_q = indices[2],
             .seqlens_k = indices[3],
             .pads_left = pads_left(arguments)};
  }
  const AttendOptions options = request.applied_to(attend_options(arguments));
  return describe(request.run([&] { return payoff(batch, options, study_options(study)); }));
}

}  // namespace

PayoffOptions study_options(const StudyArguments& arguments) {
  const auto& [budget, file] = arguments;
  return {.budget = budget, .predict = file ? std::optional(read_probe(*file)) : std::nullopt};
}

std::pair<std::string, std::string> describe(const Payoff& payoff) {
  if (!payoff.passed) throw NoAnswerError("an answer failed its check:\n" + tools::payoff_text(payoff));
  return {results::json_text(results::payoff_json(payoff)), tools::payoff_text(payoff)};
}

void bind_payoff(nb::module_& module) {
  module.def("payoff_solve", &payoff_solve, "a"_a.noconvert(), "b"_a.noconvert(), "request"_a, "study"_a,
             "options"_a);
  module.def("payoff_attend", &payoff_attend, "tensors"_a, "indices"_a, "request"_a, "study"_a, "options"_a);
}

}  // namespace headroom::python
