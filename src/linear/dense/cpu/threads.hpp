// One pool of threads for a solve: OpenMP's. The pthreads build of OpenBLAS has a second, and since both spin
// while they wait, taking turns costs whole time slices. So it is set to one thread, and ours split its
// calls.
#pragma once

#include <omp.h>

#include <algorithm>

#include "base/forks.hpp"
#include "linear/dense/cpu/workspace.hpp"
#include "linear/views.hpp"

namespace headroom::linear::blas {

/// Whether BLAS is a build whose threads are not OpenMP's.
bool has_own_pool();

/// Sets the threads of our passes and of BLAS, for a matrix whose longer side is `order`. Every call of BLAS
/// needs one. Throws MachineError where a limit on memory leaves BLAS no room.
class ThreadScope {
 public:
  ThreadScope(int threads, Index order);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

 private:
  int previous_ = omp_get_max_threads();
  ForkDelay delay_;
  Workspace workspace_;
};

/// Calls work(first, count) on all of `lines`: at once where BLAS uses OpenMP itself, or else a share a
/// thread.
void in_shares(Index lines, Index flops_per_line, const auto& work) {
  constexpr Index kFewFlops = Index{1} << 20U;
  if (!has_own_pool() || lines * flops_per_line < kFewFlops) return work(Index{0}, lines);
#pragma omp parallel
  {
    const auto edge = [&](Index share) { return lines * share / omp_get_num_threads(); };
    const Index first = edge(omp_get_thread_num());
    const Index end = edge(omp_get_thread_num() + 1);
    if (end > first) work(first, end - first);
  }
}

}  // namespace headroom::linear::blas
