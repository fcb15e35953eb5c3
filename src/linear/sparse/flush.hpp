#pragma once

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace headroom::linear {

/// Fill decays with distance, and in FP32 reaches subnormal numbers, on which x86 is slow. While this lives,
/// OpenMP's threads, and so the BLAS's, round them to zero. Refinement makes up for it.
class FlushSubnormals {
 public:
  explicit FlushSubnormals(bool wanted) : wanted_(wanted && !is_on()) {
    if (wanted_) set_in_all_threads(true);
  }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() {
    if (wanted_) set_in_all_threads(false);
  }

 private:
#ifdef __SSE__
  static bool is_on() { return _MM_GET_FLUSH_ZERO_MODE() == _MM_FLUSH_ZERO_ON; }
  static void set_in_all_threads(bool on) {
    const unsigned mode = on ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF;
#pragma omp parallel
    _MM_SET_FLUSH_ZERO_MODE(mode);
  }
#else
  static bool is_on() { return false; }
  static void set_in_all_threads(bool /*on*/) {}
#endif

  bool wanted_;
};

}  // namespace headroom::linear
