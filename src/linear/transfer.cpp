#include "linear/transfer.hpp"

#include <algorithm>

#include "linear/dense/cpu/kernels.hpp"

namespace headroom::linear {
namespace {

void convert(Kernels& kernels, const AnyView& from, const AnyOutput& to) {
  kernels.convert(from.part(0), to.part(0), 1);
  if (from.type.is_complex)
    kernels.convert(from.part(1), to.part(1), from.conjugated == to.conjugated ? 1 : -1);
}

AnyOutput packed_like(const AnyView& model, Array& storage, Device device) {
  double* memory = storage.reserve(ceil_div(model.rows * model.columns * model.type.bytes(), 8));
  AnyOutput packed = column_major(memory, model.rows, model.columns, device);
  packed.type = model.type;
  packed.conjugated = model.conjugated;
  return packed;
}

// At least one of the two is packed, in the kernels' memory.
void transfer(Kernels& kernels, const AnyView& from, const AnyOutput& to) {
  if (from.type == to.type && from.conjugated == to.conjugated && is_packed(from) && is_packed(to))
    return kernels.copy_bytes(from.data, to.data, from.rows * from.columns * from.type.bytes());
  if (from.device.is_gpu() == to.device.is_gpu()) return convert(kernels, from, to);
  const auto host = open_cpu_kernels(0);
  Array storage(*host);
  if (to.device.is_gpu()) {
    const AnyOutput packed = packed_like(to, storage, Device::cpu());
    convert(*host, from, packed);
    transfer(kernels, packed, to);
  } else {
    const AnyOutput packed = packed_like(from, storage, Device::cpu());
    transfer(kernels, from, packed);
    kernels.finish();
    convert(*host, packed, to);
  }
}

}  // namespace

bool is_readable_in_place(Device device, const AnyView& a) {
  return a.device.is_gpu() == device.is_gpu() && (is_column_major(a) || is_column_major(a.adjoint()));
}

Resident make_resident(Kernels& kernels, const AnyView& a, Array& storage) {
  constexpr Index kLeastSlabBytes = 160 << 20;
  if (is_readable_in_place(kernels.device(), a)) return {a};
  const Index slabs = std::min<Index>(a.rows * a.columns * a.type.bytes() / kLeastSlabBytes, 8);
  if (slabs > 1 && !a.device.is_gpu() && (is_packed(a) || is_packed(a.adjoint())))
    return upload_in_slabs(kernels, a, storage, slabs);
  // A row-major matrix is copied without being transposed.
  if (!is_packed(a) && is_packed(a.adjoint()))
    return {make_resident(kernels, a.adjoint(), storage).matrix.adjoint()};
  const AnyOutput copy = packed_like(a, storage, kernels.device());
  transfer(kernels, a, copy);
  return {copy};
}

Resident upload_in_slabs(Kernels& kernels, const AnyView& a, Array& storage, Index slabs) {
  const bool by_columns = is_packed(a);
  const AnyView from = by_columns ? a : a.adjoint();
  const AnyOutput to = packed_like(from, storage, kernels.device());
  const Index n = real_rows(a);
  Array results(kernels);
  const Block measured = results.blocks(n, 2 * slabs);
  const auto first_line = [&](Index slab) { return from.columns * slab / slabs; };
  for (Index slab = 0; slab < slabs; ++slab) {
    const Index count = first_line(slab + 1) - first_line(slab);
    const AnyOutput lines = to.columns_from(first_line(slab), count);
    kernels.copy_bytes(from.columns_from(first_line(slab), count).data, lines.data,
                       from.rows * count * a.type.bytes());
    kernels.row_magnitudes(by_columns ? lines : lines.adjoint(), nullptr, &measured(0, 2 * slab),
                           &measured(0, 2 * slab + 1));
  }

  const std::vector<double> parts = download(kernels, measured.data, 2 * slabs * n);
  Magnitudes rows{std::vector<double>(n), std::vector<double>(n)};
  for (Index slab = 0; slab < slabs; ++slab) {
    const Index first = by_columns ? 0 : first_line(slab) * a.type.parts();
    const Index end = by_columns ? n : first_line(slab + 1) * a.type.parts();
    for (Index row = first; row < end; ++row) {
      rows.maxima[row] = std::max(rows.maxima[row], parts[2 * slab * n + row - first]);
      rows.sums[row] += parts[(2 * slab + 1) * n + row - first];
    }
  }
  return {by_columns ? to : to.adjoint(), std::move(rows)};
}

void load(Kernels& kernels, const AnyView& from, Block to) {
  transfer(kernels, from, as_numbers(to, from.type.is_complex));
}

void store(Kernels& kernels, Block from, const AnyOutput& to) {
  transfer(kernels, as_numbers(from, to.type.is_complex), to);
  kernels.finish();
}

}  // namespace headroom::linear
