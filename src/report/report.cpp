#include "report/report.hpp"

#include <fmt/core.h>

#include <map>

#include "headroom/error.hpp"
#include "io/bytes/output_file.hpp"
#include "report/pages/pages.hpp"

namespace headroom::report {

std::string render(std::string_view command, std::string_view json, Form form) {
  const Field result = Field::parse(json);
  const std::map<std::string_view, void (*)(Page&, const Field&)> pages{
      {"attend", draw_attend}, {"demo", draw_demo},   {"lanes", draw_lanes},
      {"payoff", draw_payoff}, {"probe", draw_probe}, {"solve", draw_solve},
      {"sweep", draw_sweep},   {"trace", draw_trace}, {"unlock", draw_unlock}};
  Page page(command, result);
  if (const auto found = pages.find(command.substr(0, command.find(' '))); found != pages.end())
    found->second(page, result);
  return page.html(form);
}

void require_destination(const std::filesystem::path& path) {
  if (!io::destination_of(path).is_stream && path.extension() != ".html" && path.extension() != ".htm") {
    throw InputError(fmt::format("cannot write the report '{}': its name must end in .html", path.string()));
  }
  io::require_writable(path);
}

void save(const std::filesystem::path& path, std::string_view document) {
  io::OutputFile file(path);
  file.write(document);
  file.commit();
}

}  // namespace headroom::report
