#include "report/report.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings.hpp"

namespace headroom::python {
namespace {

std::string render(std::string_view command, std::string_view json, bool fragment) {
  return report::render(command, json, fragment ? report::Form::kFragment : report::Form::kDocument);
}

void save(const std::filesystem::path& path, const nb::bytes& document) {
  report::require_destination(path);
  report::save(path, {document.c_str(), document.size()});
}

}  // namespace

void bind_report(nb::module_& module) {
  module.def("render_report", &render);
  module.def("save_report", &save);
}

}  // namespace headroom::python
