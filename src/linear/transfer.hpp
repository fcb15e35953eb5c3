// Moves the caller's matrices, of any type and with any strides, to and from the kernels' device.
#pragma once

#include <optional>
#include <vector>

#include "linear/array.hpp"

namespace headroom::linear {

/// Whether the kernels can read the matrix where it is.
bool is_readable_in_place(Device device, const AnyView& a);

/// The largest entry and the sum of each row, as Kernels::row_magnitudes gives them.
struct Magnitudes {
  std::vector<double> maxima;
  std::vector<double> sums;
};

struct Resident {
  AnyView matrix;
  std::optional<Magnitudes> rows;  ///< Set if they were measured during the copy.
};

/// The matrix itself if the kernels can read it in place, or else a copy of the same type in `storage`.
Resident make_resident(Kernels& kernels, const AnyView& a, Array& storage);

/// Copies a packed matrix, by rows or by columns, and measures each slab while the host stages the next.
Resident upload_in_slabs(Kernels& kernels, const AnyView& a, Array& storage, Index slabs);

/// A complex column takes twice as many rows in `to`.
void load(Kernels& kernels, const AnyView& from, Block to);

/// Waits for the device.
void store(Kernels& kernels, Block from, const AnyOutput& to);

}  // namespace headroom::linear
