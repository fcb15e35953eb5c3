#include <fmt/core.h>

#include <filesystem>

#include "common/command.hpp"
#include "common/output.hpp"
#include "headroom/error.hpp"
#include "report/report.hpp"

namespace headroom::cli {
namespace {

void require_unshared(const CLI::App& command, const std::string& path) {
  const auto resolved = [](const std::string& name) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(name, ignored), ignored);
  };
  const std::filesystem::path page = resolved(path);
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& word : option->results()) {
      if (option->get_name() == "--report" || page.empty() || resolved(word) != page) continue;
      throw InputError(fmt::format("{} is named for both --report and {}", path, option->get_name()));
    }
  }
}

}  // namespace

void CommonFlags::add_report_to(CLI::App& command) {
  names_output(command, command.add_option("--report", report, "Write the result as a web page with charts"))
      ->type_name("FILE.html")
      ->each([&command](const std::string& path) {
        report::require_destination(path);
        require_unshared(command, path);
      });
}

void CommonFlags::write_report(std::string_view command, const Json& result) const {
  if (report.empty()) return;
  report::save(report, report::render(command, results::json_text(result)));
}

}  // namespace headroom::cli
