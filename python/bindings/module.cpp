#include <nanobind/stl/string_view.h>

#include <exception>

#include "bindings.hpp"
#include "headroom/device.hpp"
#include "headroom/error.hpp"
#include "keywords.hpp"

namespace headroom::python {
namespace {

void raise_as(const char* type, std::string_view message) {
  PyErr_SetObject(nb::module_::import_("headroom._errors").attr(type).ptr(), as_text(message).ptr());
}

void raise_as(const char* type, const Error& error) { raise_as(type, error.what()); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const SingularError& error) {
    raise_as("SingularError", error);
  } catch (const NoAnswerError& error) {
    raise_as("NoAnswerError", error);
  } catch (const OptionError& error) {
    raise_as("InputError", with_keywords(error.message()));
  } catch (const InputError& error) {
    raise_as("InputError", error);
  } catch (const MachineError& error) {
    raise_as("MachineError", error);
  } catch (const Error& error) {
    raise_as("Error", error);
  }
}

void bind(nb::module_& module) {
  // Notebooks and tracebacks keep objects past the interpreter's end, which is no leak of ours.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.def("version", &version);
  module.def("gpu_count", &gpu_count, nb::call_guard<nb::gil_scoped_release>(),
             "The number of visible GPUs; 0 in a build without CUDA.");
  module.def("release_gpu_memory", &release_gpu_memory, nb::call_guard<nb::gil_scoped_release>(),
             "Return to the driver the GPU memory that Headroom keeps for its next call.");
  bind_request(module);
  bind_lane(module);
  bind_report(module);
  bind_solve(module);
  bind_lstsq(module);
  bind_prices(module);
  bind_probe(module);
  bind_sweep(module);
  bind_attend(module);
  bind_decode(module);
  bind_full_rate(module);
  bind_payoff(module);
}

}  // namespace
}  // namespace headroom::python

NB_MODULE(_native, module) { headroom::python::bind(module); }
