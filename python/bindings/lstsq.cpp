#include <nanobind/stl/optional.h>

#include "json.hpp"
#include "linear/least_squares/least_squares.hpp"
#include "request.hpp"
#include "results/solve.hpp"
#include "stack.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;

/// One for each system of a stack.
class Fits {
 public:
  Fits(Input a, const Input& b, const Output& x, Request& request, double ridge, std::optional<double> rcond,
       bool keeps_factors, nb::object stream_owner)
      : stream_owner_(std::move(stream_owner)), a_(std::move(a)) {
    const LstsqOptions options = request.applied_to(LstsqOptions{.ridge = ridge, .rcond = rcond});
    fits_ = request.run([&] {
      return linear::fit_stack(stack_of(a_, "a"), stack_of(b, "b"), stack_of(x, "x"), options, keeps_factors);
    });
  }

  [[nodiscard]] nb::list infos() const {
    nb::list all;
    for (const linear::Fit& fit : fits_) {
      const nb::object fields = to_python(results::lstsq_info_json(fit.info));
      fields["device"] = to_string(fit.info.device);
      fields["seconds"] = fit.info.seconds;
      all.append(fields);
    }
    return all;
  }

  void solve_normal(const Input& b, const Output& x) const {
    const nb::gil_scoped_release released;
    const linear::AnyStack sides = stack_of(b, "b");
    const linear::AnyOutputStack solved = stack_of(x, "x");
    for (std::int64_t i = 0; i < std::ssize(fits_); ++i) {
      if (fits_[i].factors)
        fits_[i].factors->solve(linear::matrix_at(sides, solved.axes, i),
                                linear::matrix_at(solved, solved.axes, i));
    }
  }

 private:
  nb::object stream_owner_;  ///< GPU memory is freed on the stream that took it.
  Input a_;                  ///< Keeps the memory that the factors read.
  std::vector<linear::Fit> fits_;
};

}  // namespace

void bind_lstsq(nb::module_& module) {
  nb::class_<Fits>(module, "Fits")
      .def(nb::init<Input, const Input&, const Output&, Request&, double, std::optional<double>, bool,
                    nb::object>(),
           "a"_a.noconvert(), "b"_a.noconvert(), "x"_a.noconvert(), "request"_a, "ridge"_a, "rcond"_a.none(),
           "keeps_factors"_a, "stream_owner"_a.none())
      .def("infos", &Fits::infos)
      .def("solve_normal", &Fits::solve_normal, "b"_a.noconvert(), "x"_a.noconvert());
}

}  // namespace headroom::python
