#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <array>

#include "ceilings/kernels.hpp"
#include "ceilings/seeded.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::ceilings {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerSm = 4;
constexpr float kInt8Scale = 32;

__device__ std::size_t first_index() { return std::size_t{blockIdx.x} * kThreads + threadIdx.x; }
__device__ std::size_t index_step() { return std::size_t{gridDim.x} * kThreads; }

__global__ void nothing() {}

__global__ void fill(Format format, void* elements, std::size_t count, std::uint64_t seed) {
  for (std::size_t i = first_index(); i < count; i += index_step()) {
    const double exact = random_operand(seed, i);
    const auto value = static_cast<float>(exact);
    switch (format) {
      case Format::kFp64:
        static_cast<double*>(elements)[i] = exact;
        break;
      case Format::kFp32:
        static_cast<float*>(elements)[i] = value;
        break;
      case Format::kFp16:
        static_cast<__half*>(elements)[i] = __float2half(value);
        break;
      case Format::kBf16:
        static_cast<__nv_bfloat16*>(elements)[i] = __float2bfloat16(value);
        break;
      case Format::kE4m3:
        static_cast<__nv_fp8_e4m3*>(elements)[i] = __nv_fp8_e4m3(value);
        break;
      case Format::kInt8:
        static_cast<std::int8_t*>(elements)[i] = static_cast<std::int8_t>(__float2int_rn(kInt8Scale * value));
        break;
      case Format::kInt32:
        static_cast<int*>(elements)[i] = __float2int_rn(kInt8Scale * value);
        break;
    }
  }
}

__global__ void sum_digest(const std::uint64_t* words, std::size_t count, unsigned long long* digest) {
  unsigned long long sum = 0;
  for (std::size_t i = first_index(); i < count; i += index_step()) sum += digest_term(words[i], i);
  atomicAdd(digest, sum);
}

class CudaMeters final : public Meters {
 public:
  [[nodiscard]] std::string pci_address(int device) const override {
    constexpr int kLongest = 32;
    std::array<char, kLongest> address{};
    cuda::check(cudaDeviceGetPCIBusId(address.data(), kLongest, device), "reading the PCI address");
    return address.data();
  }

  [[nodiscard]] std::shared_ptr<void> allocate_pinned(int device, std::size_t bytes) const override {
    const cuda::DeviceScope scope(device);
    void* memory = nullptr;
    cuda::check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable), "pinning host memory");
    return {memory, [](void* pinned) { cudaFreeHost(pinned); }};
  }

  void launch_nothing(const GpuQueue& queue) const override {
    const cuda::DeviceScope scope(queue.device);
    nothing<<<1, 1, 0, cuda::stream_of(queue)>>>();
    cuda::check_launch("an empty kernel");
  }

  void fill_random(const GpuQueue& queue, Format format, void* elements, std::size_t count,
                   std::uint64_t seed) const override {
    const cuda::DeviceScope scope(queue.device);
    fill<<<kBlocksPerSm * queue.sm_count, kThreads, 0, cuda::stream_of(queue)>>>(format, elements, count,
                                                                                 seed);
    cuda::check_launch("making random operands");
  }

  void add_to_digest(const GpuQueue& queue, std::span<const std::uint64_t> words,
                     std::uint64_t* digest) const override {
    const cuda::DeviceScope scope(queue.device);
    sum_digest<<<kBlocksPerSm * queue.sm_count, kThreads, 0, cuda::stream_of(queue)>>>(
        words.data(), words.size(), reinterpret_cast<unsigned long long*>(digest));
    cuda::check_launch("a digest");
  }
};

const cuda::Export<Meters, CudaMeters> kMeters;

}  // namespace
}  // namespace headroom::ceilings
