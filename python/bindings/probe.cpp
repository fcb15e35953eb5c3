// A probe crosses to Python as its JSON.
#include "headroom/probe.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "ceilings/text.hpp"
#include "ceilings/types.hpp"
#include "io/stored/probe_file.hpp"
#include "request.hpp"
#include "runtime/execution.hpp"

namespace headroom::python {
namespace {

Probe parse(std::string_view json) { return io::parse_probe(json, "the probe"); }

std::string measure(Request& request, const std::vector<std::string>& types) {
  const auto asked = request.applied_to(headroom::Request{});
  ProbeOptions options{.device = asked.device, .threads = asked.threads, .progress = asked.progress};
  for (const std::string& name : types) options.types.push_back(ceilings::parse_product_type(name));
  return request.run([&] { return io::probe_json(probe(options)); });
}

// The later probe's JSON with the comparison in it, and the comparison's text.
std::pair<std::string, std::string> compare(std::string_view before_json, std::string_view after_json) {
  const Probe before = parse(before_json);
  const Probe after = parse(after_json);
  return {io::probe_json(after, &before), ceilings::format_comparison(compare_probes(before, after))};
}

}  // namespace

void bind_probe(nb::module_& module) {
  module.def("probe", &measure);
  module.def("compare_probes", &compare);
  module.def("format_probe", [](std::string_view json) { return ceilings::format_probe(parse(json)); });
  module.def("read_probe",
             [](const std::filesystem::path& path) { return io::probe_json(read_probe(path)); });
  module.def("write_probe", [](const std::filesystem::path& path, std::string_view json) {
    write_probe(path, parse(json));
  });
}

}  // namespace headroom::python
