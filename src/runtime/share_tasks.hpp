#pragma once

#include <cstddef>
#include <functional>

#include "runtime/execution.hpp"

namespace headroom {

/// Reports progress, and throws once the job is cancelled or another task has failed.
using Checkpoint = std::function<void()>;

using Task = std::function<void(std::size_t index, int thread, const Checkpoint& checkpoint)>;

/// Runs independent tasks on up to `threads` threads, and throws the first failure on the caller's.
void share_tasks(std::size_t count, int threads, const Execution& execution, const Task& task);

}  // namespace headroom
