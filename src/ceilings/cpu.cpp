// The CPU's ceilings: matrix multiplication by the BLAS that solve uses, and a copy on every thread.
#include <cblas.h>
#include <omp.h>

#include <algorithm>
#include <cstring>

#include "base/forks.hpp"
#include "ceilings/check.hpp"
#include "ceilings/measure.hpp"
#include "ceilings/seeded.hpp"
#include "ceilings/timing.hpp"
#include "linear/dense/cpu/workspace.hpp"
#include "runtime/execution.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::ceilings {
namespace {

constexpr Pace kCpuPace{.warm_seconds = 0.05, .sample_seconds = 0.03};
// Each side of the copy: well past the last cache of a processor with that many threads.
constexpr double kLeastCopyBytes = 256e6;
constexpr double kCopyBytesPerThread = 16e6;

int product_order(int threads) {
  if (threads < 8) return 1024;
  return threads < 64 ? 2048 : 4096;
}

template <class T>
HostBuffer<T> random_matrix(std::size_t order, std::uint64_t seed) {
  HostBuffer<T> matrix(order * order, "the probe's product");
  for (std::size_t i = 0; i < matrix.size(); ++i) matrix.data()[i] = static_cast<T>(random_operand(seed, i));
  return matrix;
}

template <class T>
ProbeProduct measure_product(ProductType type, auto multiply, int threads) {
  const int n = product_order(threads);
  const HostBuffer<T> a = random_matrix<T>(n, 1);
  const HostBuffer<T> b = random_matrix<T>(n, 2);
  const HostBuffer<T> c(a.size(), "the probe's product");
  const Timing timing = time_steadily(kCpuPace, [&](int repeats) {
    // The BLAS takes its thread count from OpenMP's.
    const int callers_threads = omp_get_max_threads();
    omp_set_num_threads(threads);
    for (int i = 0; i < repeats; ++i) {
      multiply(CblasRowMajor, CblasNoTrans, CblasTrans, n, n, n, 1, a.data(), n, b.data(), n, 0, c.data(), n);
    }
    omp_set_num_threads(callers_threads);
  });
  const Matrices matrices{type, n, a.data(), b.data(), c.data()};
  const bool passed = check_product(matrices, std::memcpy);
  return {.type = type,
          .order = n,
          .flops = passed ? matrices.operations() / timing.seconds.median : 0,
          .spread = timing.seconds.spread,
          .passed = passed,
          .reason = passed ? "" : kWrongAnswer};
}

double measure_bandwidth(int threads) {
  const double wanted = std::max(kLeastCopyBytes, kCopyBytesPerThread * threads);
  const auto part = static_cast<std::size_t>(std::min(wanted, available_host_bytes() / 4)) / threads;
  const HostBuffer<std::byte> memory(2 * part * threads, "the probe's copy");
  // Each thread is the first to touch its own part, which puts that on its memory node.
  const auto on_every_part = [&](const auto& work) {
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int i = 0; i < threads; ++i) work(memory.data() + 2 * part * i);
  };
  on_every_part([&](std::byte* from) { std::memset(from, 1, part); });
  const Timing timing = time_steadily(kCpuPace, [&](int repeats) {
    for (int i = 0; i < repeats; ++i)
      on_every_part([&](std::byte* from) { std::memcpy(from + part, from, part); });
  });
  return static_cast<double>(memory.size()) / timing.seconds.median;
}

}  // namespace

CpuProbe measure_cpu(int threads, const Progress& progress) {
  const Execution execution =
      plan_execution(Request{.device = Device::cpu(), .threads = threads, .progress = progress}, {});
  const ForkDelay delay;
  const linear::blas::Workspace workspace(execution.threads);
  CpuProbe cpu{.name = device_name(Device::cpu()), .threads = workspace.threads()};
  execution.report(0);
  cpu.products.push_back(measure_product<double>(ProductType::kFp64, cblas_dgemm, cpu.threads));
  execution.report(0.35);
  cpu.products.push_back(measure_product<float>(ProductType::kFp32, cblas_sgemm, cpu.threads));
  execution.report(0.65);
  cpu.memory_bandwidth = measure_bandwidth(cpu.threads);
  return cpu;
}

}  // namespace headroom::ceilings
