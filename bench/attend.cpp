// Attention on four kinds of batch. `--size` sets the head size. The peers that live in PyTorch are timed
// by attend_peers.py.
#include "headroom/attend.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attention/common/generate.hpp"
#include "attention/common/transfer.hpp"
#include "attention/forward/check.hpp"
#include "attention/forward/job.hpp"
#include "attention/forward/naive.hpp"
#include "benchmark.hpp"
#include "runtime/execution.hpp"

namespace headroom::bench {
namespace {

using attention::BatchShape;
using attention::random_lengths;

struct Case {
  std::string name;
  BatchShape shape;
  bool causal = true;
};

std::vector<int> led_by(int longest, std::vector<int> lengths) {
  lengths.insert(lengths.begin(), longest);
  return lengths;
}

std::vector<Case> gpu_cases() {
  const std::vector<int> dense(4, 8192);
  return {{.name = "short", .shape = {.seqlens_q = random_lengths(2048, 16, 128)}},
          {.name = "mixed", .shape = {.seqlens_q = random_lengths(128, 64, 1024)}},
          {.name = "skewed", .shape = {.seqlens_q = led_by(16384, random_lengths(255, 32, 256))}},
          {.name = "dense", .shape = {.seqlens_q = dense}},
          {.name = "unmasked", .shape = {.seqlens_q = dense}, .causal = false}};
}

std::vector<Case> cpu_cases() {
  const auto shape = [](const std::vector<int>& lengths) {
    return BatchShape{.seqlens_q = lengths, .heads = 4, .type = ElementType::kFloat32};
  };
  return {{.name = "short", .shape = shape(random_lengths(256, 16, 128))},
          {.name = "mixed", .shape = shape(random_lengths(16, 64, 1024))},
          {.name = "skewed", .shape = shape(led_by(2048, random_lengths(31, 32, 256)))},
          {.name = "dense", .shape = shape({2048, 2048})}};
}

std::vector<Case> chosen(const Settings& settings, const std::vector<Case>& cases) {
  std::vector<Case> wanted;
  for (const std::int64_t dim : settings.sizes.empty() ? std::vector<std::int64_t>{128} : settings.sizes) {
    for (Case candidate : cases) {
      candidate.shape.dim = static_cast<int>(dim);
      if (settings.wants(candidate.name)) wanted.push_back(candidate);
    }
  }
  return wanted;
}

/// A case's data on the host, and the rows that describe answers to it.
struct Problem {
  Case spec;
  attention::RandomBatch input{spec.shape};
  attention::OutputBuffer answer{input.batch()};

  [[nodiscard]] Row checked_row(const std::string& method, double seconds) const {
    const BatchShape& shape = spec.shape;
    const auto job = attention::make_job(input.batch(), answer.output(), {.causal = spec.causal});
    const int threads = plan_execution(Request{.device = Device::cpu()}, {}).threads;
    const double operations = attention::count_operations(input.batch(), spec.causal);
    return {.problem = fmt::format("attend {} {} d={}", spec.name, element_name(shape.type), shape.dim),
            .method = method,
            .seconds = seconds,
            .passed = attention::check_sample(job, threads).passed,
            .detail = fmt::format("{:.3g} TFLOP/s", operations / seconds / 1e12)};
  }
};

void run_on_cpu(const Settings& settings, const Record& record) {
  for (const Case& spec : chosen(settings, cpu_cases())) {
    const Problem problem{.spec = spec};
    const AttendBatch batch = problem.input.batch();
    const AttendOutput& output = problem.answer.output();
    const AttendOptions options{.causal = spec.causal, .device = Device::cpu()};
    const double naive = median_seconds(1, [&] { attention::naive_attend(batch, output, options); });
    record(problem.checked_row("naive, threaded", naive));
    std::ranges::fill(problem.answer.out(), std::byte{0xff});
    const double seconds = median_seconds(settings.runs, [&] { attend(batch, output, options); });
    record(problem.checked_row("headroom", seconds));
  }
}

void run_on_gpu(const Settings& settings, const Record& record) {
  constexpr int kLaunches = 10;  // Queued back to back, so that the GPU never waits for the host.
  const GpuQueue queue = gpu_queue(settings.device.index);
  for (const Case& spec : chosen(settings, gpu_cases())) {
    const Problem problem{.spec = spec};
    const attention::UploadedBatch copy(problem.input.batch(), queue);
    const double seconds = median_seconds(settings.runs, [&] {
      for (int launch = 0; launch < kLaunches; ++launch) {
        attend(copy.batch(), copy.output(), {.causal = spec.causal});
      }
      gpu_runtime().synchronize(queue);
    });
    copy.download(problem.answer.output());
    record(problem.checked_row("headroom", seconds / kLaunches));
  }
}

/// The host's time for a warm call on GPU tensors, without the kernel's.
void time_calls(const Settings& settings, const Record& record) {
  constexpr int kCalls = 200;
  if (!settings.wants("call")) return;
  const GpuQueue queue = gpu_queue(settings.device.index);
  const Problem problem{.spec = {.name = "call", .shape = {.seqlens_q = {64}}}};
  const attention::UploadedBatch copy(problem.input.batch(), queue);
  const auto call_often = [&] {
    for (int call = 0; call < kCalls; ++call) attend(copy.batch(), copy.output(), {.causal = true});
  };
  const double seconds = median_seconds(settings.runs, call_often, [&] { gpu_runtime().synchronize(queue); });
  copy.download(problem.answer.output());
  Row row = problem.checked_row("headroom, host time", seconds / kCalls);
  row.detail = "one warm call";
  record(row);
}

const Benchmark kOnCpu("attend", Device::Kind::kCpu, run_on_cpu);
const Benchmark kOnGpu("attend", Device::Kind::kGpu, run_on_gpu);
const Benchmark kCallCost("attend", Device::Kind::kGpu, time_calls);

}  // namespace
}  // namespace headroom::bench
