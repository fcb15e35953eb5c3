#include "common/signals.hpp"

#include <unistd.h>

#include <csignal>
#include <string_view>

#include "io/bytes/unfinished_files.hpp"

namespace headroom::cli {
namespace {

// The program still ends by the signal, so that a shell's loop around it stops too.
void stop(int number) {
  constexpr std::string_view kMessage = "\nheadroom: interrupted; no file was left half written\n";
  io::remove_unfinished_files();
  [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void handle_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // A signal that nohup ignores stays ignored.
    action.sa_handler = stop;
    sigaction(number, &action, nullptr);
  }
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
}

}  // namespace headroom::cli
