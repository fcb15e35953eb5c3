#pragma once

#include <cstddef>

#include "headroom/solve.hpp"
#include "linear/dense/blocking.hpp"
#include "linear/dense/cuda/gpu.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::gpu {

/// c -= l u
struct Update {
  Rows l;
  Rows u;
  Rows c;
};

/// The updates of a factorization: products in a low precision, summed in FP32.
class Products {
 public:
  /// The most entries that each operand will have.
  struct Room {
    Index l = 0;
    Index u = 0;
  };

  /// Throws MachineError if the GPU lacks the precision.
  Products(const Gpu& gpu, Factor factor, Room room);

  static std::size_t bytes(Factor factor, Room room);

  void subtract(const Update& update) const;

  /// The same in parts: the operands are packed once, and then any queue may take some of c's columns.
  void pack(const Update& update) const;
  void subtract_packed(const Gpu& gpu, const Update& update, Index first, Index count) const;

  /// Free between products: two bytes for each entry of the room.
  [[nodiscard]] float* scratch() const { return reinterpret_cast<float*>(memory_.data()); }

 private:
  /// FP32 for a product too small to be worth packing.
  [[nodiscard]] Factor precision_of(const Update& update) const;
  void subtract_halves(const Gpu& gpu, const Update& update, Index first, Index count) const;
  void subtract_fp8(const Gpu& gpu, const Update& update, Index first, Index count) const;
  void subtract_with_fp16_sums(const Gpu& gpu, const Update& update, Index first, Index count) const;
  [[nodiscard]] std::byte* packed_l() const { return memory_.data(); }
  [[nodiscard]] std::byte* packed_u() const { return memory_.data() + l_bytes_; }

  const Gpu& gpu_;
  Factor factor_;
  bool sums_in_fp16_;
  std::size_t l_bytes_;
  DeviceBuffer<std::byte> memory_;
  DeviceBuffer<float> fp8_scales_;
};

}  // namespace headroom::linear::gpu
