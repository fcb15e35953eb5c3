#include "tools/lanes/study.hpp"

#include <atomic>
#include <future>
#include <limits>
#include <map>

#include "base/random.hpp"
#include "base/stopwatch.hpp"
#include "runtime/execution.hpp"
#include "runtime/lanes/lane_driver.hpp"
#include "tools/lanes/jobs.hpp"
#include "tools/lanes/kernels.hpp"

namespace headroom::tools {
namespace {

constexpr int kUrgent = std::numeric_limits<int>::max();
constexpr int kWarmUpSamples = 50;
constexpr int kLeastBulkRuns = 3;
// At equal priority one sample can take as long as a bulk kernel.
constexpr double kLongestSamplingSeconds = 5;

// Repeats a job on another thread, and times each run.
class Background {
 public:
  Background(const LaneJob& job, const Lane& lane)
      : runs_(std::async(std::launch::async, [this, &job, &lane] {
          std::vector<double> seconds;
          for (; !stopping_; ++finished_) {
            const Stopwatch stopwatch;
            job.run(lane);
            seconds.push_back(stopwatch.seconds());
          }
          return seconds;
        })) {}
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { stopping_ = true; }

  /// A job that has failed counts as having run enough.
  [[nodiscard]] bool has_run_enough() const {
    return finished_ >= kLeastBulkRuns ||
           runs_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  double stop_for_median() {
    stopping_ = true;
    return summarize(runs_.get()).median;
  }

 private:
  std::atomic<bool> stopping_ = false;
  std::atomic<int> finished_ = 0;
  std::future<std::vector<double>> runs_;
};

// A random pause, so that samples fall anywhere among the bulk blocks. It spins: a thread that slept is slow
// for a while, which would be charged to an idle GPU.
void pause(std::size_t sample) {
  const double seconds = 500e-6 + 450e-6 * random_uniform(1, sample);
  for (const Stopwatch stopwatch; stopwatch.seconds() < seconds;) {
  }
}

class Study {
 public:
  Study(const LaneStudyOptions& options, Device device)
      : options_(options),
        critical_(critical_job(options.critical, device)),
        bulk_(bulk_job(options.bulk, device)) {
    const auto& driver = from_module<LaneDriver>();
    whole_ = driver.share(device.index, {});
    equal_ = driver.share(device.index, {});
    urgent_ = driver.share(device.index, {.priority = kUrgent});
    bulk_.run(whole_);
    Background alone(bulk_, whole_);
    while (!alone.has_run_enough()) pause(0);
    bulk_alone_seconds_ = alone.stop_for_median();
  }

  static std::vector<Lane> split(const LaneStudyOptions& options, int sms) {
    return split_lanes({{.sms = sms, .priority = kUrgent}, {}}, options.split);
  }

  /// The arrangement in a lane of that size. It is kept, so that the search reports the samples it judged.
  const Arrangement& in_own_lane(int sms, const std::vector<Lane>& lanes) {
    if (!by_size_.contains(sms)) by_size_[sms] = measure("own lane", lanes[0], lanes[1]);
    return by_size_[sms];
  }

  LaneStudy run(const std::vector<Lane>& lanes) {
    LaneStudy study{.device = whole_.device(),
                    .critical = critical_.description,
                    .bulk = bulk_.description,
                    .critical_sms = lanes[0].sm_count(),
                    .bulk_sms = lanes[1].sm_count(),
                    .passed = critical_.passes(lanes[0]) && bulk_.passes(lanes[1])};
    const auto add = [&](Arrangement arrangement) {
      study.arrangements.push_back(std::move(arrangement));
      Execution{.progress = options_.progress}.report(static_cast<double>(study.arrangements.size()) / 5);
    };
    add(measure("idle", equal_, {}));
    add(measure("equal priority", equal_, whole_));
    add(measure("high priority", urgent_, whole_));
    add(in_own_lane(study.critical_sms, lanes));
    add(measure("own lane, idle", lanes[0], {}));
    return study;
  }

 private:
  Arrangement measure(std::string name, const Lane& lane, const Lane& bulk_lane) const {
    const auto timer = from_module<LaneKernels>().make_timer(gpu_queue(lane.device().index, lane.stream()));
    const auto launch = [&] { critical_.run(lane); };
    // Kernels load on first use, and loading waits for the whole device.
    bulk_.run(bulk_lane ? bulk_lane : whole_);
    for (int i = 0; i < kWarmUpSamples; ++i) timer->seconds(launch);

    std::optional<Background> background;
    if (bulk_lane) background.emplace(bulk_, bulk_lane);
    std::vector<double> on_device;
    std::vector<double> launch_to_sync;
    const Stopwatch sampling;
    const auto has_enough = [&] {
      return std::ssize(on_device) >= options_.samples || sampling.seconds() > kLongestSamplingSeconds;
    };
    do {
      // The two latencies are timed in separate runs, so that neither includes the other's timer.
      pause(2 * on_device.size());
      on_device.push_back(timer->seconds(launch));
      pause(2 * on_device.size() - 1);
      const Stopwatch stopwatch;
      launch();
      lane.synchronize();
      launch_to_sync.push_back(stopwatch.seconds());
    } while (!has_enough() || (background && !background->has_run_enough()));

    Arrangement arrangement{std::move(name), static_cast<int>(on_device.size()), summarize(on_device),
                            summarize(launch_to_sync)};
    if (background) arrangement.bulk_loss = 1 - bulk_alone_seconds_ / background->stop_for_median();
    return arrangement;
  }

  const LaneStudyOptions& options_;
  LaneJob critical_;
  LaneJob bulk_;
  Lane whole_;
  Lane equal_;
  Lane urgent_;
  double bulk_alone_seconds_ = 0;
  std::map<int, Arrangement> by_size_;
};

// The sizes go up to half the GPU, since the bulk job should keep the larger part.
std::vector<int> lane_sizes(Device device, Split split) {
  const SmGrain grain = from_module<LaneDriver>().grain(device.index, split).value();
  std::vector<int> sizes{grain.smallest};
  while (sizes.back() + grain.step <= grain.total / 2) sizes.push_back(sizes.back() + grain.step);
  return sizes;
}

}  // namespace

LaneStudy study_lanes(const LaneStudyOptions& options) {
  const Stopwatch stopwatch;
  std::vector<Lane> lanes = Study::split(options, options.target_p99 ? 1 : options.sms);
  Study study(options, lanes[0].device());
  std::optional<bool> target_met;
  if (options.target_p99) {
    const auto sizes = lane_sizes(lanes[0].device(), options.split.split);
    const auto resplit = [&](int sms) {
      lanes.clear();
      lanes = Study::split(options, sms);
    };
    const auto found = smallest_enough(sizes, [&](int sms) {
      resplit(sms);
      return study.in_own_lane(lanes[0].sm_count(), lanes).launch_to_sync.p99 <= *options.target_p99;
    });
    target_met = found.has_value();
    resplit(found.value_or(sizes.back()));
  }
  LaneStudy result = study.run(lanes);
  result.target_met = target_met;
  result.seconds = stopwatch.seconds();
  return result;
}

}  // namespace headroom::tools
