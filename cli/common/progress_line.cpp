#include "common/progress_line.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "base/stopwatch.hpp"

namespace headroom::cli {
namespace {

constexpr double kRedrawSeconds = 0.25;

bool& line_is_drawn() {
  static bool drawn = false;
  return drawn;
}

}  // namespace

Progress progress_line(const std::string& activity) {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [activity, since_drawn = Stopwatch()](double share) mutable {
    if (since_drawn.seconds() >= kRedrawSeconds) {
      fmt::print(stderr, "\r\x1b[K{} {:3.0f}%", activity, 100 * share);
      line_is_drawn() = true;
      since_drawn = Stopwatch();
    }
    return true;
  };
}

void clear_progress_line() {
  if (std::exchange(line_is_drawn(), false)) fmt::print(stderr, "\r\x1b[K");
}

}  // namespace headroom::cli
