#include "linear/dense/cpu/threads.hpp"

#include <pthread.h>

#include <mutex>
#include <utility>

#include "linear/cost.hpp"
#include "linear/dense/cpu/openblas.hpp"

namespace headroom::linear::blas {
namespace {

// OpenBLAS has one thread count for the whole process, so the last scope to end restores it.
ProcessMutex mutex;
int scopes = 0;
thread_local int own_scopes = 0;
int callers_threads = 0;  ///< The count to restore.

[[gnu::constructor]] void forget_others_scopes_in_children() {
  pthread_atfork(nullptr, nullptr, [] { scopes = own_scopes; });
}

void rest_own_pool() {
  const std::scoped_lock lock(mutex);
  ++scopes;
  ++own_scopes;
  if (callers_threads > 0) return;
  callers_threads = openblas_get_num_threads();
  openblas_set_num_threads(1);
}

void resume_own_pool() {
  const std::scoped_lock lock(mutex);
  --own_scopes;
  if (--scopes == 0) openblas_set_num_threads(std::exchange(callers_threads, 0));
}

}  // namespace

bool has_own_pool() { return openblas_threading() == Threading::kPthreads; }

ThreadScope::ThreadScope(int threads, Index order)
    : workspace_(solve_threads(static_cast<double>(order), threads > 0 ? threads : previous_)) {
  if (has_own_pool()) rest_own_pool();
  omp_set_num_threads(workspace_.threads());
}

ThreadScope::~ThreadScope() {
  if (has_own_pool()) resume_own_pool();
  omp_set_num_threads(previous_);
}

}  // namespace headroom::linear::blas
