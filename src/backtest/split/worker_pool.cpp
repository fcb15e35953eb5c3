#include "backtest/split/worker_pool.hpp"

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <map>
#include <thread>
#include <utility>

#include "backtest/driver.hpp"
#include "backtest/split/scheduler.hpp"
#include "base/stopwatch.hpp"
#include "headroom/error.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/memory/memory_limit.hpp"

namespace headroom::backtest {
namespace {

constexpr std::size_t kMostWorkers = 256;

std::vector<Execution> workers_of(const Job& job, const SweepOptions& options, const Spread& spread) {
  const std::size_t count = spread.devices.size() + spread.lanes.size();
  if (count == 0) return {plan_sweep(job, options)};
  if (count > kMostWorkers)
    throw InputError(fmt::format("there are {} devices and lanes, and the limit is {}", count, kMostWorkers));
  if (options.device.kind != Device::Kind::kAuto || options.lane || options.stream != nullptr)
    throw InputError("give several devices or lanes, or one device, lane or stream, not both");
  std::vector<Request> requests;
  for (const Device device : spread.devices)
    requests.push_back({.device = device, .threads = options.threads});
  for (const Lane& lane : spread.lanes)
    requests.push_back({.device = lane.device(), .threads = options.threads, .lane = lane});
  for (const Request& request : requests) {
    if (request.device.kind == Device::Kind::kAuto || request.device.kind != requests[0].device.kind)
      throw InputError("the devices of a sweep must be all GPUs or all cpu");
  }
  std::vector<Execution> workers;
  for (const Request& request : requests) {
    Execution& worker = workers.emplace_back(plan_execution(request, {}));
    worker.threads = std::max(1, worker.threads / static_cast<int>(count));
  }
  return workers;
}

/// A Lane cuts time into the same pieces as its whole GPU, so that using lanes changes no digit.
Capacity whole_capacity(const Kernels& kernels, const Execution& worker) {
  Capacity capacity = kernels.capacity;
  if (!worker.device.is_gpu()) return capacity;
  for (int* tasks : {&capacity.walk_tasks, &capacity.stop_tasks})
    *tasks = *tasks / worker.queue.sm_count * gpu_info(worker.device.index).sm_count;
  return capacity;
}

/// Takes pieces as the workers finish them, and hands them to one reader in the order of their rows.
class ReorderBuffer {
 public:
  ReorderBuffer(std::size_t first_row, std::size_t most_waiting)
      : due_(first_row), most_waiting_(most_waiting) {}

  /// Waits while too many are ahead of their turn, so that one slow device does not fill the memory.
  void put(std::size_t first_row, Piece piece) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopped_ || first_row == due_ || waiting_.size() < most_waiting_; });
    waiting_.emplace(first_row, std::move(piece));
    changed_.notify_all();
  }

  /// Returns nothing after 50 ms without the next piece. Rethrows a worker's exception.
  std::optional<Piece> take() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::milliseconds(50),
                      [&] { return stopped_ || waiting_.contains(due_); });
    auto found = waiting_.extract(due_);
    if (!found && failure_) std::rethrow_exception(failure_);
    if (!found) return std::nullopt;
    due_ += found.mapped().rows.size();
    changed_.notify_all();
    return std::move(found.mapped());
  }

  void stop(const std::exception_ptr& failure) {
    const std::scoped_lock lock(mutex_);
    if (!stopped_.exchange(true)) failure_ = failure;
    changed_.notify_all();
  }

  [[nodiscard]] bool is_stopped() const { return stopped_; }

  /// It includes the finished share of pieces that are still running.
  std::atomic<double> rows_done = 0;

 private:
  std::size_t due_;
  std::size_t most_waiting_;
  std::map<std::size_t, Piece> waiting_;
  std::atomic<bool> stopped_ = false;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// A worker's loop. `kernels` is unused for a task without a plan.
void run_worker(const Job& job, Execution worker, Kernels& kernels, Scheduler& scheduler,
                ReorderBuffer& finished) {
  while (!finished.is_stopped()) {
    const Task task = scheduler.next();
    if (task.rows.size() == 0) return;
    double counted = 0;
    worker.progress = [&](double share) {
      finished.rows_done += (share - counted) * static_cast<double>(task.rows.size());
      counted = share;
      return !finished.is_stopped();
    };
    Piece piece{std::vector<Metrics>(task.rows.size()), worker.device};
    if (task.plan) {
      run_plan(job, *task.plan, kernels, [&](double share) { worker.report(share); }, piece.rows);
    } else {
      run_apart(job, worker, task.rows, piece.rows);
    }
    worker.progress(1);
    finished.put(task.rows.first, std::move(piece));
  }
}

}  // namespace

WorkerPool::WorkerPool(const Job& job, const SweepOptions& options, const Spread& spread)
    : job_(job), workers_(workers_of(job, options, spread)), saves_(!spread.resume.empty()) {}

std::size_t WorkerPool::piece_rows(Range range) const {
  const std::size_t fair_share = ceil_div(range.size(), workers_.size());
  if (runs_apart(job_, device())) {
    constexpr std::size_t kPartsOfAThread = 4;
    const std::size_t part = part_rows(job_.grid());
    if (!saves_ && workers_.size() == 1) return range.end;
    if (device().is_gpu()) return fair_share;
    return std::min(round_up(fair_share, part), part * kPartsOfAThread * workers_.front().threads);
  }
  if (!saves_ || device().is_gpu()) return fair_share;
  // Each piece computes its indicators anew, so only a batch that would take long is cut for a checkpoint.
  constexpr std::size_t kCombinationBars = 20'000'000'000;
  constexpr std::size_t kLeastRows = 4096;
  return std::min(fair_share, std::max(kLeastRows, kCombinationBars / job_.market().bars));
}

void WorkerPool::run(Range range, const Progress& progress, const Take& take) {
  Execution first = workers_.front();
  Range left = range;
  run_or_fall_back(first, [&] {
    workers_.front() = first;
    const double fresh = static_cast<double>(left.size()) / std::max(1.0, static_cast<double>(range.size()));
    const auto report = [&](double share) { return !progress || progress(1 - fresh * (1 - share)); };
    run_workers(left, report, [&](const Piece& piece) {
      // A full disk is not the GPU's failure, and the piece must not be written twice.
      const bool may_fall_back = std::exchange(first.may_fall_back, false);
      take(piece);
      first.may_fall_back = may_fall_back;
      left.first += piece.rows.size();
    });
  });
}

void WorkerPool::run_workers(Range range, const Progress& progress, const Take& take) const {
  if (range.size() == 0) return;
  Stopwatch since_piece;
  std::vector<Kernels> kernels(workers_.size());
  std::optional<Capacity> capacity;
  if (!runs_apart(job_, device())) {
    for (std::size_t i = 0; i < workers_.size(); ++i) kernels[i] = make_kernels(job_.feed(), workers_[i]);
    capacity = whole_capacity(kernels.front(), workers_.front());
  }
  Scheduler scheduler(job_, range, piece_rows(range), capacity);
  ReorderBuffer finished(range.first, 2 * workers_.size());
  const auto work = [&](std::size_t i) {
    try {
      Execution worker = workers_[i];
      worker.threads = threads_within_limit(worker.threads);
      run_worker(job_, worker, kernels[i], scheduler, finished);
    } catch (...) {
      finished.stop(std::current_exception());
    }
  };
  const Execution caller{.progress = progress};
  require_host_memory(static_cast<double>(workers_.size()) * stack_bytes(), "a thread for each device");
  std::vector<std::jthread> threads;
  try {
    for (std::size_t i = 0; i < workers_.size(); ++i) threads.emplace_back(work, i);
    for (std::size_t taken = 0; taken < range.size();) {
      if (std::optional<Piece> piece = finished.take()) {
        piece->seconds = std::exchange(since_piece, Stopwatch()).seconds();
        take(*piece);
        taken += piece->rows.size();
      }
      caller.report(std::min(1.0, finished.rows_done / static_cast<double>(range.size())));
    }
  } catch (...) {
    finished.stop(nullptr);
    throw;
  }
}

}  // namespace headroom::backtest
