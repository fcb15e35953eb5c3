#pragma once

#include <cstddef>

#include "headroom/solve.hpp"
#include "linear/dense/blocking.hpp"
#include "linear/dense/cuda/gpu.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::gpu {

/// c -= l u
template <class T>
struct Update {
  Rows<T> l;
  Rows<T> u;
  Rows<T> c;
};

/// The most entries that each operand of an update will have.
struct GemmRoom {
  Index l = 0;
  Index u = 0;
};

/// The matrix multiplications that update a factorization. Each scalar type has its own way to do them.
template <class T>
class Gemm;

/// Multiplies in a low precision, and sums in FP32.
template <>
class Gemm<float> {
 public:
  /// Throws MachineError if the GPU lacks the precision.
  Gemm(const Gpu& gpu, Factor factor, GemmRoom room);

  static std::size_t bytes(Factor factor, GemmRoom room);

  void subtract(const Update<float>& update) const;

  /// The same in parts: the operands are packed once, and then any queue may take some of c's columns.
  void pack(const Update<float>& update) const;
  void subtract_packed(const Gpu& gpu, const Update<float>& update, Index first, Index count) const;

  /// Free between updates. It has two bytes for each entry of the room, and so holds a panel.
  [[nodiscard]] float* scratch() const { return reinterpret_cast<float*>(memory_.data()); }

 private:
  /// FP32 for a product too small to be worth packing.
  [[nodiscard]] Factor precision_of(const Update<float>& update) const;
  void subtract_halves(const Gpu& gpu, const Update<float>& update, Index first, Index count) const;
  void subtract_fp8(const Gpu& gpu, const Update<float>& update, Index first, Index count) const;
  void subtract_with_fp16_sums(const Gpu& gpu, const Update<float>& update, Index first, Index count) const;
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
