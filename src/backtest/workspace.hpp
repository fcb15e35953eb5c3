// Memory and loops on either device, for the steps of a sweep that need no kernel of their own.
#pragma once

#include <cstring>
#include <variant>

#include "backtest/analysis/halves.hpp"
#include "backtest/basket/rotation_account.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {

class GpuLoops {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "sweep loops";
  using Body = std::variant<ClosePool, NoteScores, RankScores, Rotate, FindWinners, CountLeads>;

  virtual ~GpuLoops() = default;
  virtual void launch(const GpuQueue& queue, std::size_t count, const Body& body) const = 0;
};

/// What it hands out lasts as long as itself.
class Workspace {
 public:
  explicit Workspace(const Execution& execution) : execution_(execution) {}

  [[nodiscard]] bool is_on_gpu() const { return execution_.device.is_gpu(); }

  /// Each byte starts with that value.
  template <class T>
  T* make(std::size_t count, int byte = 0) {
    if (is_on_gpu()) {
      const auto& buffer = on_gpu_.emplace_back(execution_.queue, count * sizeof(T));
      buffer.fill_bytes(byte);
      return reinterpret_cast<T*>(buffer.data());
    }
    void* memory = on_host_.emplace_back(count * sizeof(T), "a basket's accounts").data();
    if (byte != 0) std::memset(memory, byte, count * sizeof(T));
    return static_cast<T*>(memory);
  }

  /// A GPU gets a copy, and the CPU the values themselves.
  template <class Values>
  const typename Values::value_type* reach(const Values& values) {
    if (!is_on_gpu()) return values.data();
    return reinterpret_cast<const typename Values::value_type*>(
        on_gpu_.emplace_back(execution_.queue, std::as_bytes(std::span(values))).data());
  }

  /// Waits for the loops so far.
  template <class T>
  [[nodiscard]] std::vector<T> fetch(const T* from, std::size_t count) const {
    if (!is_on_gpu()) return {from, from + count};
    std::vector<T> values(count);
    gpu_runtime().copy(execution_.queue, values.data(), from, count * sizeof(T));
    gpu_runtime().synchronize(execution_.queue);
    return values;
  }

  /// Calls body(i) for each i below `count`.
  void loop(std::size_t count, const auto& body) const {
    if (is_on_gpu()) return from_module<GpuLoops>().launch(execution_.queue, count, body);
    share_tasks(
        count, execution_.threads, execution_,
        [&](std::size_t i, int /*thread*/, const Checkpoint& /*checkpoint*/) { body(static_cast<int>(i)); });
  }

 private:
  Execution execution_;
  std::vector<HostBuffer<std::byte>> on_host_;
  std::vector<DeviceBuffer<std::byte>> on_gpu_;
};

}  // namespace headroom::backtest
