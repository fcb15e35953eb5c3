#include "common/command.hpp"

#include <fmt/format.h>

#include <map>

#include "common/output.hpp"
#include "common/progress_line.hpp"
#include "io/bytes/destination.hpp"

namespace headroom::cli {
namespace {

struct Entry {
  const char* summary;
  Command::Define define;
};

std::map<std::string, Entry>& commands() {
  static std::map<std::string, Entry> by_name;
  return by_name;
}

}  // namespace

Command::Command(const char* name, const char* summary, Define define) noexcept {
  commands()[name] = {.summary = summary, .define = define};
}

void add_commands(CLI::App& program) {
  for (const auto& [name, entry] : commands()) entry.define(*program.add_subcommand(name, entry.summary));
}

CLI::Option* names_output(const CLI::App& command, CLI::Option* option) {
  return option->transform([&command, option](std::string path) {
    if (path == "-") path = "/dev/stdout";
    if (io::destination_of(path).is_standard_output()) {
      if (command.count("--json") > 0) give_standard_output_to("--json");
      give_standard_output_to(option->get_name());
    }
    return path;
  });
}

void CommonFlags::add_to(CLI::App& command) {
  command.add_option("--device", device, "auto, cpu, gpu or gpu:N; gpu never falls back to the CPU");
  command.add_option("--threads", threads, "CPU threads (default: all cores)");
  command.add_option("--sms", sms, "Run in a lane of this many of the GPU's SMs")
      ->check(CLI::Range(1, 1'000'000));
  command.add_flag("--json", json, "Print one JSON object");
  command.add_flag("--quiet", quiet, "Print no progress or warnings");
  add_report_to(command);
}

void CommonFlags::show(std::string_view command, const Json& result, std::string_view text) const {
  json ? print_json(result) : print(text);
  write_report(command, result);
}

void CommonFlags::warn(const std::string& message) const {
  if (quiet) return;
  clear_progress_line();
  fmt::print(stderr, "headroom: {}\n", message);
}

Progress CommonFlags::progress(const std::string& activity) const {
  return quiet ? Progress() : progress_line(activity);
}

}  // namespace headroom::cli
