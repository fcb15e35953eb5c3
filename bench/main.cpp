#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/table.hpp"
#include "base/units.hpp"
#include "benchmark.hpp"
#include "headroom/error.hpp"
#include "runtime/execution.hpp"

namespace headroom::bench {
namespace {

double speedup(const std::vector<Row>& rows, const Row& row) {
  return std::ranges::find(rows, row.problem, &Row::problem)->seconds / row.seconds;
}

std::string as_table(const std::vector<Row>& rows, Device device) {
  std::vector<std::vector<std::string>> cells{{"problem", "method", "time", "speed", "check", "detail"}};
  for (const Row& row : rows) {
    cells.push_back({row.problem, row.method, format_seconds(row.seconds),
                     fmt::format("{:.2f}x", speedup(rows, row)), row.passed ? "passed" : "FAILED",
                     row.detail});
  }
  return device_name(device) + '\n' + format_table(cells);
}

std::string as_json(const std::vector<Row>& rows, Device device) {
  nlohmann::ordered_json object{{"format_version", 1},
                                {"device", device.is_gpu() ? "gpu" : "cpu"},
                                {"device_name", device_name(device)},
                                {"rows", nlohmann::json::array()}};
  for (const Row& row : rows) {
    object["rows"].push_back({{"problem", row.problem},
                              {"method", row.method},
                              {"seconds", row.seconds},
                              {"speedup", speedup(rows, row)},
                              {"passed", row.passed},
                              {"detail", row.detail},
                              {"figures", row.figures}});
  }
  return object.dump(2) + '\n';
}

std::vector<Row> run_benchmarks(const std::vector<std::string>& names, const Settings& settings) {
  std::vector<Row> rows;
  for (const std::string& name : names) {
    for (const Benchmark* benchmark : benchmarks()) {
      if (benchmark->name != name || benchmark->kind != settings.device.kind) continue;
      benchmark->run(settings, [&](const Row& row) {
        // In full, so that a run that is cut short still tells what it found.
        fmt::print(stderr, "{}: {}: {}, {}; {}\n", row.problem, row.method, format_seconds(row.seconds),
                   row.passed ? "passed" : "FAILED", row.detail);
        rows.push_back(row);
      });
    }
  }
  return rows;
}

int run(int argc, char** argv) {
  std::set<std::string> known;
  for (const Benchmark* benchmark : benchmarks()) known.insert(benchmark->name);
  std::vector<std::string> names{"solve", "sweep", "attend"};
  std::string device = "auto";
  Settings settings;
  bool json = false;
  CLI::App program("Times each engine beside its peers, in one run, and checks the answers.",
                   "headroom-bench");
  program.add_option("benchmarks", names, "Default: the three engines")->check(CLI::IsMember(known));
  program.add_option("--device", device, "auto (a GPU if there is one), cpu, gpu or gpu:N");
  program.add_option("--size", settings.sizes, "Problem sizes")->delimiter(',')->check(CLI::PositiveNumber);
  program.add_option("--case", settings.cases, "Only these cases")->delimiter(',');
  program.add_option("--prices", settings.prices, "Files to sweep in place of a random walk");
  program.add_option("--runs", settings.runs, "Timed runs after the warm-up")->check(CLI::PositiveNumber);
  program.add_flag("--json", json, "Print one JSON object");
  CLI11_PARSE(program, argc, argv);

  settings.device = plan_execution(Request{.device = Device::parse(device)}, {.prefers_gpu = true}).device;
  const auto rows = run_benchmarks(names, settings);
  if (rows.empty())
    throw InputError(
        fmt::format("nothing chosen runs on {}: check --device and --case", to_string(settings.device)));
  fmt::print("{}", json ? as_json(rows, settings.device) : as_table(rows, settings.device));
  // A peer's failed check is a finding, not a failure of the run.
  const auto is_sound = [](const Row& row) { return row.passed || !row.method.starts_with("headroom"); };
  return std::ranges::all_of(rows, is_sound) ? 0 : 1;
}

}  // namespace
}  // namespace headroom::bench

int main(int argc, char** argv) {
  try {
    return headroom::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "headroom-bench: %s\n", error.what());
    return 2;
  }
}
