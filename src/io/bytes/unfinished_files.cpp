#include "io/bytes/unfinished_files.hpp"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>

namespace headroom::io {
namespace {

// A command writes only a few files at once. If one finds no slot, a signal leaves it behind.
std::array<std::atomic<const char*>, 16> paths;
std::atomic<int> uninterrupted;

void replace_first(const char* from, const char* to) {
  for (auto& slot : paths) {
    if (const char* expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

}  // namespace

void note_unfinished(const char* path) noexcept { replace_first(nullptr, path); }

void forget_unfinished(const char* path) noexcept { replace_first(path, nullptr); }

Uninterrupted::Uninterrupted() noexcept {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &blocked_before_);
  ++uninterrupted;
}

Uninterrupted::~Uninterrupted() {
  --uninterrupted;
  pthread_sigmask(SIG_SETMASK, &blocked_before_, nullptr);
}

void remove_unfinished_files() noexcept {
  while (uninterrupted > 0) poll(nullptr, 0, 1);
  for (const auto& slot : paths) {
    if (const char* path = slot.load()) unlink(path);
  }
}

}  // namespace headroom::io
