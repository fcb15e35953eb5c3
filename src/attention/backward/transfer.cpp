#include "attention/backward/transfer.hpp"

namespace headroom::attention {
namespace {

constexpr std::array kGradients{&AttendGradients::dq, &AttendGradients::dk, &AttendGradients::dv};

}  // namespace

UploadedBackward::UploadedBackward(const AttendBatch& batch, const BackwardTensors& host,
                                   const GpuQueue& queue)
    : forward_(batch, queue), tensors_(host) {
  auto& [upstream, gradients] = tensors_;
  forward_.upload_output(upstream.out, upstream.lse);
  upstream.out = forward_.output().out;
  upstream.lse = forward_.output().lse;
  d_out_ = upload_packed(batch.type, upstream.d_out, queue);
  if (upstream.d_lse != nullptr) d_lse_ = {queue, std::span(upstream.d_lse, lse_count(batch))};
  upstream.d_lse = d_lse_.data();
  for (std::size_t i = 0; i < kGradients.size(); ++i) {
    HeadsView<void>& view = gradients.*kGradients.at(i);
    gradients_.at(i) = {queue, packed_bytes(batch.type, view)};
    view = packed_like(view, gradients_.at(i).data());
  }
  // With what lies in its gaps, which comes back unchanged.
  if (const std::size_t bytes = bias_gradient_bytes(make_job(batch, host, {})); bytes > 0)
    d_bias_ = {queue, std::span(static_cast<const std::byte*>(gradients.d_bias.data), bytes)};
  gradients.d_bias.data = d_bias_.data();
  if (gradients.d_sinks != nullptr) d_sinks_ = {queue, batch.sinks.size()};
  gradients.d_sinks = d_sinks_.data();
}

void UploadedBackward::download(const BackwardTensors& host) const {
  for (std::size_t i = 0; i < kGradients.size(); ++i)
    download_packed(batch().type, gradients_.at(i), host.gradients.*kGradients.at(i));
  if (d_bias_.size() > 0)
    d_bias_.download({static_cast<std::byte*>(host.gradients.d_bias.data), d_bias_.size()});
  if (d_sinks_.size() > 0) d_sinks_.download({host.gradients.d_sinks, d_sinks_.size()});
}

DownloadedBackward::DownloadedBackward(const AttendBatch& batch, const BackwardTensors& tensors,
                                       const GpuQueue& queue)
    : copies_(batch, {}, queue), tensors_(tensors) {
  auto& [upstream, gradients] = tensors_;
  const auto floats = [&](const float* source, std::size_t count) {
    return static_cast<float*>(copies_.download(queue, source, count * sizeof(float)));
  };
  for (Heads* view : {&upstream.out, &upstream.d_out}) view->data = copies_.download(queue, *view);
  for (const auto gradient : kGradients)
    (gradients.*gradient).data = copies_.download(queue, gradients.*gradient);
  upstream.lse = floats(upstream.lse, lse_count(batch));
  upstream.d_lse = floats(upstream.d_lse, lse_count(batch));
  gradients.d_sinks = floats(gradients.d_sinks, batch.sinks.size());
  gradients.d_bias.data =
      copies_.download(queue, gradients.d_bias.data, bias_gradient_bytes(make_job(batch, tensors, {})));
}

}  // namespace headroom::attention
