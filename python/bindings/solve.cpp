#include "results/solve.hpp"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <optional>

#include "json.hpp"
#include "linear/sparse/any_sparse.hpp"
#include "request.hpp"
#include "stack.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using SparseIndices = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// The arguments of a Python SolveInfo for each system.
template <class Info>
nb::list info_fields(const std::vector<Info>& infos) {
  nb::list systems;
  for (const Info& info : infos) {
    const nb::object fields = to_python(results::solve_info_json(SparseSolveInfo{info}));
    fields["device"] = to_string(info.device);
    fields["seconds"] = info.seconds;
    systems.append(fields);
  }
  return systems;
}

/// A sign and a logarithm for each matrix.
nb::list determinant_fields(const std::vector<LogDeterminant>& determinants) {
  nb::list all;
  for (const auto& [sign, log_abs] : determinants) all.append(nb::make_tuple(sign, log_abs));
  return all;
}

struct Sparse {
  Sparse(std::int64_t n, const SparseIndices& rows, const SparseIndices& columns, const Input& values) {
    const AnyView column = matrix_of(values, "a");
    const nb::gil_scoped_release release;
    matrix = linear::share({n, n, {rows.data(), rows.size()}, {columns.data(), columns.size()}, column});
  }

  linear::SharedCompressed matrix;
};

/// Python asks for the error estimates when it wants the infos, and only then.
nb::list solve_dense(const Input& a, const Input& b, const Output& x, Request& request,
                     const SolveOptions& options) {
  std::vector<SolveInfo> infos;
  request.run([&] {
    linear::solve_any_stack(stack_of(a, "a"), stack_of(b, "b"), stack_of(x, "x"), request.applied_to(options),
                            options.estimate_error ? &infos : nullptr);
  });
  return info_fields(infos);
}

nb::list solve_sparse(const Sparse& a, const Input& b, const Output& x, Request& request,
                      const SolveOptions& options, std::string_view storage) {
  const SparseSolveInfo info = request.run([&] {
    return linear::solve_sparse(a.matrix, matrix_of(b, "b"), matrix_of(x, "x"), request.applied_to(options),
                                parse_storage(storage));
  });
  return options.estimate_error ? info_fields(std::vector{info}) : nb::list();
}

nb::list slogdet_dense(const Input& a, Request& request) {
  return determinant_fields(request.run(
      [&] { return linear::slogdet_any_stack(stack_of(a, "a"), request.applied_to(SolveOptions{})); }));
}

nb::list slogdet_sparse(const Sparse& a, Request& request, std::string_view storage) {
  return determinant_fields({request.run([&] {
    return linear::slogdet_sparse(a.matrix, request.applied_to(SolveOptions{}), parse_storage(storage));
  })});
}

/// Of a dense stack, or of one sparse matrix.
class Factors {
 public:
  Factors(Input a, Request& request, const SolveOptions& options) : a_(std::move(a)) {
    request.run([&] { dense_.emplace(stack_of(a_, "a"), request.applied_to(options)); });
  }

  Factors(const Sparse& a, Request& request, const SolveOptions& options, std::string_view storage) {
    request.run([&] {
      sparse_ = std::make_shared<linear::AnySparseFactorization>(a.matrix, request.applied_to(options),
                                                                 parse_storage(storage));
    });
  }

  Factors(const Factors& earlier, const Sparse& a, Request& request) : streams_(earlier.streams_) {
    request.run([&] { sparse_ = earlier.sparse_->refactorized(a.matrix, request.progress()); });
  }

  nb::list solve(const Input& b, const Output& x, Request& request, bool transposed, bool conjugated,
                 bool with_info) const {
    const SolveCall call{transposed, conjugated, request.stream(), request.progress()};
    if (sparse_) {
      const auto info =
          request.run([&] { return sparse_->solve_into(matrix_of(b, "b"), matrix_of(x, "x"), call); });
      return with_info ? info_fields(std::vector{info}) : nb::list();
    }
    std::vector<SolveInfo> infos;
    request.run(
        [&] { dense_->solve_into(stack_of(b, "b"), stack_of(x, "x"), call, with_info ? &infos : nullptr); });
    return info_fields(infos);
  }

  nb::list slogdet(Request& request) const {
    const SolveCall call{.stream = request.stream(), .progress = request.progress()};
    return determinant_fields(
        request.run([&] { return sparse_ ? std::vector{sparse_->slogdet(call)} : dense_->slogdets(call); }));
  }

  bool invert(const Output& x, Request& request) const {
    const SolveCall call{.stream = request.stream(), .progress = request.progress()};
    return dense_ && request.run([&] { return dense_->invert(stack_of(x, "x"), call); });
  }

  [[nodiscard]] nb::list infos() const {
    return sparse_ ? info_fields(std::vector{sparse_->info()}) : info_fields(dense_->infos());
  }

  [[nodiscard]] std::string device() const {
    return to_string(sparse_ ? sparse_->info().device : dense_->device());
  }

  /// GPU memory is freed on the stream that took it, so the streams' owners must outlive the factors.
  void hold_stream(std::uintptr_t stream, nb::handle owner) { streams_.attr("setdefault")(stream, owner); }

 private:
  nb::dict streams_;
  Input a_;  ///< Keeps the memory that `dense_` reads.
  std::optional<linear::AnyStackFactorization> dense_;
  std::shared_ptr<const linear::AnySparseFactorization> sparse_;
};

SolveOptions parse_solve_options(std::string_view factor, std::string_view refine, std::string_view accuracy,
                                 std::string_view singular, bool estimate_error) {
  return {.factor = parse_factor(factor),
          .refine = parse_refine(refine),
          .accuracy = parse_accuracy(accuracy),
          .estimate_error = estimate_error,
          .singular = parse_singular(singular)};
}

}  // namespace

void bind_solve(nb::module_& module) {
  nb::class_<SolveOptions>(module, "SolveOptions").def_static("parse", &parse_solve_options);
  nb::class_<Sparse>(module, "Sparse")
      .def(nb::init<std::int64_t, const SparseIndices&, const SparseIndices&, const Input&>(), "n"_a,
           "rows"_a, "columns"_a, "values"_a.noconvert());
  module.def("solve", &solve_dense, "a"_a.noconvert(), "b"_a.noconvert(), "x"_a.noconvert(), "request"_a,
             "options"_a);
  module.def("solve_sparse", &solve_sparse, "a"_a, "b"_a.noconvert(), "x"_a.noconvert(), "request"_a,
             "options"_a, "storage"_a);
  module.def("slogdet", &slogdet_dense, "a"_a.noconvert(), "request"_a);
  module.def("slogdet_sparse", &slogdet_sparse, "a"_a, "request"_a, "storage"_a);
  nb::class_<Factors>(module, "Factors")
      .def(nb::init<Input, Request&, const SolveOptions&>(), "a"_a.noconvert(), "request"_a, "options"_a)
      .def(nb::init<const Sparse&, Request&, const SolveOptions&, std::string_view>(), "a"_a, "request"_a,
           "options"_a, "storage"_a)
      .def(nb::init<const Factors&, const Sparse&, Request&>(), "earlier"_a, "a"_a, "request"_a)
      .def("solve", &Factors::solve, "b"_a.noconvert(), "x"_a.noconvert(), "request"_a, "transposed"_a,
           "conjugated"_a, "with_info"_a)
      .def("slogdet", &Factors::slogdet, "request"_a)
      .def("invert", &Factors::invert, "x"_a.noconvert(), "request"_a)
      .def("device", &Factors::device)
      .def("infos", &Factors::infos)
      .def("hold_stream", &Factors::hold_stream, "stream"_a, "owner"_a.none());
}

}  // namespace headroom::python
