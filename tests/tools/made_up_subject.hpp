// An engine's real ladder and terms, with made-up timings on a clock of its own.
#pragma once

#include <functional>
#include <memory>

#include "base/random.hpp"
#include "tools/payoff/study.hpp"

namespace headroom::tools {

inline const Execution kMadeUpExecution{.device = Device::gpu(), .threads = 16, .queue = {.sm_count = 132}};

class MadeUpSubject final : public Subject {
 public:
  using Seconds = std::function<double(Path path, double size)>;

  MadeUpSubject(std::unique_ptr<Subject> real, Seconds seconds)
      : real_(std::move(real)), seconds_(std::move(seconds)) {}

  double noise = 0;  ///< Each run is off by up to this share.
  double first_gpu_run_seconds = 0.3;
  double failing_size = 0;

  [[nodiscard]] Setting setting() const {
    const auto products = [](double flops) {
      return std::vector<ProbeProduct>{{.type = ProductType::kFp64, .flops = flops / 10},
                                       {.type = ProductType::kFp32, .flops = flops / 5},
                                       {.type = ProductType::kFp16, .flops = flops}};
    };
    return {.execution = kMadeUpExecution,
            .gpu = {.name = "Made-up GPU",
                    .compute_capability = 90,
                    .sm_count = 132,
                    .memory_bytes = 80'000'000'000,
                    .fp64_ratio = 2},
            .open_seconds = 0.1,
            .clock = [this] { return now_; },
            .probe_cpu = [=] { return CpuProbe{.memory_bandwidth = 1e11, .products = products(1e13)}; },
            .probe_gpu =
                [=](ProductType) {
                  return GpuProbe{
                      .memory_bandwidth = 3e12, .upload_bandwidth = 5e10, .products = products(7e14)};
                }};
  }

  [[nodiscard]] Outline outline() const override { return real_->outline(); }
  [[nodiscard]] Rung rung(double size) const override { return real_->rung(size); }
  [[nodiscard]] std::vector<FitTerm> terms(Path path, double size) const override {
    return real_->terms(path, size);
  }
  [[nodiscard]] bool is_generated() const override { return true; }
  void prepare(double size) override { size_ = size; }
  bool check(Path path) override { return path != Path::kGpu || size_ != failing_size; }

  double time(Path path) override {
    const double seconds = seconds_(path, size_) * (1 + noise * random_uniform(1, runs_++));
    now_ += seconds + (path == Path::kGpu ? std::exchange(first_gpu_run_seconds, 0) : 0);
    return seconds;
  }

 private:
  std::unique_ptr<Subject> real_;
  Seconds seconds_;
  double size_ = 0;
  double now_ = 0;
  std::uint64_t runs_ = 0;
};

}  // namespace headroom::tools
