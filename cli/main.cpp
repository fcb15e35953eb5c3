#include <fmt/format.h>

#include <memory>
#include <new>

#include "common/command.hpp"
#include "common/progress_line.hpp"
#include "common/signals.hpp"
#include "headroom/error.hpp"
#include "runtime/memory/memory_limit.hpp"

namespace headroom::cli {
namespace {

constexpr int kNoAnswer = 1;
constexpr int kBadInput = 2;
constexpr int kMachineCannot = 3;

int fail(int exit_code, const std::string& message) {
  clear_progress_line();
  std::fputs(("headroom: " + message + '\n').c_str(), stderr);
  return exit_code;
}

/// Shows a flag's value, but not its bounds or the flags that it excludes: those bury the descriptions, and
/// the error names them.
class BriefHelp : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    if (!option->get_option_text().empty()) return ' ' + option->get_option_text();
    if (option->get_type_size() == 0) return "";
    std::string value = option->get_type_name();
    const auto colon = value.find(':');
    if (colon != std::string::npos)
      value = value.ends_with('}') ? value.substr(colon + 1) : value.substr(0, colon);
    if (option->get_positional()) value.clear();
    return value.empty() ? "" : ' ' + value + (option->get_allow_extra_args() ? " ..." : "");
  }
};

int run(int argc, char** argv) {
  CLI::App program("Headroom gets the speed that a machine leaves unused, and proves the answer.",
                   "headroom");
  program.set_version_flag("--version", std::string(version()));
  program.require_subcommand(0, 1);
  program.formatter(std::make_shared<BriefHelp>());
  add_commands(program);
  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return program.exit(request);
  } catch (const CLI::ParseError& error) {
    if (argc > 1 && argv[1][0] != '-' && program.get_subcommands().empty())
      return fail(kBadInput, fmt::format("unknown command '{}'\n\n{}", argv[1], program.help()));
    return fail(kBadInput, fmt::format("{} (see --help)", error.what()));
  }
  return program.get_subcommands().empty() ? fail(kBadInput, "name a command\n\n" + program.help()) : 0;
}

}  // namespace
}  // namespace headroom::cli

int main(int argc, char** argv) {
  namespace cli = headroom::cli;
  cli::handle_signals();
  try {
    headroom::fit_default_threads_to_limit();
    return cli::run(argc, argv);
  } catch (const headroom::InputError& error) {
    return cli::fail(cli::kBadInput, error.what());
  } catch (const headroom::MachineError& error) {
    return cli::fail(cli::kMachineCannot, error.what());
  } catch (const std::bad_alloc&) {
    return cli::fail(cli::kMachineCannot, "too little memory");
  } catch (const std::exception& error) {
    return cli::fail(cli::kNoAnswer, error.what());
  }
}
