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

/// Throws InputError for options out of range.
ScoreOptions score_options(const AttendOptions& options, std::int64_t dim);

}  // namespace headroom::attention
