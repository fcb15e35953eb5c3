#include "base/forks.hpp"

#include <omp.h>
#include <pthread.h>

#include <cstdint>
#include <utility>

namespace headroom {
namespace {

constexpr int kForking = -1;

std::atomic<int> threads_inside;  ///< The threads that delay a fork, or kForking during one.
std::atomic<int> forks_waiting;
int generation = 1;
thread_local int delays = 0;

void enter() {
  for (int inside = threads_inside;;) {
    if (inside == kForking) {
      threads_inside.wait(kForking);
      inside = threads_inside;
    } else if (threads_inside.compare_exchange_weak(inside, inside + 1)) {
      return;
    }
  }
}

// A waiting fork goes first, or busy threads could keep it waiting for ever.
void enter_after_forks() {
  while (const int waiting = forks_waiting) forks_waiting.wait(waiting);
  enter();
}

void leave() {
  if (--threads_inside == 0 && forks_waiting > 0) threads_inside.notify_all();
}

void begin_delay() {
  if (delays++ == 0) enter_after_forks();
}

void end_delay() {
  if (--delays == 0) leave();
}

void before_fork() {
  // The child would inherit GNU OpenMP's pool but not its threads.
  omp_pause_resource_all(omp_pause_soft);
  ++forks_waiting;
  if (delays > 0) leave();
  for (int inside = 0; !threads_inside.compare_exchange_strong(inside, kForking); inside = 0)
    threads_inside.wait(inside);
}

void in_parent() {
  threads_inside = delays > 0 ? 1 : 0;
  threads_inside.notify_all();
  --forks_waiting;
  forks_waiting.notify_all();
}

void in_child() {
  threads_inside = delays > 0 ? 1 : 0;
  forks_waiting = 0;
  ++generation;
}

// Later than OpenBLAS's, so ours runs first: that one frees the buffers which a running solve would still
// use.
[[gnu::constructor]] void handle_forks() { pthread_atfork(before_fork, in_parent, in_child); }

}  // namespace

ForkDelay::ForkDelay() noexcept { begin_delay(); }

ForkDelay::~ForkDelay() { end_delay(); }

ForkWindow::ForkWindow() noexcept : delays_(std::exchange(delays, 0)) {
  if (delays_ > 0) leave();
}

ForkWindow::~ForkWindow() {
  if (delays_ > 0) enter_after_forks();
  delays = delays_;
}

void wait_for_change(const std::atomic<int>& word, int seen) noexcept {
  if (delays > 0) leave();
  word.wait(seen);
  // It does not yield to a waiting fork, since a thread that the fork waits for may be waiting for this one.
  if (delays > 0) enter();
}

void ProcessMutex::lock() noexcept {
  begin_delay();
  while (holder_.exchange(generation) == generation) wait_for_change(holder_, generation);
}

void ProcessMutex::unlock() noexcept {
  holder_ = 0;
  holder_.notify_all();
  end_delay();
}

void RecursiveProcessMutex::lock() noexcept {
  if (owner_ != std::this_thread::get_id()) {
    mutex_.lock();
    owner_ = std::this_thread::get_id();
    depth_ = 0;
  }
  ++depth_;
}

void RecursiveProcessMutex::unlock() noexcept {
  if (--depth_ > 0) return;
  owner_ = std::thread::id();
  mutex_.unlock();
}

}  // namespace headroom

// The compiler locks around the making of each static object in a function. The linker sends those calls
// here. NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(hidden)
extern "C" {

[[gnu::visibility("default")]] int __real___cxa_guard_acquire(std::int64_t* guard);
[[gnu::visibility("default")]] void __real___cxa_guard_release(std::int64_t* guard);
[[gnu::visibility("default")]] void __real___cxa_guard_abort(std::int64_t* guard);

int __wrap___cxa_guard_acquire(std::int64_t* guard) {
  // It does not yield to a waiting fork, which may be waiting for the leader of this thread's team.
  if (headroom::delays++ == 0) headroom::enter();
  const int must_make = __real___cxa_guard_acquire(guard);
  if (must_make == 0) headroom::end_delay();
  return must_make;
}

void __wrap___cxa_guard_release(std::int64_t* guard) {
  __real___cxa_guard_release(guard);
  headroom::end_delay();
}

void __wrap___cxa_guard_abort(std::int64_t* guard) {
  __real___cxa_guard_abort(guard);
  headroom::end_delay();
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
