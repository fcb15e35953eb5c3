#pragma once

// Marks arithmetic that kernels and host code share.
#ifdef __CUDACC__
#define HEADROOM_HOST_DEVICE __host__ __device__
#else
#define HEADROOM_HOST_DEVICE
#endif

namespace headroom {

template <class Count, class Step>
HEADROOM_HOST_DEVICE constexpr Count ceil_div(Count count, Step step) {
  return (count + step - 1) / step;
}

template <class Count, class Step>
HEADROOM_HOST_DEVICE constexpr Count round_up(Count count, Step step) {
  return ceil_div(count, step) * step;
}

}  // namespace headroom
