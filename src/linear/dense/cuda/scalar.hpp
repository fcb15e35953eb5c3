// The scalar types of the GPU's factors: float, double, and complex numbers of either.
#pragma once

#include <cuComplex.h>
#include <library_types.h>

#include <complex>
#include <type_traits>

#include "base/host_device.hpp"
#include "linear/kernels.hpp"

namespace headroom::linear::gpu {

/// std::complex has no arithmetic in device code.
template <class Part>
struct alignas(2 * sizeof(Part)) Complex {
  Part re;
  Part im;

  Complex() = default;
  HEADROOM_HOST_DEVICE constexpr Complex(Part real, Part imaginary = 0) : re(real), im(imaginary) {}
};

template <class T>
inline constexpr int kParts = 1;
template <class Part>
inline constexpr int kParts<Complex<Part>> = 2;

/// Chooses among the S, D, C and Z variants of a routine in cuBLAS or cuSOLVER.
template <class T>
constexpr auto pick_routine(auto s, auto d, auto c, auto z) {
  return std::get<2 * (kParts<T> - 1) + (sizeof(T) / kParts<T> == sizeof(float) ? 0 : 1)>(
      std::tuple(s, d, c, z));
}

template <class T>
constexpr cudaDataType kDataType = pick_routine<T>(CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F);

/// The same numbers, as those libraries name them.
template <class T>
auto* for_blas(T* numbers) {
  using Named = decltype(pick_routine<T>(float{}, double{}, cuComplex{}, cuDoubleComplex{}));
  return reinterpret_cast<Named*>(numbers);
}

inline std::complex<double> on_host(double number) { return number; }
template <class Part>
std::complex<double> on_host(Complex<Part> number) {
  return {number.re, number.im};
}

}  // namespace headroom::linear::gpu
