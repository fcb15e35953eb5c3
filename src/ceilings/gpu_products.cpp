#include "ceilings/gpu_products.hpp"

#include <cstdlib>

#include "base/element.hpp"
#include "ceilings/kernels.hpp"
#include "headroom/error.hpp"
#include "headroom/full_rate.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::ceilings {
namespace {

// An H100's power controller still swings after 0.15 s, and moves a 70 ms sample by a tenth.
// bench/probe_peers.py times PyTorch at the same pace.
constexpr Pace kGpuPace{.warm_seconds = 0.5, .sample_seconds = 0.18};
constexpr int kFullOrder = 8192;
constexpr int kSmallestOrder = 512;
constexpr int kFewSms = 24;
constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;
constexpr std::size_t kLibraryBytes = std::size_t{256} << 20U;

std::string digest_on_gpu(const GpuQueue& queue, const DeviceBuffer<std::uint64_t>& words) {
  const DeviceBuffer<std::uint64_t> digest(queue, 1);
  digest.fill_bytes(0);
  from_module<Meters>().add_to_digest(queue, {words.data(), words.size()}, digest.data());
  return format_digest(digest.download().front());
}

DeviceBuffer<std::byte> random_matrix(const GpuQueue& queue, Format format, std::size_t entries,
                                      std::uint64_t seed) {
  DeviceBuffer<std::byte> matrix(queue, entries * bytes_of(format));
  from_module<Meters>().fill_random(queue, format, matrix.data(), entries, seed);
  return matrix;
}

/// Of the first corner of c = a b', relative in the 2-norm.
double bf16_error(const DeviceBuffer<std::byte>& a, const DeviceBuffer<std::byte>& b,
                  const DeviceBuffer<std::byte>& c, int order) {
  constexpr std::int64_t kSide = 48;
  const auto first_rows = [&](const DeviceBuffer<std::byte>& matrix) {
    std::vector<std::byte> rows(kSide * order * bytes_of(Format::kBf16));
    matrix.download(rows);
    return [order, held = std::move(rows)](std::int64_t row, int column) -> double {
      return load_element(ElementType::kBFloat16, held.data(), row * order + column);
    };
  };
  const auto left = first_rows(a);
  const auto right = first_rows(b);
  const auto found = first_rows(c);
  double errors = 0;
  double squares = 0;
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) {
      double exact = 0;
      for (int i = 0; i < order; ++i) exact += left(row, i) * right(column, i);
      errors += std::pow(found(row, column) - exact, 2);
      squares += exact * exact;
    }
  }
  return std::sqrt(errors / squares);
}

}  // namespace

Timing time_launches(const GpuQueue& queue, Pace pace, const std::function<void()>& launch) {
  return time_steadily(pace, [&](int repeats) {
    for (int i = 0; i < repeats; ++i) launch();
    gpu_runtime().synchronize(queue);
  });
}

int product_order(const GpuInfo& gpu, ProductType type, std::size_t available_bytes) {
  std::size_t order = gpu.sm_count < kFewSms ? kFullOrder / 2 : kFullOrder;
  if (type == ProductType::kFp64 && !gpu.has_fast_fp64()) order /= 4;
  const std::size_t entry_bytes = 2 * bytes_of(traits_of(type).operands) + bytes_of(traits_of(type).answer);
  while (order > kSmallestOrder && order * order * entry_bytes + kLibraryBytes > available_bytes) order /= 2;
  return static_cast<int>(order);
}

std::string overriding_of(ProductType type) {
  const char* variable = std::getenv("NVIDIA_TF32_OVERRIDE");
  const std::string_view value = variable == nullptr ? "" : variable;
  if (type == ProductType::kTf32 && value == "0") return "NVIDIA_TF32_OVERRIDE=0 makes cuBLAS run it in fp32";
  if (type == ProductType::kFp32 && value == "1") return "NVIDIA_TF32_OVERRIDE=1 makes cuBLAS run it in tf32";
  return {};
}

ProbeProduct measure_product(const GpuQueue& queue, ProductType type, int order, const Sensors& sensors) {
  if (type == ProductType::kFp8 && gpu_info(queue.device).compute_capability < kFirstFp8Capability) {
    return {.type = type, .reason = "needs compute capability 8.9 or newer"};
  }
  if (std::string reason = overriding_of(type); !reason.empty())
    return {.type = type, .reason = std::move(reason)};
  const ProductTraits& traits = traits_of(type);
  const std::size_t entries = static_cast<std::size_t>(order) * order;
  const DeviceBuffer<std::byte> a = random_matrix(queue, traits.operands, entries, 1);
  const DeviceBuffer<std::byte> b = random_matrix(queue, traits.operands, entries, 2);
  const DeviceBuffer<std::uint64_t> c(queue, entries * bytes_of(traits.answer) / sizeof(std::uint64_t));
  c.fill_bytes(0);  // The pool may hand back an earlier answer.
  const DeviceBuffer<std::byte> workspace(queue, kWorkspaceBytes);
  const Matrices matrices{type, order, a.data(), b.data(), c.data()};
  const auto launch =
      from_module<Multiplier>().prepare(queue, matrices, {workspace.data(), workspace.size()});
  if (!launch) return {.type = type, .reason = "cuBLASLt has no kernel for it on this card"};

  const Timing timing = time_launches(queue, kGpuPace, launch);
  ProbeProduct product{.type = type, .order = order, .spread = timing.seconds.spread};
  // NVML can be slow to answer, so it is asked during one more sample, which is not timed.
  for (int i = 0; i < timing.repeats; ++i) launch();
  sensors.read_load(product);
  product.digest = digest_on_gpu(queue, c);
  product.passed = check_product(matrices, [&](void* to, const void* from, std::size_t bytes) {
    gpu_runtime().copy(queue, to, from, bytes);
    gpu_runtime().synchronize(queue);
  });
  product.flops = product.passed ? matrices.operations() / timing.seconds.median : 0;
  product.reason = product.passed ? "" : kWrongAnswer;
  return product;
}

void measure_full_rate(const GpuQueue& queue, int order, GpuProbe& gpu) {
  const std::size_t entries = static_cast<std::size_t>(order) * order;
  const DeviceBuffer<std::byte> a = random_matrix(queue, Format::kBf16, entries, 1);
  const DeviceBuffer<std::byte> b = random_matrix(queue, Format::kBf16, entries, 2);
  const DeviceBuffer<std::byte> c(queue, a.size());
  const DeviceBuffer<std::byte> workspace(
      queue, std::max(kWorkspaceBytes, full_rate_workspace_bytes(order, order, order)));
  const std::span room(workspace.data(), workspace.size());
  const Matrices matrices{ProductType::kBf16, order, a.data(), b.data(), c.data()};
  from_module<Multiplier>().prepare(queue, matrices, room.first(kWorkspaceBytes))();
  const double plain_error = bf16_error(a, b, c, order);
  c.fill_bytes(0);
  const LinearLayer layer{.rows = order,
                          .inputs = order,
                          .outputs = order,
                          .x = a.data(),
                          .weight = b.data(),
                          .out = c.data(),
                          .device = Device::gpu(queue.device)};
  const Timing timing =
      time_launches(queue, kGpuPace, [&] { full_rate_linear(layer, {queue.stream, room}); });
  const double error = bf16_error(a, b, c, order);
  if (!(error <= 2 * plain_error)) throw MachineError(kWrongAnswer);
  gpu.full_rate_flops = matrices.operations() / timing.seconds.median;
  gpu.full_rate_error = error;
  gpu.bf16_error = plain_error;
}

}  // namespace headroom::ceilings
