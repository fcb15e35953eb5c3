// Scales, rounds and splits the FP32 operands of a GEMM in one pass. fp16x3 splits each number into a high
// and a low FP16 part.
#pragma once

#include <cuda_runtime.h>

#include "headroom/solve.hpp"
#include "linear/dense/blocking.hpp"

namespace headroom::linear::gpu {

struct Packing {
  Factor factor = Factor::kFp16;  ///< kFp16, kBf16 or kFp16x3.
  float scale = 1;
  Index row_stride = 0;
  /// kFp16x3 writes three copies this far apart: the low parts in one, and the high parts in the others.
  Index copy_stride = 0;
  int low_copy = 0;
};

void pack_halves(cudaStream_t stream, Rows<float> from, const Packing& packing, void* to);

/// Each entry p + iq, given as its parts in turn, becomes the block [p q; -q p].
void expand_complex(cudaStream_t stream, Rows<float> parts, Rows<float> to);

/// to += scale * from, which is FP16 and has no gaps.
void add_halves(cudaStream_t stream, const void* from, float scale, Rows<float> to);

/// Row-major E4M3, scaled to fill its range. `scale` receives the factor that undoes that.
void pack_fp8(cudaStream_t stream, Rows<float> from, bool transpose, void* to, float* scale);

}  // namespace headroom::linear::gpu
