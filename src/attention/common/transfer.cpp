#include "attention/common/transfer.hpp"

#include <cstring>

#include "attention/forward/job.hpp"

namespace headroom::attention {
namespace {

std::size_t packed_bytes(ElementType type, const Heads& view) {
  return element_count(view) * element_bytes(type);
}

/// From the first element to the last, gaps included.
std::size_t spanned_bytes(ElementType type, const Heads& view) {
  if (view.tokens == 0) return 0;
  return byte_offset(type, view, view.tokens - 1, view.heads - 1) + view.dim * element_bytes(type);
}

std::size_t lse_count(const AttendBatch& batch) { return batch.q.tokens * batch.q.heads; }

bool is_packed(const Heads& view) {
  return view.head_stride == view.dim && view.token_stride == view.heads * view.dim;
}

void copy_rows(ElementType type, const Heads& source, const HeadsView<void>& target) {
  for (std::int64_t token = 0; token < source.tokens; ++token) {
    for (std::int64_t head = 0; head < source.heads; ++head) {
      std::memcpy(row_of(type, target, token, head), row_of(type, source, token, head),
                  source.dim * element_bytes(type));
    }
  }
}

/// Points `view` at its copy.
DeviceBuffer<std::byte> upload(ElementType type, Heads& view, const GpuQueue& queue) {
  DeviceBuffer<std::byte> copy(queue, packed_bytes(type, view));
  if (is_packed(view)) {
    copy.upload({static_cast<const std::byte*>(view.data), copy.size()});
  } else {
    const HostBuffer<std::byte> packed(copy.size(), "a packed copy of a tensor");
    copy_rows(type, view, packed_like(view, packed.data()));
    copy.upload(packed.span());
    gpu_runtime().synchronize(queue);
  }
  view = packed_like(view, copy.data());
  return copy;
}

constexpr std::array kIndexArrays{&AttendBatch::cu_seqlens_q, &AttendBatch::cu_seqlens_k,
                                  &AttendBatch::seqlens_q, &AttendBatch::seqlens_k};

template <class Array>
AttendBatch with_index_arrays(AttendBatch batch, const std::vector<Array>& copies, Device device) {
  for (std::size_t i = 0; i < kIndexArrays.size(); ++i)
    batch.*kIndexArrays[i] = {copies[i].data(), copies[i].size()};
  batch.offsets_device = device;
  return batch;
}

}  // namespace

UploadedOffsets::UploadedOffsets(const AttendBatch& batch, const GpuQueue& queue)
    : device_(Device::gpu(queue.device)) {
  for (const auto array : kIndexArrays) {
    const std::span values = batch.*array;
    copies_.push_back(values.empty() ? DeviceBuffer<std::int32_t>()
                                     : DeviceBuffer<std::int32_t>(queue, values));
  }
}

AttendBatch UploadedOffsets::attach_to(AttendBatch batch) const {
  return with_index_arrays(batch, copies_, device_);
}

DownloadedOffsets::DownloadedOffsets(const AttendBatch& batch, const GpuQueue& queue) {
  for (const auto array : kIndexArrays) {
    const std::span values = batch.*array;
    std::vector<std::int32_t>& copy = copies_.emplace_back(values.size());
    if (!values.empty()) gpu_runtime().copy(queue, copy.data(), values.data(), values.size_bytes());
  }
  gpu_runtime().synchronize(queue);
}

AttendBatch DownloadedOffsets::attach_to(AttendBatch batch) const {
  return with_index_arrays(batch, copies_, Device::cpu());
}

void require_room_for(const AttendBatch& batch, int gpu) {
  std::size_t bytes = 2 * (packed_bytes(batch.type, batch.q) + packed_bytes(batch.type, batch.k));
  for (const auto array : kIndexArrays) bytes += (batch.*array).size_bytes();
  require_gpu_memory(gpu, static_cast<double>(bytes + lse_count(batch) * sizeof(float)), "the batch");
}

UploadedBatch::UploadedBatch(const AttendBatch& host, const GpuQueue& queue)
    : offsets_(host, queue),
      out_(queue, packed_bytes(host.type, host.q)),
      lse_(queue, lse_count(host)),
      batch_(offsets_.attach_to(host)),
      output_{.out = packed_like(host.q, out_.data()), .lse = lse_.data()} {
  inputs_ = {upload(host.type, batch_.q, queue), upload(host.type, batch_.k, queue),
             upload(host.type, batch_.v, queue)};
  batch_.device = Device::gpu(queue.device);
}

void UploadedBatch::download(const AttendOutput& host) const {
  if (is_packed(host.out)) {
    out_.download({static_cast<std::byte*>(host.out.data), out_.size()});
  } else {
    const HostBuffer<std::byte> packed(out_.size(), "a packed copy of the output");
    out_.download(packed.span());
    copy_rows(batch_.type, packed_like(host.out, packed.data()), host.out);
  }
  if (host.lse != nullptr) lse_.download({host.lse, lse_.size()});
}

DownloadedBatch::DownloadedBatch(const AttendBatch& batch, const AttendOutput& output, const GpuQueue& queue)
    : batch_(batch), output_(output) {
  for (Heads* view : {&batch_.q, &batch_.k, &batch_.v}) {
    view->data = download(queue, view->data, spanned_bytes(batch.type, *view));
  }
  output_.out.data = download(queue, output.out.data, spanned_bytes(batch.type, output.out));
  if (output.lse != nullptr) {
    output_.lse = static_cast<float*>(download(queue, output.lse, lse_count(batch) * sizeof(float)));
  }
  batch_.device = Device::cpu();
}

void* DownloadedBatch::download(const GpuQueue& queue, const void* source, std::size_t bytes) {
  void* copy = copies_.emplace_back(bytes, "the check's copy of the batch").data();
  gpu_runtime().copy(queue, copy, source, bytes);
  gpu_runtime().synchronize(queue);
  return copy;
}

}  // namespace headroom::attention
