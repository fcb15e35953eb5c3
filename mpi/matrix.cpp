#include "matrix.hpp"

#include <fmt/format.h>

#include <limits>

#include "headroom/error.hpp"
#include "linear/dense/cpu/square.hpp"
#include "linear/scaling.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::mpi {
namespace {

double scale_entry(double entry, double row, double column) { return linear::scaled(entry, row, column); }

std::complex<double> scale_entry(std::complex<double> entry, double row, double column) {
  return {scale_entry(entry.real(), row, column), scale_entry(entry.imag(), row, column)};
}

const double* data_or_null(const std::vector<double>& values) {
  return values.empty() ? nullptr : values.data();
}

}  // namespace

DistributedMatrix::DistributedMatrix(const Layout& layout, EntryType type, std::string_view purpose)
    : layout_(layout) {
  const Index stride = linear::cpu::padded_stride(layout.rows.size());
  const Index entries = stride * std::max<Index>(layout.columns.size(), 1);
  if (entries > std::numeric_limits<int>::max()) {
    throw MachineError(fmt::format(
        "a matrix of order {} needs more ranks than {}: ScaLAPACK indexes fewer than 2^31 entries on each",
        order(), team().size()));
  }
  team().require_memory(static_cast<double>(entries * type.bytes()), purpose);
  memory_ = allocate_on_host(entries * type.bytes(), purpose);
  piece_ = type.visit([&]<class T>(T) {
    return AnyOutput(
        MatrixView<T>{static_cast<T*>(memory_.get()), layout.rows.size(), layout.columns.size(), 1, stride});
  });
}

Oriented plain(const DistributedMatrix& a) { return {a.piece(), a.layout().rows, a.layout().columns}; }

Oriented adjoint(const DistributedMatrix& a) {
  return {a.piece().adjoint(), a.layout().columns, a.layout().rows};
}

DistributedMatrix scaled_matrix(const DistributedMatrix& a, const double* rows, const double* columns,
                                bool single, std::string_view purpose) {
  DistributedMatrix result(a.layout(), {.is_complex = a.type().is_complex, .is_single = single}, purpose);
  const auto own_rows = a.layout().rows.in_parts(a.type().parts()).take(rows);
  const auto own_columns = a.layout().columns.in_parts(a.type().parts()).take(columns);
  a.piece().visit([&]<class From>(MatrixView<const From> from) {
    result.piece().visit([&]<class To>(MatrixView<To> to) {
      if constexpr (kIsComplex<From> == kIsComplex<To>) {
        linear::cpu::scale(from, data_or_null(own_rows), data_or_null(own_columns), to,
                           [](linear::cpu::Fp64<To> entry, double row, double column) {
                             return scale_entry(entry, row, column);
                           });
      }
    });
  });
  return result;
}

}  // namespace headroom::mpi
