#include "benchmark.hpp"

#include <algorithm>

#include "base/quartiles.hpp"
#include "base/stopwatch.hpp"

namespace headroom::bench {

bool Settings::wants(const std::string& name) const {
  return cases.empty() || std::ranges::find(cases, name) != cases.end();
}

Benchmark::Benchmark(const char* benchmark_name, Device::Kind device_kind, Run run_benchmark) noexcept
    : name(benchmark_name), kind(device_kind), run(run_benchmark) {
  benchmarks().push_back(this);
}

std::vector<const Benchmark*>& benchmarks() {
  static std::vector<const Benchmark*> all;
  return all;
}

double median_seconds(int runs, const std::function<void()>& work, const std::function<void()>& reset) {
  std::vector<double> seconds;
  for (int run = 0; run <= runs; ++run) {
    if (reset) reset();
    const Stopwatch stopwatch;
    work();
    if (run > 0) seconds.push_back(stopwatch.seconds());
  }
  return median_of(seconds);
}

}  // namespace headroom::bench
