#include "request.hpp"

#include <nanobind/stl/string_view.h>

#include <bit>
#include <utility>

namespace headroom::python {
namespace {

// Taking the GIL from a busy thread costs 5 ms.
constexpr double kSecondsBetweenReports = 0.1;

}  // namespace

Request::Request(std::string_view device, int threads, std::uintptr_t stream, nb::object listener)
    : device_(Device::parse(device)),
      threads_(threads),
      stream_(std::bit_cast<Stream>(stream)),
      listener_(std::move(listener)) {}

Progress Request::progress() {
  return [this](double share) { return report(share); };
}

bool Request::report(double share) {
  if (interruption_) return false;
  if (since_report_.seconds() < kSecondsBetweenReports) return true;
  const nb::gil_scoped_acquire held;
  try {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!listener_.is_none()) listener_(share);
  } catch (const nb::python_error&) {
    interruption_ = std::current_exception();
  }
  since_report_ = Stopwatch();
  return !interruption_;
}

void bind_request(nb::module_& module) {
  nb::class_<Request>(module, "Request")
      .def(nb::init<std::string_view, int, std::uintptr_t, nb::object>(), nb::arg("device"),
           nb::arg("threads"), nb::arg("stream"), nb::arg("listener").none());
}

}  // namespace headroom::python
