#include "headroom/full_rate.hpp"

#include <fmt/format.h>

#include "full_rate/kernels.hpp"
#include "headroom/error.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom {
namespace {

void require_valid_sizes(std::int64_t rows, std::int64_t inputs, std::int64_t outputs) {
  constexpr std::int64_t kMostFeatures = 1 << 23;
  constexpr std::int64_t kMostRows = std::int64_t{1} << 36;
  if (std::min({rows, inputs, outputs}) >= 0 && std::max(inputs, outputs) <= kMostFeatures &&
      rows <= kMostRows)
    return;
  throw InputError(
      fmt::format("a layer has from 0 to {} inputs and outputs, and to {} rows, not {}, {} and {}",
                  kMostFeatures, kMostRows, inputs, outputs, rows));
}

void require_valid(const LinearLayer& layer) {
  require_valid_sizes(layer.rows, layer.inputs, layer.outputs);
  if (layer.type == ElementType::kFloat32)
    throw InputError("a full-rate product takes BF16 or FP16, not FP32");
  if (!layer.device.is_gpu()) throw InputError("a full-rate product needs its arrays on a GPU");
  if (layer.rows == 0 || layer.outputs == 0) return;
  if (layer.out == nullptr || (layer.inputs > 0 && (layer.x == nullptr || layer.weight == nullptr)))
    throw InputError("x, the weight and the output must not be null");
  if (layer.rows > 1 && layer.out_stride < layer.outputs) throw InputError("the output's rows overlap");
}

/// Without inputs, one stretch of padding gives the zeros.
full_rate::Plan plan_for(std::int64_t rows, std::int64_t inputs, std::int64_t outputs) {
  return {rows, std::max<std::int64_t>(inputs, 1), outputs};
}

}  // namespace

std::size_t full_rate_workspace_bytes(std::int64_t rows, std::int64_t inputs, std::int64_t outputs) {
  require_valid_sizes(rows, inputs, outputs);
  return rows == 0 || outputs == 0 ? 0 : plan_for(rows, inputs, outputs).end;
}

void full_rate_linear(const LinearLayer& layer, const FullRateOptions& options) {
  const NvtxRange nvtx("full_rate_linear");
  require_valid(layer);
  if (layer.rows == 0 || layer.outputs == 0) return;
  const full_rate::Plan plan = plan_for(layer.rows, layer.inputs, layer.outputs);
  std::byte* room = options.workspace.data();
  if (!options.workspace.empty() &&
      (std::ssize(options.workspace) < plan.end || reinterpret_cast<std::uintptr_t>(room) % 256 != 0))
    throw InputError(fmt::format("the workspace needs {} bytes, aligned to 256", plan.end));
  const GpuQueue queue = gpu_queue(layer.device.index, options.stream);
  DeviceBuffer<std::byte> lent;
  if (options.workspace.empty()) room = (lent = {queue, static_cast<std::size_t>(plan.end)}).data();

  const auto& passes = from_module<full_rate::Passes>();
  auto* weight_scales = reinterpret_cast<full_rate::RowScale*>(room + plan.weight_scales);
  auto* x_scales = reinterpret_cast<full_rate::RowScale*>(room + plan.x_scales);
  const full_rate::Scaling weight{layer.weight, layer.outputs, layer.inputs,       layer.weight_stride,
                                  plan.columns, plan.depth(),  room + plan.weight, weight_scales};
  for (std::int64_t first = 0; first < layer.rows; first += plan.band_rows) {
    LinearLayer band = layer;
    band.rows = std::min(plan.band_rows, layer.rows - first);
    band.x = static_cast<const std::uint16_t*>(layer.x) + first * layer.x_stride;
    band.out = static_cast<std::uint16_t*>(layer.out) + first * layer.out_stride;
    passes.scale(
        queue, layer.type,
        {band.x, band.rows, band.inputs, band.x_stride, band.rows, plan.depth(), room + plan.x, x_scales},
        first == 0 ? weight : full_rate::Scaling{});
    from_module<full_rate::Products>().multiply(queue, plan, band.rows, room);
    passes.sum(queue, {band, room + plan.sums, plan.stretches, plan.columns, x_scales, weight_scales});
  }
}

}  // namespace headroom
