// What OpenBLAS exports beside BLAS. The addresses are null where another BLAS was linked, or an older one.
#pragma once

extern "C" {

[[gnu::weak]] int openblas_get_parallel();
[[gnu::weak]] int openblas_get_num_threads();
[[gnu::weak]] void openblas_set_num_threads(int threads);
[[gnu::weak]] void* blas_memory_alloc(int position);
[[gnu::weak]] void blas_memory_free(void* buffer);

[[gnu::weak]] extern int blas_cpu_number;
[[gnu::weak]] extern int blas_num_threads;
[[gnu::weak]] extern int blas_omp_number_max;
[[gnu::weak]] extern int blas_server_avail;
}

namespace headroom::linear::blas {

enum class Threading { kOther, kPthreads, kOpenMp };

/// Defined in libheadroom_preload.so. Calling it makes the linker keep that library.
Threading openblas_threading();

/// One buffer of its pool on x86-64. Other processors have smaller ones.
inline constexpr double kBufferBytes = (128 << 20U) + (64 << 10U);

}  // namespace headroom::linear::blas
