#include <nanobind/stl/optional.h>

#include "json.hpp"
#include "linear/least_squares/least_squares.hpp"
#include "request.hpp"
#include "results/solve.hpp"
#include "stack.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;

class Fit {
 public:
  Fit(Input a, const Input& b, const Output& x, Request& request, double ridge, std::optional<double> rcond)
      : a_(std::move(a)) {
    const SolveOptions place = request.applied_to(SolveOptions{});
    fit_ = request.run([&] {
      return linear::fit_least_squares(matrix_of(a_, "a"), matrix_of(b, "b"), matrix_of(x, "x"),
                                       {place.device, place.threads, place.progress, ridge, rcond});
    });
  }

  [[nodiscard]] nb::dict info() const {
    auto fields = nb::cast<nb::dict>(to_python(results::lstsq_info_json(fit_.info)));
    fields["device"] = to_string(fit_.info.device);
    fields["seconds"] = fit_.info.seconds;
    return fields;
  }

  void solve_normal(const Input& b, const Output& x) const {
    const nb::gil_scoped_release released;
    if (fit_.factors) fit_.factors->solve(matrix_of(b, "b"), matrix_of(x, "x"));
  }

 private:
  Input a_;  ///< Keeps the memory that the factors read.
  linear::Fit fit_;
};

}  // namespace

void bind_lstsq(nb::module_& module) {
  nb::class_<Fit>(module, "Fit")
      .def(nb::init<Input, const Input&, const Output&, Request&, double, std::optional<double>>(),
           "a"_a.noconvert(), "b"_a.noconvert(), "x"_a.noconvert(), "request"_a, "ridge"_a, "rcond"_a.none())
      .def("info", &Fit::info)
      .def("solve_normal", &Fit::solve_normal, "b"_a.noconvert(), "x"_a.noconvert());
}

}  // namespace headroom::python
