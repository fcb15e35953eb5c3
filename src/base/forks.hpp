// A forked child has one thread, and would wait for ever for a lock that another held. So a fork waits until
// no thread is inside one of our locks, BLAS, MUMPS, or the making of a function's static object.
#pragma once

#include <atomic>
#include <thread>

namespace headroom {

/// A fork on another thread waits while one lives. They nest.
class ForkDelay {
 public:
  ForkDelay() noexcept;
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

/// Lifts this thread's delays while the caller's code runs, which may need what the forking thread holds, as
/// Python's lock. The child then finds the job as if that code had cancelled it.
class ForkWindow {
 public:
  ForkWindow() noexcept;
  ForkWindow(const ForkWindow&) = delete;
  ForkWindow& operator=(const ForkWindow&) = delete;
  ~ForkWindow();

 private:
  int delays_;
};

/// Sleeps until `word` is no longer `seen`, and lets forks pass meanwhile.
void wait_for_change(const std::atomic<int>& word, int seen) noexcept;

/// A mutex that delays forks while it is held, and is free in every child.
class ProcessMutex {
 public:
  void lock() noexcept;
  void unlock() noexcept;

 private:
  std::atomic<int> holder_ = 0;  ///< The generation of the process that holds it.
};

class RecursiveProcessMutex {
 public:
  void lock() noexcept;
  void unlock() noexcept;

 private:
  ProcessMutex mutex_;
  std::atomic<std::thread::id> owner_;
  int depth_ = 0;
};

}  // namespace headroom
