// Between the `Bars` of bars.py and the library's prices.
#pragma once

#include <nanobind/ndarray.h>

#include <span>

#include "bindings.hpp"
#include "headroom/prices.hpp"

namespace headroom::python {

template <class T>
using Column = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// The array is not copied, so the caller must keep it alive.
template <class T>
std::span<const T> span_of(nb::handle array) {
  const auto column = nb::cast<Column<T>>(array, false);
  return {column.data(), column.size()};
}

PricesView prices_of(nb::handle bars);

/// The arguments that make a `Bars`, with those of its members in place of them.
nb::dict bar_fields(Prices prices);

void bind_bars(nb::module_& module);

}  // namespace headroom::python
