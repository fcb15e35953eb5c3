#include "runtime/memory/memory_limit.hpp"

#include <fmt/format.h>
#include <omp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "base/units.hpp"
#include "headroom/error.hpp"

namespace headroom {
namespace {

std::atomic<bool> is_limited;

double openmp_stack_bytes() {
  const char* setting = std::getenv("OMP_STACKSIZE");
  if (setting == nullptr) return stack_bytes();
  char* unit = nullptr;
  const double number = std::strtod(setting, &unit);
  while (*unit == ' ') ++unit;
  const std::size_t power = std::string_view("bkmg").find(static_cast<char>(std::tolower(*unit)));
  return number > 0 ? number * std::pow(1024, power == std::string_view::npos ? 1 : power) : stack_bytes();
}

}  // namespace

double memory_limit() {
  rlim_t lowest = RLIM_INFINITY;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) lowest = std::min(lowest, limit.rlim_cur);
  }
  if (is_limited != (lowest != RLIM_INFINITY)) is_limited = lowest != RLIM_INFINITY;
  return lowest == RLIM_INFINITY ? std::numeric_limits<double>::infinity() : static_cast<double>(lowest);
}

bool is_memory_limited() { return is_limited; }

bool fits_limit(double bytes) {
  const double limit = memory_limit();
  if (std::isinf(limit)) return true;
  if (bytes > limit) return false;
  const auto size = static_cast<std::size_t>(bytes + kSpareBytes);
  void* trial =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return trial != MAP_FAILED && munmap(trial, size) == 0;
}

int threads_within_limit(int wanted) {
  const double limit = memory_limit();
  if (std::isinf(limit)) return wanted;
  if (!fits_limit(0))
    throw MachineError(fmt::format("too little memory: the limit of {} is used up", format_bytes(limit)));
  if (wanted == 1 || omp_in_parallel() != 0) return wanted;
  // Beside its stack, each thread gets a heap from malloc. Half of the limit is left for the job.
  constexpr double kHeapBytes = 64 << 20U;
  const double each = openmp_stack_bytes() + kHeapBytes;
  int threads = static_cast<int>(std::min<double>(wanted, 1 + limit / 2 / each));
  while (threads > 1 && !fits_limit((threads - 1) * each)) threads = threads * 3 / 4;
#pragma omp parallel num_threads(threads)
  {
#pragma omp barrier
  }
  return threads;
}

void fit_default_threads_to_limit() { omp_set_num_threads(threads_within_limit(omp_get_max_threads())); }

double stack_bytes() {
  pthread_attr_t attributes;
  std::size_t size = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_destroy(&attributes);
  return static_cast<double>(size);
}

}  // namespace headroom
