// The driver of both passes: chooses the device, moves what must move, runs the kernels and checks the
// answer.
#pragma once

#include <string>
#include <utility>

#include "attention/common/transfer.hpp"
#include "attention/forward/job.hpp"
#include "attention/forward/validation.hpp"
#include "base/stopwatch.hpp"
#include "headroom/error.hpp"
#include "runtime/execution.hpp"

namespace headroom::attention {

/// A pass's `Tensors` are those that it takes beside the batch. It has a `make_job` and a `check_sample`.
template <class Pass>
class Call {
  using Tensors = typename Pass::Tensors;
  using Job = typename Pass::Job;
  using Kernels = typename Pass::Kernels;

 public:
  Call(const AttendBatch& batch, const Tensors& tensors, const AttendOptions& options)
      : batch_(batch), tensors_(tensors), options_(options), job_(make_job(batch, tensors, options)) {
    execution_ = plan_execution(
        options, {.data = batch.device, .work = batch.device.is_gpu() ? Work{} : Pass::work(batch, options)});
  }

  AttendResult run() && {
    const Device planned = execution_.device;
    run_or_fall_back(execution_, [this] { attempt(); });
    result_.device = execution_.device;
    if (result_.device != planned) result_.fallback = execution_.reason;
    result_.device_reason = std::move(execution_.reason);
    execution_.report(1);
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Kernels& kernels() const {
    return execution_.device.is_gpu() ? from_module<Kernels>() : Pass::on_cpu();
  }

  void attempt() {
    if (std::string obstacle = kernels().obstacle(job_); !obstacle.empty()) {
      if (!execution_.may_fall_back) throw InputError(obstacle);
      execution_.fall_back(std::move(obstacle));
    }
    execution_.report(0);
    if (!batch_.device.is_gpu()) {
      run_from_host();
    } else if (options_.check) {
      run_in_place_and_check();
    } else {
      queue_in_place();
    }
  }

  void start(const Job& job) { result_.method = kernels().run(job, execution_); }

  void wait() const {
    if (execution_.device.is_gpu()) gpu_runtime().synchronize(execution_.queue);
  }

  void run_timed(const Job& job) {
    kernels().prepare(job, execution_);
    wait();
    const Stopwatch stopwatch;
    start(job);
    wait();
    result_.seconds = result_.kernel_seconds = stopwatch.seconds();
  }

  void run_from_host() {
    if (execution_.device.is_gpu()) {
      run_on_a_copy();
    } else {
      run_timed(job_);
    }
    if (options_.check) result_.check = check_sample(job_, execution_.threads);
  }

  void run_on_a_copy() {
    const Stopwatch stopwatch;
    const auto copy = Pass::upload(batch_, tensors_, execution_.queue);
    execution_.report(0.5);
    run_timed(make_job(copy.batch(), copy.output(), options_));
    copy.download(tensors_);
    result_.seconds = stopwatch.seconds();
  }

  void queue_in_place() {
    if (batch_.offsets_device.is_gpu() || !has_index_arrays(batch_)) {
      start(job_);
    } else {
      const UploadedOffsets offsets(batch_, execution_.queue);
      start(make_job(offsets.attach_to(batch_), tensors_, options_));
    }
  }

  void run_in_place_and_check() {
    const DownloadedOffsets host_offsets(batch_, execution_.queue);
    const AttendBatch batch = host_offsets.attach_to(batch_);
    validate(batch, options_.window);
    const UploadedOffsets offsets(batch, execution_.queue);
    run_timed(make_job(offsets.attach_to(batch), tensors_, options_));
    const typename Pass::Downloaded copy(batch, tensors_, execution_.queue);
    result_.check = check_sample(make_job(copy.batch(), copy.output(), options_), execution_.threads);
  }

  const AttendBatch& batch_;
  const Tensors& tensors_;
  const AttendOptions& options_;
  Job job_;
  Execution execution_;
  AttendResult result_;
};

}  // namespace headroom::attention
