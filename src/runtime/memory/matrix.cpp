#include "headroom/matrix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <complex>

#include "headroom/error.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom {
namespace {

std::shared_ptr<void> zeros_on_gpu(int device, std::size_t bytes) {
  const GpuQueue queue = gpu_queue(device);
  auto buffer = std::make_shared<DeviceBuffer<std::byte>>(queue, bytes);
  buffer->fill_bytes(0);
  // The matrix may next be used on any stream.
  gpu_runtime().synchronize(queue);
  return {buffer, buffer->data()};
}

}  // namespace

template <class T>
BasicMatrix<T>::BasicMatrix(std::int64_t rows, std::int64_t columns, Device device) {
  if (rows < 0 || columns < 0) throw InputError(fmt::format("a matrix cannot be {} x {}", rows, columns));
  const auto purpose = fmt::format("a {} x {} matrix", rows, columns);
  // The size is first computed in floating point, since the product may overflow.
  const double bytes = static_cast<double>(rows) * static_cast<double>(columns) * sizeof(T);
  if (device.is_gpu()) {
    require_gpu_memory(gpu_queue(device.index).device, bytes, purpose);
    memory_ = zeros_on_gpu(device.index, rows * columns * sizeof(T));
  } else {
    require_host_memory(bytes, purpose);
    memory_ = allocate_on_host(rows * columns * sizeof(T), purpose);
  }
  view_ =
      column_major(static_cast<T*>(memory_.get()), rows, columns, device.is_gpu() ? device : Device::cpu());
}

template <class T>
BasicMatrix<T> BasicMatrix<T>::to(Device device) const {
  BasicMatrix copy(rows(), columns(), device);
  if (!device.is_gpu() && !view_.device.is_gpu()) {
    std::ranges::copy(values(), copy.data());
    return copy;
  }
  const GpuQueue queue = gpu_queue(device.is_gpu() ? device.index : view_.device.index);
  gpu_runtime().copy(queue, copy.data(), data(), values().size_bytes());
  gpu_runtime().synchronize(queue);
  return copy;
}

template class BasicMatrix<double>;
template class BasicMatrix<float>;
template class BasicMatrix<std::complex<double>>;
template class BasicMatrix<std::complex<float>>;

}  // namespace headroom
