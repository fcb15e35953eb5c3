// What the subcommands share: how they join the program, and the flags they all take.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/lane.hpp"

namespace headroom::cli {

/// One of these at namespace scope adds a subcommand. `define` declares its flags and sets its callback,
/// which ends in an error of the library when it has no good answer.
struct Command {
  using Define = void (*)(CLI::App& command);
  Command(const char* name, const char* summary, Define define) noexcept;
};

void add_commands(CLI::App& program);

/// Marks a flag that names a file to write. `-` then means standard output, which holds that file alone.
CLI::Option* names_output(const CLI::App& command, CLI::Option* option);

struct CommonFlags {
  std::string device = "auto";
  int threads = 0;
  int sms = 0;
  bool json = false;
  bool quiet = false;
  std::string report;

  void add_to(CLI::App& command);
  /// --report alone, for a command that takes none of the others. A bad path is refused while parsing.
  void add_report_to(CLI::App& command);

  /// Writes the page that --report asks for, if any, from the command's JSON object. Call it after printing,
  /// and before throwing for a failed check.
  void write_report(std::string_view command, const nlohmann::ordered_json& result) const;

  /// Prints the object under --json, and the text otherwise. Then it writes the report.
  void show(std::string_view command, const nlohmann::ordered_json& result, std::string_view text) const;

  /// Fills in the fields that every engine's options have.
  template <class Options>
  void apply_to(Options& options, const std::string& activity) const {
    options.device = Device::parse(device);
    options.threads = threads;
    if (sms > 0) options.lane = split_lanes({{.sms = sms}}, {.device = options.device}).front();
    options.progress = progress(activity);
  }

  /// To standard error, unless --quiet.
  void warn(const std::string& message) const;

  [[nodiscard]] Progress progress(const std::string& activity) const;
};

}  // namespace headroom::cli
