// The driver: runs the kernels where the cache lies, and checks the answer.
#include "headroom/decode.hpp"

#include <vector>

#include "attention/decoding/check.hpp"
#include "attention/decoding/job.hpp"
#include "attention/decoding/kernels.hpp"
#include "base/stopwatch.hpp"
#include "headroom/error.hpp"
#include "runtime/execution.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom {
namespace attention::decoding {
namespace {

using Indices = std::span<const std::int32_t>;

std::string_view start(Job job, const DecodeBatch& batch, const Execution& execution) {
  if (!execution.device.is_gpu()) return cpu_kernels().run(job, execution);
  const auto upload = [&](Indices indices, Device device, const std::int32_t*& pointer) {
    if (device.is_gpu() || indices.empty()) return DeviceBuffer<std::int32_t>();
    DeviceBuffer<std::int32_t> copy(execution.queue, indices);
    pointer = copy.data();
    return copy;
  };
  const auto lengths = upload(batch.cache_seqlens, batch.lengths_device, job.lengths);
  const auto leftpad = upload(batch.cache_leftpad, batch.lengths_device, job.leftpad);
  const auto table = upload(batch.block_table, batch.table_device, job.table);
  return from_module<Kernels>().run(job, execution);
}

void wait(const Execution& execution) {
  if (execution.device.is_gpu()) gpu_runtime().synchronize(execution.queue);
}

AttendResult run_timed(const Job& job, const DecodeBatch& batch, const Execution& execution) {
  wait(execution);
  const Stopwatch stopwatch;
  AttendResult result{.device = execution.device, .method = start(job, batch, execution)};
  wait(execution);
  result.seconds = result.kernel_seconds = stopwatch.seconds();
  return result;
}

std::vector<std::int32_t> on_host(Indices indices, Device device, const Execution& execution) {
  if (!device.is_gpu() || indices.empty()) return {indices.begin(), indices.end()};
  std::vector<std::int32_t> copy(indices.size());
  gpu_runtime().copy(execution.queue, copy.data(), indices.data(), indices.size_bytes());
  wait(execution);
  return copy;
}

AttendResult run_checked(DecodeBatch batch, const DecodeOutput& output, const AttendOptions& options,
                         const Execution& execution) {
  const auto lengths = on_host(batch.cache_seqlens, batch.lengths_device, execution);
  const auto leftpad = on_host(batch.cache_leftpad, batch.lengths_device, execution);
  const auto table = on_host(batch.block_table, batch.table_device, execution);
  batch.cache_seqlens = lengths;
  batch.cache_leftpad = leftpad;
  batch.block_table = table;
  batch.lengths_device = batch.table_device = Device::cpu();
  const Job job = make_job(batch, output, options);
  AttendResult result = run_timed(job, batch, execution);
  result.check = check_sequences(job, options, execution);
  return result;
}

AttendResult run(const DecodeBatch& batch, const DecodeOutput& output, const AttendOptions& options) {
  if (options.dropout != 0) throw InputError("decoding takes no dropout");
  const Job job = make_job(batch, output, options);
  if (!batch.device.is_gpu() && (options.device.is_gpu() || options.lane)) {
    throw InputError("decoding runs where the cache lies, which is in host memory: move it to the GPU first");
  }
  const Execution execution = plan_execution(options, {.data = batch.device});
  execution.report(0);
  AttendResult result{.device = execution.device};
  if (options.check) {
    result = run_checked(batch, output, options, execution);
  } else if (execution.device.is_gpu()) {
    result.method = start(job, batch, execution);
  } else {
    result = run_timed(job, batch, execution);
  }
  execution.report(1);
  return result;
}

}  // namespace
}  // namespace attention::decoding

AttendResult decode(const DecodeBatch& batch, const DecodeOutput& output, const AttendOptions& options) {
  const NvtxRange nvtx("decode");
  return attention::decoding::run(batch, output, options);
}

}  // namespace headroom
