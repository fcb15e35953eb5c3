// Copies of a batch on the other side of the bus.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "headroom/attend.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::attention {

/// A batch whose offsets, lengths and block table have been copied from the host to a GPU.
class UploadedOffsets {
 public:
  UploadedOffsets(const AttendBatch& batch, const GpuQueue& queue);

  [[nodiscard]] AttendBatch attach_to(AttendBatch batch) const;

 private:
  Device device_;
  std::vector<DeviceBuffer<std::int32_t>> copies_;
};

/// A batch's offsets, lengths and block table on the host, wherever they were.
class DownloadedOffsets {
 public:
  DownloadedOffsets(const AttendBatch& batch, const GpuQueue& queue);

  [[nodiscard]] AttendBatch attach_to(AttendBatch batch) const;

 private:
  std::vector<std::vector<std::int32_t>> copies_;
};

/// Points `view` at its packed copy.
DeviceBuffer<std::byte> upload_packed(ElementType type, HeadsView<const void>& view, const GpuQueue& queue);
void upload_packed(ElementType type, const HeadsView<const void>& host, const DeviceBuffer<std::byte>& packed,
                   const GpuQueue& queue);

/// Waits for the queue.
void download_packed(ElementType type, const DeviceBuffer<std::byte>& packed, const HeadsView<void>& host);

/// A packed copy of a host batch on a GPU, with room for its output.
class UploadedBatch {
 public:
  UploadedBatch(const AttendBatch& host, const GpuQueue& queue);

  static double bytes_for(const AttendBatch& batch);

  [[nodiscard]] const AttendBatch& batch() const { return batch_; }
  [[nodiscard]] const AttendOutput& output() const { return output_; }
  /// Waits for the queue.
  void download(const AttendOutput& host) const;
  /// Fills the output, for a backward pass.
  void upload_output(const HeadsView<const void>& out, const float* lse) const;

 private:
  GpuQueue queue_;
  UploadedOffsets offsets_;
  std::array<DeviceBuffer<std::byte>, 3> inputs_;
  DeviceBuffer<std::byte> mask_;
  DeviceBuffer<float> slopes_;
  DeviceBuffer<float> sinks_;
  DeviceBuffer<std::uint64_t> dropout_offset_;
  DeviceBuffer<std::byte> out_;
  DeviceBuffer<float> lse_;
  AttendBatch batch_;
  AttendOutput output_;
};

/// A host copy of the tensors of a GPU batch and of its output. The offsets are left as they are.
class DownloadedBatch {
 public:
  DownloadedBatch(const AttendBatch& batch, const AttendOutput& output, const GpuQueue& queue);

  [[nodiscard]] const AttendBatch& batch() const { return batch_; }
  [[nodiscard]] const AttendOutput& output() const { return output_; }

  /// Each adds a copy that lives as long as this, and is null where the source is.
  void* download(const GpuQueue& queue, const void* source, std::size_t bytes);
  void* download(const GpuQueue& queue, const HeadsView<const void>& view);

 private:
  std::vector<HostBuffer<std::byte>> copies_;
  AttendBatch batch_;
  AttendOutput output_;
};

}  // namespace headroom::attention
