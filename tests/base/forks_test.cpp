#include "base/forks.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <mutex>
#include <thread>

namespace headroom {
namespace {

/// A child that hangs is ended, and fails.
bool holds_in_a_child(const auto& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(condition() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Forks, WaitForBusyThreadsToUnlock) {
  RecursiveProcessMutex mutex;
  bool is_half_done = false;
  const auto work = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const std::scoped_lock lock(mutex);
      is_half_done = true;
      mutex.lock();
      mutex.unlock();
      std::this_thread::yield();
      is_half_done = false;
    }
  };
  const std::jthread first(work);
  const std::jthread second(work);
  for (int turn = 0; turn < 20; ++turn) {
    EXPECT_TRUE(holds_in_a_child([&] {
      const std::scoped_lock lock(mutex);
      return !is_half_done;
    }));
  }
}

TEST(Forks, PassThroughAWindowAndFindTheLockFree) {
  ProcessMutex mutex;
  std::latch opened(1);
  std::latch forked(1);
  const std::jthread holder([&] {
    const std::scoped_lock lock(mutex);
    const ForkWindow window;
    opened.count_down();
    forked.wait();
  });
  opened.wait();
  const std::jthread waiter([&] {
    const ForkDelay delay;
    const std::scoped_lock lock(mutex);
  });
  EXPECT_TRUE(holds_in_a_child([&] { return std::unique_lock(mutex).owns_lock(); }));
  forked.count_down();
}

TEST(Forks, DoNotWaitForTheirOwnThread) {
  const ForkDelay delay;
  EXPECT_TRUE(holds_in_a_child([] { return holds_in_a_child([] { return true; }); }));
}

}  // namespace
}  // namespace headroom
