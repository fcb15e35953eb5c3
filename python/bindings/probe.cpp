// A probe crosses to Python as its JSON.
#include "headroom/probe.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "ceilings/text.hpp"
#include "ceilings/types.hpp"
#include "request.hpp"
#include "results/probe.hpp"
#include "runtime/execution.hpp"

namespace headroom::python {
namespace {

Probe parse(std::string_view json) { return results::parse_probe(json, "the probe"); }

std::string probe_text(const Probe& probe, const Probe* before = nullptr) {
  return results::json_text(results::probe_json(probe, before));
}

std::string measure(Request& request, const std::vector<std::string>& types) {
  const auto asked = request.applied_to(headroom::Request{});
  ProbeOptions options{.device = asked.device, .threads = asked.threads, .progress = asked.progress};
  for (const std::string& name : types) options.types.push_back(ceilings::parse_product_type(name));
  return request.run([&] { return probe_text(probe(options)); });
}

// The later probe's JSON with the comparison in it, and the comparison's text.
std::pair<std::string, std::string> compare(std::string_view before_json, std::string_view after_json) {
  const Probe before = parse(before_json);
  const Probe after = parse(after_json);
  return {probe_text(after, &before), ceilings::format_comparison(compare_probes(before, after))};
}

}  // namespace

void bind_probe(nb::module_& module) {
  module.def("probe", &measure);
  module.def("compare_probes", &compare);
  module.def("format_probe", [](std::string_view json) { return ceilings::format_probe(parse(json)); });
  module.def("read_probe", [](const std::filesystem::path& path) { return probe_text(read_probe(path)); });
  module.def("write_probe", [](const std::filesystem::path& path, std::string_view json) {
    write_probe(path, parse(json));
  });
}

}  // namespace headroom::python
