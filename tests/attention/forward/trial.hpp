// Runs a batch into poisoned memory and checks the answer.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <thread>

#include "attention/common/generate.hpp"
#include "attention/common/transfer.hpp"
#include "attention/forward/check.hpp"
#include "attention/forward/job.hpp"
#include "headroom/attend.hpp"

namespace headroom::attention {

constexpr int kPoison = 0xff;  // NaN in every type.

inline int check_threads() { return std::max(1, static_cast<int>(std::thread::hardware_concurrency())); }

inline void poison(std::span<std::byte> bytes) { std::ranges::fill(bytes, std::byte{kPoison}); }

inline bool is_poison(std::span<const std::byte> bytes) {
  return std::ranges::count(bytes, std::byte{kPoison}) == std::ssize(bytes);
}

/// The tests own their batches, so they may plant values in them.
inline void* writable(const void* data) {
  return const_cast<void*>(data);  // NOLINT(cppcoreguidelines-pro-type-const-cast)
}

/// On a GPU the batch lies there and the output is poisoned there, where the kernel writes it.
inline OutputBuffer answer_on(Device device, const AttendBatch& batch, AttendOptions options) {
  OutputBuffer answer(batch);
  poison(answer.out());
  poison(std::as_writable_bytes(answer.lse()));
  options.device = device;
  if (!device.is_gpu()) {
    attend(batch, answer.output(), options);
    return answer;
  }
  const GpuQueue queue = gpu_queue(device.index);
  const UploadedBatch copy(batch, queue);
  gpu_runtime().fill(queue, copy.output().out.data, kPoison, answer.out().size());
  gpu_runtime().fill(queue, copy.output().lse, kPoison, answer.lse().size_bytes());
  attend(copy.batch(), copy.output(), options);
  copy.download(answer.output());
  return answer;
}

inline testing::AssertionResult passes(const AttendCheck& check) {
  return testing::AssertionResult(check.passed)
         << "error " << check.error << ", bound " << check.bound << "; lse error " << check.lse_error
         << ", bound " << check.lse_bound;
}

inline AttendCheck check_answer(const AttendBatch& batch, const AttendOutput& output,
                                const AttendOptions& options) {
  return check_every_row(make_job(batch, output, options), check_threads());
}

inline testing::AssertionResult is_right_on(Device device, const AttendBatch& batch,
                                            const AttendOptions& options = {}) {
  return passes(check_answer(batch, answer_on(device, batch, options).output(), options));
}

/// With the causal mask and without.
inline testing::AssertionResult is_right_on(Device device, const BatchShape& shape) {
  const RandomBatch input(shape);
  if (auto causal = is_right_on(device, input.batch(), {.causal = true}); !causal)
    return causal << " (causal)";
  return is_right_on(device, input.batch());
}

}  // namespace headroom::attention
