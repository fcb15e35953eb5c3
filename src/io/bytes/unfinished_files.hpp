// The temporary files being written, so that a signal handler can remove them.
#pragma once

#include <csignal>

namespace headroom::io {

/// The text must stay where it is until it is forgotten.
void note_unfinished(const char* path) noexcept;
void forget_unfinished(const char* path) noexcept;

/// While one lives, this thread takes no signal and remove_unfinished_files() waits on the others.
class Uninterrupted {
 public:
  Uninterrupted() noexcept;
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();

 private:
  sigset_t blocked_before_{};
};

/// Safe in a signal handler.
void remove_unfinished_files() noexcept;

}  // namespace headroom::io
