// |A||x| for many columns, on BF16 tensor cores. A check needs only two digits of it, and never too large a
// value. So each row of A and each column of x is scaled to a largest entry near 1, and rounded towards zero.
#include "linear/dense/cuda/sizes.hpp"

#include <cuda_bf16.h>

#include <algorithm>

#include "linear/dense/cuda/convert.cuh"
#include "linear/dense/cuda/passes.hpp"
#include "linear/dense/cuda/vectors.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kThreads = 256;
/// Tensor cores want rows of whole 16-byte vectors.
constexpr Index kAlignment = 8;
/// Terms that underflowed in BF16 or FP32 count for nothing in a sum above this.
constexpr float kSmallestTrustedSum = 0x1p-80F;
/// It allows for the rounding of the FP32 sums.
constexpr double kMargin = 1 - 0x1p-10;

/// The power of two at or below a magnitude, and its reciprocal.
__device__ double unit_of(double largest) {
  return __hiloint2double(__double2hiint(largest) & 0x7ff00000, 0);
}
__device__ double per_unit_of(double largest) {
  return __hiloint2double(0x7fe00000 - (__double2hiint(largest) & 0x7ff00000), 0);
}

struct Rounded {
  const double* row_maxima;
  __device__ __nv_bfloat16 operator()(double entry, Index i, Index /*j*/) const {
    return __float2bfloat16_rz(__double2float_rz(fabs(entry) * per_unit_of(__ldg(row_maxima + i))));
  }
};

__global__ void __launch_bounds__(kThreads)
    unscale_kernel(MatrixView<float> sums, const double* row_maxima, const double* column_maxima, Block sizes,
                   int* doubts) {
  const Index i = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= sums.rows) return;
  const float sum = sums(i, blockIdx.y);
  const double largest = column_maxima[blockIdx.y];
  if (!(sum >= kSmallestTrustedSum) && largest != 0) *doubts = 1;
  sizes(i, blockIdx.y) = kMargin * sum * unit_of(row_maxima[i]) * unit_of(largest);
}

}  // namespace

bool bound_sizes(const Gpu& gpu, const AnyView& a, View x, Block sizes) {
  const GpuQueue& queue = gpu.queue();
  const Index depth = x.rows;
  const Index stride = round_up(depth, kAlignment);
  const Index parts = a.type.parts();
  const Index height =
      std::min(round_up(sizes.rows, kAlignment), std::max<Index>(2048, sizes.rows / 8 / 256 * 256));
  const DeviceBuffer<double> maxima(queue, 2 * sizes.rows + x.columns);
  double* row_maxima = maxima.data();
  double* column_maxima = row_maxima + 2 * sizes.rows;
  const DeviceBuffer<double> scratch(queue, pass_scratch_size(sizes.rows));
  row_magnitudes(gpu.stream(), a, nullptr, row_maxima, row_maxima + sizes.rows, scratch.data());
  max_norms(gpu.stream(), x, false, nullptr, column_maxima);

  const DeviceBuffer<__nv_bfloat16> operands(queue, stride * (height + x.columns));
  __nv_bfloat16* band = operands.data();
  __nv_bfloat16* columns = band + stride * height;
  const DeviceBuffer<float> sums(queue, height * x.columns);
  const DeviceBuffer<int> doubts(queue, 1);
  doubts.fill_bytes(0);
  convert(gpu.stream(), transposed(x), MatrixView<__nv_bfloat16>{columns, x.columns, depth, stride, 1},
          Rounded{column_maxima});
  for (Index top = 0; top < sizes.rows; top += height) {
    const Index rows = std::min(height, sizes.rows - top);
    visit_real_form(a.block(top / parts, 0, rows / parts, a.columns), [&](auto form) {
      convert(gpu.stream(), form, MatrixView<__nv_bfloat16>{band, rows, depth, stride, 1},
              Rounded{row_maxima + top});
    });
    const float one = 1;
    const float zero = 0;
    check(cublasGemmEx_64(gpu.blas(), CUBLAS_OP_T, CUBLAS_OP_N, rows, x.columns, depth, &one, band,
                          CUDA_R_16BF, stride, columns, CUDA_R_16BF, stride, &zero, sums.data(), CUDA_R_32F,
                          height, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
          "the sizes of a residual's terms");
    unscale_kernel<<<dim3(ceil_div(rows, kThreads), x.columns), kThreads, 0, gpu.stream()>>>(
        {sums.data(), rows, x.columns, 1, height}, row_maxima + top, column_maxima,
        part(sizes, top, 0, rows, x.columns), doubts.data());
    cuda::check_launch("the sizes of a residual's terms");
  }
  return doubts.download().front() == 0;
}

}  // namespace headroom::linear::gpu
