// Steps and speed by family of matrix, precision and method of refinement.
#include <fmt/format.h>

#include <array>

#include "cuda/cusolver_peers.hpp"
#include "cuda/solve_system.hpp"
#include "headroom/solve.hpp"
#include "linear/dense/variants.hpp"
#include "runtime/cuda/calls.hpp"
#include "solve_rows.hpp"

namespace headroom::bench {
namespace {

using linear::Spectrum;

struct Family {
  const char* name;
  Spectrum spectrum;
  double condition;
  bool symmetric = false;
};

constexpr std::array kFamilies{Family{"positive-definite-arithmetic-1e4", Spectrum::kArithmetic, 1e4, true},
                               Family{"positive-definite-geometric-1e4", Spectrum::kGeometric, 1e4, true},
                               Family{"geometric-1e2", Spectrum::kGeometric, 1e2},
                               Family{"arithmetic-1e4", Spectrum::kArithmetic, 1e4},
                               Family{"log-uniform-1e4", Spectrum::kLogUniform, 1e4},
                               Family{"clustered-1e4", Spectrum::kClustered, 1e4},
                               Family{"geometric-1e6", Spectrum::kGeometric, 1e6},
                               Family{"geometric-1e8", Spectrum::kGeometric, 1e8}};

Row time_precision(GpuSystem& system, const std::string& family, const SolveOptions& options, int runs) {
  SolveInfo info;
  const double seconds = median_seconds(
      runs, [&] { info = solve_into(system.a, system.b, system.x.view(), options); },
      [&] { fill_uniform(system.x.view(), 3); });
  const auto method =
      fmt::format("headroom {}{} {}", to_string(options.factor),
                  linear::variants().sums_in_fp16 ? " summed in FP16" : "", to_string(options.refine));
  return system.row(family, method, seconds, describe_attempts(info));
}

void compare(GpuSystem& system, const std::string& family, int runs, const Record& record) {
  record(system.row(family, "cuSOLVER FP64", time_cusolver_fp64(system.a, system.b, system.x, runs).seconds));
  record(time_precision(system, family, {}, runs));
  for (const Refine refine : {Refine::kClassic, Refine::kGmres}) {
    for (const Factor factor :
         {Factor::kFp8, Factor::kBf16, Factor::kFp16, Factor::kTf32, Factor::kFp16x3, Factor::kFp32}) {
      record(time_precision(system, family, {.factor = factor, .refine = refine}, runs));
    }
    linear::variants().sums_in_fp16 = true;
    record(time_precision(system, family, {.factor = Factor::kFp16, .refine = refine}, runs));
    linear::variants() = {};
  }
}

void run(const Settings& settings, const Record& record) {
  const cuda::DeviceScope scope(settings.device.index);
  for (const std::int64_t n : settings.sizes.empty() ? std::vector<std::int64_t>{16384} : settings.sizes) {
    GpuSystem system(n, settings.device);
    for (const std::string name : {"dominant", "uniform"}) {
      if (!settings.wants(name)) continue;
      fill_uniform(system.a.view(), 1, name == "dominant" ? static_cast<double>(n) : 0);
      compare(system, name, settings.runs, record);
    }
    for (const Family& family : kFamilies) {
      if (!settings.wants(family.name)) continue;
      system.fill(family.spectrum, family.condition, family.symmetric);
      compare(system, family.name, settings.runs, record);
    }
  }
}

const Benchmark kPrecisions("precisions", Device::Kind::kGpu, run);

}  // namespace
}  // namespace headroom::bench
