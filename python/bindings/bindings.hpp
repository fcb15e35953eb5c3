// The parts of the extension. They know arrays through DLPack alone, and no framework.
#pragma once

#include <nanobind/nanobind.h>

namespace headroom::python {

namespace nb = nanobind;

void bind_request(nb::module_& module);
void bind_lane(nb::module_& module);
void bind_report(nb::module_& module);
void bind_solve(nb::module_& module);
void bind_lstsq(nb::module_& module);
void bind_prices(nb::module_& module);
void bind_probe(nb::module_& module);
void bind_sweep(nb::module_& module);
void bind_attend(nb::module_& module);
void bind_decode(nb::module_& module);
void bind_full_rate(nb::module_& module);
void bind_payoff(nb::module_& module);

}  // namespace headroom::python
