// How the product of a query and a key becomes a score, for attention and decoding on both devices.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "base/host_device.hpp"
#include "headroom/attend.hpp"

namespace headroom::attention {

inline constexpr float kLog2E = 1.44269504F;
inline constexpr float kLn2 = 0.693147181F;
/// The row max before any key. It is finite, so that `max - max` is not NaN in a row that sees no key.
inline constexpr float kNoMax = -FLT_MAX;

/// A score is `factor() * product`, or under a softcap `factor() * capped(product)`. Kernels fold the factor
/// into the exponential.
struct ScoreOptions {
  float scale = 1;
  float softcap = 0;

  [[nodiscard]] HEADROOM_HOST_DEVICE bool is_capped() const { return softcap != 0; }
  [[nodiscard]] HEADROOM_HOST_DEVICE float factor() const { return is_capped() ? softcap : scale; }
  [[nodiscard]] HEADROOM_HOST_DEVICE float log2_factor() const { return factor() * kLog2E; }

  /// What a product is multiplied by inside the tanh.
  [[nodiscard]] HEADROOM_HOST_DEVICE float cap_slope() const {
#ifdef __CUDA_ARCH__
    return __fdividef(scale, softcap);
#else
    return scale / softcap;
#endif
  }

  /// Not the GPU's approximate instruction, whose error the cap would multiply.
  [[nodiscard]] HEADROOM_HOST_DEVICE float capped(float product) const {
    return tanhf(product * cap_slope());
  }
};

/// A row's softmax denominator, which is exp(max) * sum.
struct RowSum {
  float max = kNoMax;
  float sum = 0;
};

struct RowEnd {
  float factor;  ///< Normalises what was summed under the row's max.
  float lse;
};

/// Takes in the head's sink, which is -infinity if there is none.
HEADROOM_HOST_DEVICE inline RowEnd finish_row(RowSum row, float sink) {
  float rescale = 1;
  if (sink != -INFINITY) {
    const float raised = fmaxf(row.max, sink);
    rescale = expf(row.max - raised);
    row = {raised, row.sum * rescale + expf(sink - raised)};
  }
#ifdef __CUDA_ARCH__
  return {row.sum == 0 ? 0 : __fdividef(rescale, row.sum), row.max + __logf(row.sum)};
#else
  return {row.sum == 0 ? 0 : rescale / row.sum, row.max + logf(row.sum)};
#endif
}

/// Throws InputError for options out of range.
ScoreOptions score_options(const AttendOptions& options, std::int64_t dim);

}  // namespace headroom::attention
