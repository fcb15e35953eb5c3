#include "runtime/memory/gpu_buffer.hpp"

#include <fmt/format.h>

#include "base/units.hpp"
#include "headroom/error.hpp"

namespace headroom {
namespace {

[[noreturn]] void throw_out_of_memory(int device, double bytes, std::string_view purpose) {
  const auto available = static_cast<double>(gpu_runtime().available_bytes(device));
  throw MachineError(fmt::format("too little GPU memory: {} needs {}, and gpu:{} has {} available", purpose,
                                 format_bytes(bytes), device, format_bytes(available)));
}

}  // namespace

void require_gpu_memory(int device, double bytes, std::string_view purpose) {
  if (bytes > static_cast<double>(gpu_runtime().available_bytes(device))) {
    throw_out_of_memory(device, bytes, purpose);
  }
}

void* allocate_on_gpu(const GpuQueue& queue, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = gpu_runtime().allocate(queue, bytes);
  if (memory == nullptr) throw_out_of_memory(queue.device, static_cast<double>(bytes), "an array");
  return memory;
}

}  // namespace headroom
