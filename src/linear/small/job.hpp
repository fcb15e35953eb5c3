// Small systems, solved whole on their device: FP64 LU with partial pivoting, refinement and the check. The
// kernels see real numbers, so a complex matrix is its real form. They accept only what is plainly right, and
// leave every other system to the driver, which also names what is wrong with it.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/host_device.hpp"
#include "linear/views.hpp"
#include "runtime/execution.hpp"

namespace headroom::linear::small {

inline constexpr int kMostAxes = 6;
inline constexpr int kMostSteps = 3;
inline constexpr int kLargestGpuOrder = 2048;

/// With entries between these limits and their reciprocals, no term of a residual underflows.
inline constexpr double kLargestEntry = 0x1p300;
inline constexpr double kLargestUnknown = 0x1p600;

/// A stack of matrices. Offsets and strides count real numbers.
struct Operand {
  std::byte* data = nullptr;
  bool is_single = false;
  int row_shift = 0;  ///< 1 where two rows are the parts of complex numbers.
  int column_shift = 0;
  Index row_stride = 0;
  Index column_stride = 0;
  std::array<Index, kMostAxes> strides{};

  [[nodiscard]] HEADROOM_HOST_DEVICE Index offset(int i, int j) const {
    return (i >> row_shift) * row_stride + (j >> column_shift) * column_stride +
           ((i & row_shift) ^ (j & column_shift));
  }
  /// The real form of p + iq is [p -q; q p].
  [[nodiscard]] HEADROOM_HOST_DEVICE double sign(int i, int j) const {
    return (~i & j & row_shift & column_shift) != 0 ? -1 : 1;
  }
  [[nodiscard]] HEADROOM_HOST_DEVICE double load(Index at) const {
    return is_single ? reinterpret_cast<const float*>(data)[at] : reinterpret_cast<const double*>(data)[at];
  }
  HEADROOM_HOST_DEVICE void store(Index at, double value) const {
    if (is_single) {
      reinterpret_cast<float*>(data)[at] = static_cast<float>(value);
    } else {
      reinterpret_cast<double*>(data)[at] = value;
    }
  }
};

/// Where one system's matrices begin.
struct Origins {
  Index a = 0;
  Index b = 0;
  Index x = 0;
};

struct Job {
  int order = 0;
  int columns = 0;
  Index count = 1;
  int axes = 0;
  std::array<Index, kMostAxes> lengths{};
  Operand a;
  Operand b;
  Operand x;
  /// Each equation needs |r| <= allowed |A||x|. That implies the driver's rules, under any scaling.
  double allowed = 0;
  double largest_x = 0;
  /// A probe's residual over its row's largest entry must be below the first, or those of two probes below
  /// the second. Either way one singular matrix in a million passes.
  double probe_goal = 0;
  double goal_of_two_probes = 0;

  /// A first step is taken above this, so that the answer is seldom worse than LAPACK's.
  [[nodiscard]] HEADROOM_HOST_DEVICE double aim() const { return allowed / 2; }

  [[nodiscard]] HEADROOM_HOST_DEVICE Origins origins(Index index) const {
    Origins found;
    for (int axis = axes - 1; axis >= 0; --axis) {
      const Index place = axis == 0 ? index : index % lengths[axis];
      if (axis > 0) index /= lengths[axis];
      found.a += place * a.strides[axis];
      found.b += place * b.strides[axis];
      found.x += place * x.strides[axis];
    }
    return found;
  }
};

/// Of a system that was solved. The errors are those of the real form.
struct Outcome {
  double backward_error = 0;
  double componentwise_error = 0;
  double first_error = 0;  ///< The worst |r| / (|A||x|) before any step.
  int steps = 0;
};

/// Both kernels return the systems that they left, in order, and do not write those systems' solutions.
/// `outcomes` is empty, or has a place for each system.
std::vector<Index> solve_on_cpu(const Job& job, const Execution& execution, std::span<Outcome> outcomes);

class GpuSolver {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "small systems";

  virtual ~GpuSolver() = default;
  /// It waits for the GPU.
  [[nodiscard]] virtual std::vector<Index> solve(const Job& job, const GpuQueue& queue,
                                                 std::span<Outcome> outcomes) const = 0;
};

}  // namespace headroom::linear::small
