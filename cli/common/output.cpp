#include "common/output.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "common/progress_line.hpp"
#include "headroom/error.hpp"
#include "runtime/execution.hpp"

namespace headroom::cli {
namespace {

std::string flag_with_standard_output;

}  // namespace

void give_standard_output_to(const std::string& flag) {
  if (!flag_with_standard_output.empty() && flag_with_standard_output != flag) {
    throw InputError(fmt::format("{} and {} cannot both write to standard output: name a file for {}",
                                 flag_with_standard_output, flag, flag));
  }
  flag_with_standard_output = flag;
}

void print(std::string_view text) {
  clear_progress_line();
  std::FILE* stream = flag_with_standard_output.empty() ? stdout : stderr;
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    throw MachineError(fmt::format("cannot write the result: {}", std::generic_category().message(errno)));
  }
}

void print_json(const Json& object) { print(results::json_text(object)); }

std::string describe(Device device) { return fmt::format("{} ({})", to_string(device), device_name(device)); }

}  // namespace headroom::cli
