#include "report/report.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "report/series.hpp"

namespace headroom::python {
namespace {

template <class T>
using Column = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> values_of(const Column<T>& column) {
  return {column.data(), column.size()};
}

std::string render(std::string_view command, std::string_view json, bool fragment) {
  return report::render(command, json, fragment ? report::Form::kFragment : report::Form::kDocument);
}

void save(const std::filesystem::path& path, const nb::bytes& document) {
  report::require_destination(path);
  report::save(path, {document.c_str(), document.size()});
}

std::string equity_json(const Column<double>& equity, const Column<double>& close,
                        const Column<std::int64_t>& time, std::size_t held_from) {
  return report::equity_json(values_of(equity), values_of(close), values_of(time), held_from);
}

std::string landscape_json(const std::vector<std::pair<std::string, std::vector<double>>>& grid,
                           const Column<std::size_t>& places, const Column<double>& values,
                           std::string_view metric) {
  std::vector<Parameter> parameters;
  for (const auto& [name, levels] : grid) parameters.push_back({name, levels});
  return report::landscape_json(parameters, values_of(places), values_of(values), metric);
}

}  // namespace

void bind_report(nb::module_& module) {
  module.attr("CHARTED_SYMBOLS") = report::kChartedSymbols;
  module.def("render_report", &render);
  module.def("save_report", &save);
  module.def("equity_json", &equity_json);
  module.def("landscape_json", &landscape_json);
}

}  // namespace headroom::python
