#include "tools/payoff/ladder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "base/quartiles.hpp"
#include "headroom/error.hpp"

namespace headroom::tools {
namespace {

constexpr std::size_t kLeastRuns = 3;
constexpr std::size_t kMostRuns = 7;
// Further runs may take only this share of a path's allowance, which keeps time for larger sizes.
constexpr double kShareForMoreRuns = 0.08;
// A passing disturbance outlasts seven short runs, so those go on for this share of the budget.
constexpr double kShareForShortRuns = 0.005;
constexpr std::size_t kMostShortRuns = 63;
// New threads crowd on a few cores, and an idle GPU's clocks are low, so a path's first runs are not timed.
constexpr double kShareToWarmUp = 0.02;
constexpr int kMostWarmUpRuns = 50;
// The last of the budget is spent on estimates that may be this much too low.
constexpr double kRoomAtTheEnd = 1.25;
constexpr double kShareOfALongRun = 0.01;
constexpr double kRoomForTheJob = 1.5;

struct PathState {
  Path path;
  double weight = 0;  ///< Its weight in sharing the time that is left; 0 once it has stopped.
  double size = 0;    ///< The size at which it last ran.
  double run_seconds = 0;
  double other_seconds = 0;  ///< Making the input and checking the answer.
  bool is_refused = false;
};

PayoffTime summary_of(const std::vector<double>& runs) {
  const auto [low, median, high] = quartiles_of(runs);
  return {.seconds = median, .low = low, .high = high, .runs = static_cast<int>(runs.size())};
}

class LadderTimer {
 public:
  LadderTimer(Subject& subject, const LadderOptions& options)
      : subject_(subject),
        options_(options),
        outline_(subject.outline()),
        states_{
            {{Path::kCpu, 2}, {Path::kGpu, options.gpu == GpuUse::kNone ? 0.0 : 1.5}, {Path::kNaive, 1.5}}} {}

  Ladder run() && {
    for (const double size : outline_.sizes) visit(size);
    for (const PathState& state : states_) spend_the_rest(state.path);
    std::erase_if(ladder_.points, [&](const PayoffPoint& point) {
      return point.cpu.runs + point.gpu.runs + point.naive.runs == 0 && point.size != outline_.job_size;
    });
    ladder_.job_size = outline_.job_size;
    if (ladder_.job_size == 0) {
      const double cpu = ladder_.reach(Path::kCpu);
      const double gpu = ladder_.reach(Path::kGpu);
      ladder_.job_size = gpu > 0 ? std::min(cpu, gpu) : cpu;
    }
    ladder_.warm_up_seconds += later_warm_up_;
    return std::move(ladder_);
  }

 private:
  [[nodiscard]] double allowance(const PathState& state) const {
    double weights = 0;
    for (const PathState& other : states_) weights += other.weight;
    return (options_.budget_seconds - options_.clock()) * state.weight / weights;
  }

  // The naive path is so slow that reaching further tells more than repeating itself.
  [[nodiscard]] std::size_t least_runs(Path path, double run_seconds) const {
    return path == Path::kNaive && run_seconds > kShareOfALongRun * options_.budget_seconds ? 1 : kLeastRuns;
  }

  [[nodiscard]] double cost(const PathState& state, double size) const {
    const auto leading = [&](double at) { return subject_.terms(state.path, at).front().amount; };
    const double run_seconds = state.run_seconds * leading(size) / leading(state.size);
    const std::size_t runs = size == outline_.job_size ? 1 : least_runs(state.path, run_seconds);
    const double warm_ups = state.path == Path::kGpu ? 1 : 0;
    return (static_cast<double>(runs) + warm_ups) * run_seconds +
           state.other_seconds * std::pow(size / state.size, outline_.growth);
  }

  /// A path skips sizes that would leave no time for the job's own, and stops at one that takes too long.
  bool takes(PathState& state, double size) const {
    if (state.weight == 0 || state.size == 0) return state.weight > 0;
    const double allowed = allowance(state);
    if (size < outline_.job_size && cost(state, outline_.job_size) <= allowed)
      return cost(state, size) + kRoomForTheJob * cost(state, outline_.job_size) <= allowed;
    if (cost(state, size) > allowed) state.weight = 0;
    return state.weight > 0;
  }

  void visit(double size) {
    PayoffPoint& point = ladder_.points.emplace_back(PayoffPoint{.size = size});
    std::optional<double> preparing;
    for (PathState& state : states_) {
      if (takes(state, size)) attempt(state, point, preparing);
      if (size == outline_.sizes.back()) state.weight = 0;
    }
  }

  /// Spends the time that is left on the sizes that this path lacks: the job's, then the smallest first.
  void spend_the_rest(Path path) {
    const auto fill = [&](PayoffPoint& point) {
      const auto below = timed_.lower_bound({path, point.size});
      if (time_on(path, point).runs > 0 || below == timed_.begin()) return;
      const PathState last = std::prev(below)->second;
      PathState& state = *std::ranges::find(states_, path, &PathState::path);
      if (last.path != path || state.is_refused) return;
      if (kRoomAtTheEnd * cost(last, point.size) > options_.budget_seconds - options_.clock()) return;
      std::optional<double> preparing;
      state.weight = 1;
      attempt(state, point, preparing);
      state.weight = 0;
    };
    const auto job = std::ranges::find(ladder_.points, outline_.job_size, &PayoffPoint::size);
    if (job != ladder_.points.end()) fill(*job);
    std::ranges::for_each(ladder_.points, fill);
  }

  void attempt(PathState& state, PayoffPoint& point, std::optional<double>& preparing) {
    try {
      if (!preparing) preparing = seconds_for([&] { subject_.prepare(point.size); });
      time_on(state.path, point) = measure(state, point.size);
      state.other_seconds += *preparing;
      point.generated = subject_.is_generated();
      timed_.insert_or_assign({state.path, point.size}, state);
    } catch (const MachineError& error) {
      if (!survives(state, point.size, error)) throw;
    } catch (const InputError& error) {
      if (state.path != Path::kGpu || !survives(state, point.size, error)) throw;
    }
  }

  /// Stops a refused path. It returns false if the study needs that path and has no timing of it yet.
  bool survives(PathState& state, double size, const Error& error) {
    if (state.size == 0 && (state.path != Path::kGpu || options_.gpu == GpuUse::kRequired)) return false;
    state.weight = 0;
    state.is_refused = true;
    ladder_.notes.push_back(fmt::format("the {} was not timed from {:g} {} on: {}",
                                        state.path == Path::kGpu ? "GPU" : "CPU", size, outline_.unit,
                                        error.what()));
    return true;
  }

  void warm_up_path(Path path) {
    const double until =
        std::min(options_.clock() + kShareToWarmUp * options_.budget_seconds, options_.budget_seconds);
    for (int run = 0; run < kMostWarmUpRuns && options_.clock() < until; ++run) subject_.time(path);
  }

  PayoffTime measure(PathState& state, double size) {
    const bool on_gpu = state.path == Path::kGpu;
    const double warm_up = on_gpu ? seconds_for([&] { subject_.time(state.path); }) : 0;
    if (state.size == 0 && state.path != Path::kNaive) warm_up_path(state.path);
    const double allowed = allowance(state);
    std::vector<double> runs;
    double spent = 0;
    for (bool goes_on = true; goes_on;) {
      spent += seconds_for([&] { runs.push_back(subject_.time(state.path)); });
      const double share = runs.size() < least_runs(state.path, runs.back()) || size == outline_.sizes.back()
                               ? 1
                               : kShareForMoreRuns;
      const bool is_short = spent < kShareForShortRuns * options_.budget_seconds;
      goes_on =
          runs.size() < (is_short ? kMostShortRuns : kMostRuns) && spent + runs.back() <= share * allowed;
    }
    // The CPU's first run touches fresh memory, and may find another library's threads still spinning.
    if (!on_gpu && runs.size() > kLeastRuns) runs.erase(runs.begin());
    PayoffTime time = summary_of(runs);
    state.other_seconds = seconds_for([&] { time.passed = subject_.check(state.path); });
    if (on_gpu) {
      double& kept = state.size == 0 ? ladder_.warm_up_seconds : later_warm_up_;
      kept = std::max(kept, warm_up - time.high);
    }
    state.size = size;
    state.run_seconds = time.seconds;
    return time;
  }

  double seconds_for(const std::function<void()>& work) const {
    const double start = options_.clock();
    work();
    return options_.clock() - start;
  }

  Subject& subject_;
  const LadderOptions& options_;
  Outline outline_;
  std::array<PathState, 3> states_;
  std::map<std::pair<Path, double>, PathState> timed_;  ///< Each path as it stood after each size.
  Ladder ladder_;
  double later_warm_up_ = 0;  ///< The longest warm-up after the first size, for further kernels and memory.
};

}  // namespace

double Ladder::reach(Path path) const {
  double size = 0;
  for (const PayoffPoint& point : points) size = time_on(path, point).runs > 0 ? point.size : size;
  return size;
}

std::vector<double> spaced_sizes(double smallest, double largest) {
  const int steps = static_cast<int>(std::clamp(std::round(2 * std::log2(largest / smallest)), 0.0, 12.0));
  std::vector<double> sizes;
  for (int step = 0; step < steps; ++step)
    sizes.push_back(smallest * std::pow(largest / smallest, static_cast<double>(step) / steps));
  sizes.push_back(largest);
  return sizes;
}

Ladder climb(Subject& subject, const LadderOptions& options) { return LadderTimer(subject, options).run(); }

}  // namespace headroom::tools
