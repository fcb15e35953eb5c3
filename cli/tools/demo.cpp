#include "results/tools.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "base/table.hpp"
#include "base/units.hpp"
#include "common/command.hpp"
#include "common/output.hpp"
#include "headroom/error.hpp"
#include "linear/dense/cpu/kernels.hpp"

namespace headroom::cli {
namespace {

constexpr const char* kDefaultReport = "headroom-demo.html";

std::string as_text(const tools::Demo& demo) {
  std::vector<std::vector<std::string>> cells{
      {"engine", "problem", "device", "time", "check", "speed", "against"}};
  for (const auto& row : demo.rows) {
    cells.push_back({row.engine, row.problem, to_string(demo.device), format_seconds(row.seconds),
                     row.passed ? "passed" : "FAILED",
                     fmt::format("{:.1f}x", row.baseline_seconds / row.seconds),
                     fmt::format("{} ({})", row.baseline, format_seconds(row.baseline_seconds))});
  }
  return fmt::format(
      "Headroom {} on {}, {}\n\n{}", version(), cli::describe(demo.device),
      demo.device.is_gpu() ? "warm; solve and attend start from GPU memory" : linear::describe_blas(),
      format_table(cells));
}

/// A page that nobody asked for is no reason to fail.
void write_page(CommonFlags flags, const Json& result) {
  const bool is_asked_for = !flags.report.empty();
  if (!is_asked_for) flags.report = kDefaultReport;
  try {
    flags.write_report("demo", result);
  } catch (const Error& error) {
    if (is_asked_for) throw;
    flags.warn(fmt::format("no report: {}; --report FILE.html names another place", error.what()));
    return;
  }
  if (is_asked_for) return;
  std::error_code ignored;
  const std::string path = std::filesystem::absolute(flags.report, ignored).string();
  flags.json ? flags.warn("the report is in " + path) : print("\nThe report is in " + path + '\n');
}

void run_demo(const CommonFlags& flags) {
  Request request;
  flags.apply_to(request, "running the three engines");
  const tools::Demo demo = tools::run_demo(request);
  if (!demo.device_reason.empty()) flags.warn(demo.device_reason);
  const Json result = results::demo_json(demo);
  flags.json ? print_json(result) : print(as_text(demo));
  write_page(flags, result);
  if (!demo.passed) throw NoAnswerError("an engine failed its check");
}

void define_demo(CLI::App& command) {
  const auto flags = std::make_shared<CommonFlags>();
  flags->add_to(command);
  command.get_option("--report")
      ->description(fmt::format("Write the web page here (default: {})", kDefaultReport));
  command.callback([flags] { run_demo(*flags); });
}

const Command kDemo("demo", "Run the three engines on generated inputs, beside their baselines", define_demo);

}  // namespace
}  // namespace headroom::cli
