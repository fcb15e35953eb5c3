// As it is loaded, OpenBLAS maps a buffer for each core, and under a limit on memory tries that for ever.
// This library is initialised before all others, even the C++ runtime, and puts that off until a solve has
// made sure of the room (linear/dense/cpu/workspace.hpp).
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "linear/dense/cpu/openblas.hpp"

namespace headroom::linear::blas {
namespace {

[[gnu::constructor]] void put_off_buffers() {
  rlimit space{};
  rlimit data{};
  if (getrlimit(RLIMIT_AS, &space) != 0 || getrlimit(RLIMIT_DATA, &data) != 0) return;
  const rlim_t limit = space.rlim_cur < data.rlim_cur ? space.rlim_cur : data.rlim_cur;
  if (limit == RLIM_INFINITY) return;
  if (&blas_server_avail == nullptr || &blas_cpu_number == nullptr || &blas_num_threads == nullptr) return;
  const bool has_started = blas_cpu_number != 0;
  const int cores = get_nprocs_conf();
  // With ample room it starts as ever, for the sake of a program that uses it too.
  if (has_started || 8 * cores * kBufferBytes < static_cast<double>(limit)) return;
  if (openblas_threading() == Threading::kPthreads) blas_cpu_number = blas_num_threads = 1;
  if (openblas_threading() != Threading::kOpenMp) return;
  blas_server_avail = 1;
  if (&blas_omp_number_max != nullptr) blas_omp_number_max = cores;
}

}  // namespace

Threading openblas_threading() {
  return openblas_get_parallel == nullptr ? Threading::kOther
                                          : static_cast<Threading>(openblas_get_parallel());
}

}  // namespace headroom::linear::blas
