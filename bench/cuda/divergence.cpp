// The divergence study: one kernel under three orders of its queries, and the product's, on the same batches.
// `divergence` times them. `divergence-once` launches each a single time, for divergence.py to profile.
#include <fmt/format.h>

#include <array>
#include <functional>
#include <string>

#include "attention/common/generate.hpp"
#include "attention/common/transfer.hpp"
#include "attention/forward/check.hpp"
#include "base/stopwatch.hpp"
#include "benchmark.hpp"
#include "cuda/divergence_kernel.hpp"
#include "divergence_thread.hpp"
#include "headroom/attend.hpp"
#include "runtime/execution.hpp"

namespace headroom::bench {
namespace {

constexpr int kSequences = 128;
constexpr int kHeads = 8;
constexpr int kProductLaunches =
    20;  // Queued back to back: one is so short that the host's share would show.

struct Spread {
  const char* name;
  int shortest;
  int longest;
};

struct Ordering {
  const char* name;
  Order (*make)(Offsets);
};

constexpr std::array kSpreads{Spread{"equal", 544, 544}, Spread{"narrow", 304, 784},
                              Spread{"wide", 64, 1024}};
constexpr std::array kOrderings{Ordering{"naive", naive_order}, Ordering{"strided", strided_order},
                                Ordering{"regrouped", regrouped_order}};

enum class Launches : std::uint8_t { kRepeated, kOne };

/// One spread's batch, on the host and on the GPU.
class Study {
 public:
  Study(const Spread& spread, const Settings& settings, Launches launches)
      : problem_(fmt::format("lengths {} to {}", spread.shortest, spread.longest)),
        runs_(settings.runs),
        launches_(launches),
        queue_(gpu_queue(settings.device.index)),
        input_({.seqlens_q = attention::random_lengths(kSequences, spread.shortest, spread.longest),
                .heads = kHeads,
                .dim = kStudyDim}),
        answer_(input_.batch()),
        copy_(input_.batch(), queue_) {}

  [[nodiscard]] Row thread_per_query(const Ordering& ordering) const {
    const Offsets offsets = input_.batch().cu_seqlens_q;
    const Order order = ordering.make(offsets);
    const DeviceBuffer<Query> uploaded(queue_, order);
    const auto job = attention::make_job(copy_.batch(), copy_.output(), {.causal = true});
    const int longest = longest_of(offsets);
    Row row = checked_row(ordering.name, 1, [&] {
      launch_thread_per_query(job, {uploaded.data(), uploaded.size()}, longest, queue_);
    });
    const double lanes = expected_lanes(order);
    row.detail = fmt::format("{:.1f} active lanes expected", lanes);
    row.figures["expected_lanes"] = {lanes};
    return row;
  }

  [[nodiscard]] Row product() const {
    std::string_view method;
    Row row = checked_row("headroom", kProductLaunches,
                          [&] { method = attend(copy_.batch(), copy_.output(), {.causal = true}).method; });
    row.detail = method;
    return row;
  }

 private:
  /// So that no kernel passes on the answer of the one before it.
  void poison_output() const {
    gpu_runtime().fill(queue_, copy_.output().out.data, 0xff, answer_.out().size_bytes());
    gpu_runtime().fill(queue_, copy_.output().lse, 0xff, answer_.lse().size_bytes());
    gpu_runtime().synchronize(queue_);
  }

  [[nodiscard]] double seconds_of(int repeats, const std::function<void()>& launch) const {
    const auto run = [&](int count) {
      for (int i = 0; i < count; ++i) launch();
      gpu_runtime().synchronize(queue_);
    };
    if (launches_ == Launches::kRepeated) return median_seconds(runs_, [&] { run(repeats); }) / repeats;
    const Stopwatch stopwatch;
    run(1);
    return stopwatch.seconds();
  }

  [[nodiscard]] Row checked_row(const char* method, int repeats, const std::function<void()>& launch) const {
    poison_output();
    const double seconds = seconds_of(repeats, launch);
    copy_.download(answer_.output());
    const auto job = attention::make_job(input_.batch(), answer_.output(), {.causal = true});
    const int threads = plan_execution(Request{.device = Device::cpu()}, {}).threads;
    return {.problem = problem_,
            .method = method,
            .seconds = seconds,
            .passed = attention::check_sample(job, threads).passed};
  }

  std::string problem_;
  int runs_;
  Launches launches_;
  GpuQueue queue_;
  attention::RandomBatch input_;
  attention::OutputBuffer answer_;
  attention::UploadedBatch copy_;
};

template <Launches kHow>
void run_study(const Settings& settings, const Record& record) {
  for (const Spread& spread : kSpreads) {
    if (!settings.wants(spread.name)) continue;
    const Study study(spread, settings, kHow);
    for (const Ordering& ordering : kOrderings) record(study.thread_per_query(ordering));
    record(study.product());
  }
}

const Benchmark kTimed("divergence", Device::Kind::kGpu, run_study<Launches::kRepeated>);
const Benchmark kOnce("divergence-once", Device::Kind::kGpu, run_study<Launches::kOne>);

}  // namespace
}  // namespace headroom::bench
