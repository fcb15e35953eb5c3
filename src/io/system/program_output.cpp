#include "io/system/program_output.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace headroom::io {
namespace {

std::optional<pid_t> start(std::vector<std::string>& command, int output) {
  std::vector<char*> words(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? std::optional(child) : std::nullopt;
}

std::string read_to_end(int input) {
  std::string text;
  std::array<char, 4096> piece{};
  for (;;) {
    const ssize_t count = read(input, piece.data(), piece.size());
    if (count > 0) {
      text.append(piece.data(), count);
    } else if (count == 0 || errno != EINTR) {
      return text;
    }
  }
}

}  // namespace

std::optional<std::string> output_of(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  const auto child = start(command, ends[1]);
  close(ends[1]);
  std::string text = read_to_end(ends[0]);
  close(ends[0]);
  int status = -1;
  if (child) waitpid(*child, &status, 0);
  return status == 0 ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace headroom::io
