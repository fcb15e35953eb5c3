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
  if (token_count(view) == 0) return 0;
  return (element_offset(view, token_at(view, token_count(view) - 1), view.heads - 1) + view.dim) *
         element_bytes(type);
}

std::size_t lse_count(const AttendBatch& batch) { return token_count(batch.q) * batch.q.heads; }

bool is_packed(const Heads& view) {
  return view.head_stride == view.dim && view.token_stride == view.heads * view.dim &&
         (view.entries <= 1 || view.entry_stride == view.tokens * view.token_stride);
}

void copy_rows(ElementType type, const Heads& source, const HeadsView<void>& target) {
  for (std::int64_t token = 0; token < token_count(source); ++token) {
    const EntryToken at = token_at(source, token);
    for (std::int64_t head = 0; head < source.heads; ++head) {
      std::memcpy(row_of(type, target, at, head), row_of(type, source, at, head),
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

/// Points `values` at their copy.
DeviceBuffer<float> upload(std::span<const float>& values, const GpuQueue& queue) {
  if (values.empty()) return {};
  DeviceBuffer<float> copy(queue, values);
  values = {copy.data(), copy.size()};
  return copy;
}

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
  std::size_t bytes = mask_bytes(batch) + batch.alibi_slopes.size_bytes() + batch.sinks.size_bytes();
  for (const Heads& view : {batch.q, batch.k, batch.v, Heads(packed_output(batch, nullptr))})
    bytes += packed_bytes(batch.type, view);
  for (const auto array : kIndexArrays) bytes += (batch.*array).size_bytes();
  require_gpu_memory(gpu, static_cast<double>(bytes + lse_count(batch) * sizeof(float)), "the batch");
}

UploadedBatch::UploadedBatch(const AttendBatch& host, const GpuQueue& queue)
    : offsets_(host, queue),
      out_(queue, packed_bytes(host.type, packed_output(host, nullptr))),
      lse_(queue, lse_count(host)),
      batch_(offsets_.attach_to(host)),
      output_{.out = packed_output(host, out_.data()), .lse = lse_.data()} {
  inputs_ = {upload(host.type, batch_.q, queue), upload(host.type, batch_.k, queue),
             upload(host.type, batch_.v, queue)};
  slopes_ = upload(batch_.alibi_slopes, queue);
  sinks_ = upload(batch_.sinks, queue);
  // With its strides, so that what it broadcasts is copied once.
  if (const std::size_t bytes = mask_bytes(host); bytes > 0)
    mask_ = {queue, std::span(static_cast<const std::byte*>(host.mask.data), bytes)};
  batch_.mask.data = mask_.data();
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
  for (std::span<const float>* values : {&batch_.alibi_slopes, &batch_.sinks}) {
    *values = {static_cast<const float*>(download(queue, values->data(), values->size_bytes())),
               values->size()};
  }
  batch_.mask.data = download(queue, batch.mask.data, mask_bytes(batch));
  output_.out.data = download(queue, output.out.data, spanned_bytes(batch.type, output.out));
  if (output.lse != nullptr) {
    output_.lse = static_cast<float*>(download(queue, output.lse, lse_count(batch) * sizeof(float)));
  }
  batch_.device = Device::cpu();
}

void* DownloadedBatch::download(const GpuQueue& queue, const void* source, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* copy = copies_.emplace_back(bytes, "the check's copy of the batch").data();
  gpu_runtime().copy(queue, copy, source, bytes);
  gpu_runtime().synchronize(queue);
  return copy;
}

}  // namespace headroom::attention
