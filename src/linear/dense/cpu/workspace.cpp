#include "linear/dense/cpu/workspace.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "base/forks.hpp"
#include "base/units.hpp"
#include "headroom/error.hpp"
#include "linear/dense/cpu/openblas.hpp"
#include "linear/dense/cpu/threads.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/memory/memory_limit.hpp"

namespace headroom::linear::blas {
namespace {

struct Claim {
  int threads = 0;
  int buffers = 0;
};

thread_local Claim own_claim;
std::atomic<int> claimed_buffers;
ProcessMutex mutex;
int kept_buffers = 0;

[[gnu::constructor]] void forget_others_claims_in_children() {
  pthread_atfork(nullptr, nullptr, [] { claimed_buffers = own_claim.buffers; });
}

/// Whether the pool has `count` buffers, of which running solves have claimed `others`.
bool fill_pool(int count, int others) {
  // Never destroyed: a caller's static object may run a job as the process ends.
  static auto& mapped = *new std::set<void*>();
  const auto missing = [&] { return count - static_cast<int>(mapped.size()); };
  if (missing() <= 0) return true;
  // Half of the limit is left for the matrix.
  if (count > 1 && count * kBufferBytes > memory_limit() / 2) return false;
  // While we hold the idle ones, running solves may map more.
  if (!fits_limit((missing() + others) * kBufferBytes)) return false;
  std::vector<void*> held;
  held.reserve(count);
  while (missing() > 0 && fits_limit(kBufferBytes)) mapped.insert(held.emplace_back(blas_memory_alloc(0)));
  std::ranges::for_each(held, blas_memory_free);
  return missing() <= 0;
}

Claim claim_buffers(int wanted_threads) {
  while (true) {
    std::unique_lock lock(mutex);
    const int others = claimed_buffers;
    for (int threads = wanted_threads; threads > 0; --threads) {
      // OpenBLAS takes one for each caller, and keeps one for each thread of its largest OpenMP team.
      const int callers = has_own_pool() ? threads : 1;
      const int kept = threads > callers ? std::max(kept_buffers, threads) : kept_buffers;
      if (!fill_pool(kept + others + callers, others)) continue;
      kept_buffers = kept;
      claimed_buffers += callers;
      return {.threads = threads, .buffers = callers};
    }
    lock.unlock();
    if (others == 0) {
      throw MachineError(fmt::format("too little memory: OpenBLAS needs {}, and {} is available",
                                     format_bytes(kBufferBytes), format_bytes(available_host_bytes())));
    }
    wait_for_change(claimed_buffers, others);
  }
}

}  // namespace

Workspace::Workspace(int wanted_threads) : threads_(wanted_threads) {
  if (!is_memory_limited()) return;
  if (own_claim.threads > 0) {
    threads_ = std::min(threads_, own_claim.threads);
    return;
  }
  threads_ = threads_within_limit(threads_);
  if (blas_memory_alloc == nullptr || blas_memory_free == nullptr) return;
  own_claim = claim_buffers(threads_);
  threads_ = own_claim.threads;
  has_claim_ = true;
}

Workspace::~Workspace() {
  if (!has_claim_) return;
  claimed_buffers -= std::exchange(own_claim, {}).buffers;
  claimed_buffers.notify_all();
}

}  // namespace headroom::linear::blas
