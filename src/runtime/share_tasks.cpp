#include "runtime/share_tasks.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "headroom/error.hpp"

namespace headroom {

void share_tasks(std::size_t count, int threads, const Execution& execution, const Task& task) {
  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> finished = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
#pragma omp parallel num_threads(std::clamp<std::size_t>(count, 1, threads))
  try {
    const int thread = omp_get_thread_num();
    const Checkpoint checkpoint = [&, thread] {
      if (failed) throw Cancelled();
      const bool is_callers = thread == 0;
      if (is_callers) execution.report(static_cast<double>(finished) / static_cast<double>(count));
    };
    checkpoint();
    for (std::size_t index = next++; index < count; index = next++) {
      task(index, thread, checkpoint);
      ++finished;
      checkpoint();
    }
  } catch (...) {
    if (!failed.exchange(true)) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace headroom
