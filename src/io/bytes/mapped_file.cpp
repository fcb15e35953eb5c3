#include "io/bytes/mapped_file.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <utility>

#include "base/forks.hpp"
#include "headroom/error.hpp"

namespace headroom::io {

/// Watches are reused but never freed, since the signal handler may walk them at any moment.
struct MappedFile::Watch {
  std::atomic<char*> begin;
  std::atomic<std::size_t> size;
  std::atomic<bool> has_failed;
  Watch* next = nullptr;
  Watch* next_idle = nullptr;
};

namespace {

using Watch = MappedFile::Watch;

ProcessMutex mutex;
std::atomic<Watch*> watches;
Watch* idle_watches = nullptr;
int open_files = 0;
struct sigaction hosts_action;

bool fill_with_zeros(const void* address) {
  for (Watch* watch = watches; watch != nullptr; watch = watch->next) {
    char* const begin = watch->begin;
    const std::size_t size = watch->size;
    const auto offset = reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(begin);
    if (begin == nullptr || offset >= size || watch->begin != begin) continue;
    watch->has_failed = true;
    const std::size_t kept = offset - offset % getpagesize();
    return mmap(begin + kept, size - kept, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
           MAP_FAILED;
  }
  return false;
}

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  const bool is_fault = info->si_code > 0;
  if (is_fault && fill_with_zeros(info->si_addr)) return;
  // The address is in none of our files. A real fault is raised again once the handler returns.
  sigaction(number, &hosts_action, nullptr);
  if (!is_fault) std::raise(number);
}

// Signals belong to the program, so the library handles SIGBUS only while it has a file mapped.
Watch* start_watching() {
  const std::scoped_lock lock(mutex);
  if (idle_watches == nullptr) watches = idle_watches = new Watch{.next = watches};
  if (open_files++ == 0) {
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &hosts_action);
  }
  return std::exchange(idle_watches, idle_watches->next_idle);
}

void stop_watching(Watch* watch) {
  watch->begin = nullptr;
  const std::scoped_lock lock(mutex);
  watch->next_idle = std::exchange(idle_watches, watch);
  if (--open_files > 0) return;
  struct sigaction action{};
  sigaction(SIGBUS, nullptr, &action);
  if (action.sa_sigaction == on_bus_error) sigaction(SIGBUS, &hosts_action, nullptr);
}

}  // namespace

MappedFile::MappedFile(int descriptor, const struct stat& status, const std::string& name)
    : name_(name), status_(status), watch_(start_watching()) {
  const auto size = static_cast<std::size_t>(status.st_size);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) return;
  bytes_ = {static_cast<const char*>(memory), size};
  watch_->has_failed = false;
  watch_->size = size;
  watch_->begin = static_cast<char*>(memory);
}

MappedFile::~MappedFile() {
  stop_watching(watch_);
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::require_unchanged() const {
  // The file is checked by name, since a merge may have more shards than a process has descriptors.
  struct stat now{};
  if (stat(name_.c_str(), &now) != 0 || now.st_dev != status_.st_dev || now.st_ino != status_.st_ino)
    now = status_;
  if (watch_->has_failed || now.st_size < status_.st_size)
    throw InputError(name_ + ": the file was cut short while it was in use");
  const bool was_written =
      now.st_mtim.tv_sec != status_.st_mtim.tv_sec || now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec;
  if (was_written && now.st_size == status_.st_size)
    throw InputError(name_ + ": the file was changed while it was in use");
}

}  // namespace headroom::io
