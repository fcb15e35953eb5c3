// Copies of a backward pass's tensors on the other side of the bus.
#pragma once

#include <array>
#include <cstddef>

#include "attention/backward/job.hpp"
#include "attention/common/transfer.hpp"

namespace headroom::attention {

/// Packed copies on a GPU, with room for the gradients.
class UploadedBackward {
 public:
  UploadedBackward(const AttendBatch& batch, const BackwardTensors& host, const GpuQueue& queue);

  [[nodiscard]] const AttendBatch& batch() const { return forward_.batch(); }
  [[nodiscard]] const BackwardTensors& output() const { return tensors_; }
  /// Waits for the queue.
  void download(const BackwardTensors& host) const;

 private:
  UploadedBatch forward_;
  BackwardTensors tensors_;
  DeviceBuffer<std::byte> d_out_;
  DeviceBuffer<float> d_lse_;
  std::array<DeviceBuffer<std::byte>, 3> gradients_;
  DeviceBuffer<std::byte> d_bias_;
  DeviceBuffer<float> d_sinks_;
};

/// Host copies, for the check. The offsets are left as they are.
class DownloadedBackward {
 public:
  DownloadedBackward(const AttendBatch& batch, const BackwardTensors& tensors, const GpuQueue& queue);

  [[nodiscard]] const AttendBatch& batch() const { return copies_.batch(); }
  [[nodiscard]] const BackwardTensors& output() const { return tensors_; }

 private:
  DownloadedBatch copies_;
  BackwardTensors tensors_;
};

}  // namespace headroom::attention
