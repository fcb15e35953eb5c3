#pragma once

#include <cstddef>

#include "headroom/solve.hpp"
#include "linear/dense/blocking.hpp"
#include "linear/dense/cuda/gpu.hpp"
#include "linear/dense/cuda/scalar.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::gpu {

/// c -= l u
template <class T>
struct Update {
  Rows<T> l;
  Rows<T> u;
  Rows<T> c;

  [[nodiscard]] Window whole() const { return {.rows = c.rows, .columns = c.columns}; }
};

/// The most entries that each operand of an update will have.
struct GemmRoom {
  Index l = 0;
  Index u = 0;
};

/// In T's own arithmetic, with no packing.
template <class T>
void subtract_plainly(const Gpu& gpu, const Update<T>& update);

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

  /// The same in parts: the operands are packed once, and then some of c is taken at a time.
  void pack(const Update<float>& update) const;
  void subtract_packed(const Update<float>& update, const Window& window) const {
    subtract_packed(update, window, window.step);
  }
  /// For blocks that lie another number of columns apart than rows.
  void subtract_packed(const Update<float>& update, const Window& window, Index column_step) const;

  /// Free between updates. It has two bytes for each entry of the room, and so holds a panel.
  [[nodiscard]] float* scratch() const { return reinterpret_cast<float*>(memory_.data()); }

 private:
  /// FP32 for a product too small to be worth packing.
  [[nodiscard]] Factor precision_of(const Update<float>& update) const;
  void subtract_fp8(const Update<float>& update, const Window& block) const;
  void subtract_with_fp16_sums(const Update<float>& update, const Window& block) const;
  [[nodiscard]] std::byte* packed_l() const { return memory_.data(); }
  [[nodiscard]] std::byte* packed_u() const { return memory_.data() + l_bytes_; }

  const Gpu& gpu_;
  Factor factor_;
  bool sums_in_fp16_;
  std::size_t l_bytes_;
  DeviceBuffer<std::byte> memory_;
  DeviceBuffer<float> fp8_scales_;
};

/// Four real products in one. A row of l or c is read as its parts in turn, and each entry p + iq of u
/// becomes the block [p q; -q p].
template <>
class Gemm<Complex<float>> {
 public:
  using T = Complex<float>;

  Gemm(const Gpu& gpu, Factor factor, GemmRoom room);

  static std::size_t bytes(Factor factor, GemmRoom room);

  void subtract(const Update<T>& update) const;
  void pack(const Update<T>& update) const;
  void subtract_packed(const Update<T>& update, const Window& window) const;
  [[nodiscard]] T* scratch() const { return reinterpret_cast<T*>(real_.scratch()); }

 private:
  [[nodiscard]] Update<float> real_form_of(const Update<T>& update) const;

  const Gpu& gpu_;
  Gemm<float> real_;
  DeviceBuffer<float> blocks_of_u_;
};

/// Where FP64 is slow, cuBLAS may emulate it on integer tensor cores, with as many bits as the operands need.
template <>
class Gemm<double> {
 public:
  Gemm(const Gpu& gpu, Factor factor, GemmRoom room);

  static std::size_t bytes(Factor /*factor*/, GemmRoom room) { return room.l * sizeof(double); }

  void subtract(const Update<double>& update) const;
  void pack(const Update<double>& /*update*/) const {}
  void subtract_packed(const Update<double>& update, const Window& window) const;
  [[nodiscard]] double* scratch() const { return scratch_.data(); }

 private:
  const Gpu& gpu_;
  DeviceBuffer<double> scratch_;
};

}  // namespace headroom::linear::gpu
