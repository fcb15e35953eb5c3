#include "attention/common/transfer.hpp"

#include <cstring>

#include "attention/forward/job.hpp"

namespace headroom::attention {
namespace {

/// From the first element to the last, gaps included.
std::size_t spanned_bytes(ElementType type, const Heads& view) {
  if (token_count(view) == 0) return 0;
  return (element_offset(view, token_at(view, token_count(view) - 1), view.heads - 1) + view.dim) *
         element_bytes(type);
}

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

void upload_packed(ElementType type, const Heads& host, const DeviceBuffer<std::byte>& packed,
                   const GpuQueue& queue) {
  if (is_packed(host)) return packed.upload({static_cast<const std::byte*>(host.data), packed.size()});
  const HostBuffer<std::byte> gathered(packed.size(), "a packed copy of a tensor");
  copy_rows(type, host, packed_like(host, gathered.data()));
  packed.upload(gathered.span());
  gpu_runtime().synchronize(queue);
}

DeviceBuffer<std::byte> upload_packed(ElementType type, Heads& view, const GpuQueue& queue) {
  DeviceBuffer<std::byte> copy(queue, packed_bytes(type, view));
  upload_packed(type, view, copy, queue);
  view = packed_like(view, copy.data());
  return copy;
}

void download_packed(ElementType type, const DeviceBuffer<std::byte>& packed, const HeadsView<void>& host) {
  if (is_packed(host)) return packed.download({static_cast<std::byte*>(host.data), packed.size()});
  const HostBuffer<std::byte> gathered(packed.size(), "a packed copy of the output");
  packed.download(gathered.span());
  copy_rows(type, packed_like(host, gathered.data()), host);
}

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

double UploadedBatch::bytes_for(const AttendBatch& batch) {
  std::size_t bytes = mask_bytes(batch) + batch.alibi_slopes.size_bytes() + batch.sinks.size_bytes();
  for (const Heads& view : {batch.q, batch.k, batch.v, Heads(packed_output(batch, nullptr))})
    bytes += packed_bytes(batch.type, view);
  for (const auto array : kIndexArrays) bytes += (batch.*array).size_bytes();
  return static_cast<double>(bytes + lse_count(batch) * sizeof(float));
}

UploadedBatch::UploadedBatch(const AttendBatch& host, const GpuQueue& queue)
    : queue_(queue),
      offsets_(host, queue),
      out_(queue, packed_bytes(host.type, packed_output(host, nullptr))),
      lse_(queue, lse_count(host)),
      batch_(offsets_.attach_to(host)),
      output_{.out = packed_output(host, out_.data()), .lse = lse_.data()} {
  inputs_ = {upload_packed(host.type, batch_.q, queue), upload_packed(host.type, batch_.k, queue),
             upload_packed(host.type, batch_.v, queue)};
  slopes_ = upload(batch_.alibi_slopes, queue);
  sinks_ = upload(batch_.sinks, queue);
  if (host.dropout_offset != nullptr) dropout_offset_ = {queue, std::span(host.dropout_offset, 1)};
  batch_.dropout_offset = dropout_offset_.data();
  // With its strides, so that what it broadcasts is copied once.
  if (const std::size_t bytes = mask_bytes(host); bytes > 0)
    mask_ = {queue, std::span(static_cast<const std::byte*>(host.mask.data), bytes)};
  batch_.mask.data = mask_.data();
  batch_.device = Device::gpu(queue.device);
}

void UploadedBatch::download(const AttendOutput& host) const {
  download_packed(batch_.type, out_, host.out);
  if (host.lse != nullptr) lse_.download({host.lse, lse_.size()});
}

void UploadedBatch::upload_output(const Heads& out, const float* lse) const {
  upload_packed(batch_.type, out, out_, queue_);
  lse_.upload({lse, lse_.size()});
}

DownloadedBatch::DownloadedBatch(const AttendBatch& batch, const AttendOutput& output, const GpuQueue& queue)
    : batch_(batch), output_(output) {
  for (Heads* view : {&batch_.q, &batch_.k, &batch_.v}) view->data = download(queue, *view);
  for (std::span<const float>* values : {&batch_.alibi_slopes, &batch_.sinks}) {
    *values = {static_cast<const float*>(download(queue, values->data(), values->size_bytes())),
               values->size()};
  }
  batch_.mask.data = download(queue, batch.mask.data, mask_bytes(batch));
  batch_.dropout_offset =
      static_cast<std::uint64_t*>(download(queue, batch.dropout_offset, sizeof(std::uint64_t)));
  output_.out.data = download(queue, output.out);
  output_.lse = static_cast<float*>(download(queue, output.lse, lse_count(batch) * sizeof(float)));
  batch_.device = Device::cpu();
}

void* DownloadedBatch::download(const GpuQueue& queue, const Heads& view) {
  return download(queue, view.data, spanned_bytes(batch_.type, view));
}

void* DownloadedBatch::download(const GpuQueue& queue, const void* source, std::size_t bytes) {
  if (source == nullptr || bytes == 0) return nullptr;
  void* copy = copies_.emplace_back(bytes, "the check's copy of the batch").data();
  gpu_runtime().copy(queue, copy, source, bytes);
  gpu_runtime().synchronize(queue);
  return copy;
}

}  // namespace headroom::attention
