#include <nanobind/stl/string_view.h>

#include "linear/sparse/any_sparse.hpp"
#include "solve_info.hpp"
#include "stack.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using Indices = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// A list of one, as for a stack.
nb::list describe_sparse(const SparseSolveInfo& info) {
  nb::dict fields = describe(info);
  fields["storage"] = to_string(info.storage);
  fields["storage_reason"] = info.storage_reason;
  if (info.storage == Storage::kSparse) fields["factor_bytes"] = info.factor_bytes;
  nb::list described;
  described.append(fields);
  return described;
}

template <class Array, class Byte>
BasicAnyView<Byte> only_matrix(const Stack<Array, Byte>& stack) {
  if (!stack.shape().empty()) throw InputError("a sparse solve takes no stacks");
  return stack[0];
}

struct Sparse {
  Sparse(std::int64_t n, const Indices& rows, const Indices& columns, const Input& values) {
    const AnyView column = only_matrix(InputStack(values, "a"));
    const nb::gil_scoped_release release;
    matrix = linear::share({n, n, {rows.data(), rows.size()}, {columns.data(), columns.size()}, column});
  }

  linear::SharedCompressed matrix;
};

nb::list solve_sparse(const Sparse& a, const Input& b, const Output& x, Request& request,
                      const Method& method, bool with_info, std::string_view storage) {
  const AnyView sides = only_matrix(InputStack(b, "b"));
  const AnyOutput answers = only_matrix(OutputStack(x, "x"));
  const SolveOptions options = options_of(request, method, with_info);
  SparseSolveInfo info;
  request.run(
      [&] { info = linear::solve_sparse(a.matrix, sides, answers, options, parse_storage(storage)); });
  return describe_sparse(info);
}

/// Has the methods of the dense Factors.
class SparseFactors {
 public:
  SparseFactors(const Sparse& a, Request& request, const Method& method, bool estimate,
                std::string_view storage) {
    const SolveOptions options = options_of(request, method, estimate);
    request.run([&] {
      factors_ = std::make_shared<linear::AnySparseFactorization>(a.matrix, options, parse_storage(storage));
    });
  }

  nb::list solve(const Input& b, const Output& x, Request& request, bool transposed, bool conjugated,
                 bool /*with_info*/) const {
    const AnyView sides = only_matrix(InputStack(b, "b"));
    const AnyOutput answers = only_matrix(OutputStack(x, "x"));
    const SolveCall call{transposed, conjugated, request.stream(), request.progress()};
    SparseSolveInfo info;
    request.run([&] { info = factors_->solve_into(sides, answers, call); });
    return describe_sparse(info);
  }

  [[nodiscard]] nb::list infos() const { return describe_sparse(factors_->info()); }
  [[nodiscard]] std::string device() const { return to_string(factors_->info().device); }
  void hold_stream(std::uintptr_t stream, nb::handle owner) { streams_.attr("setdefault")(stream, owner); }

 private:
  nb::dict streams_;
  std::shared_ptr<const linear::AnySparseFactorization> factors_;
};

}  // namespace

void bind_sparse(nb::module_& module) {
  nb::class_<Sparse>(module, "Sparse")
      .def(nb::init<std::int64_t, const Indices&, const Indices&, const Input&>(), "n"_a, "rows"_a,
           "columns"_a, "values"_a.noconvert());
  module.def("solve_sparse", &solve_sparse, "a"_a, "b"_a.noconvert(), "x"_a.noconvert(), "request"_a,
             "method"_a, "with_info"_a, "storage"_a);
  nb::class_<SparseFactors>(module, "SparseFactors")
      .def(nb::init<const Sparse&, Request&, const Method&, bool, std::string_view>(), "a"_a, "request"_a,
           "method"_a, "estimate_error"_a, "storage"_a)
      .def("solve", &SparseFactors::solve, "b"_a.noconvert(), "x"_a.noconvert(), "request"_a, "transposed"_a,
           "conjugated"_a, "with_info"_a)
      .def("device", &SparseFactors::device)
      .def("infos", &SparseFactors::infos)
      .def("hold_stream", &SparseFactors::hold_stream, "stream"_a, "owner"_a.none());
}

}  // namespace headroom::python
