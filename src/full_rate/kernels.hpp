// What a full-rate product asks of the CUDA modules. No launch waits.
#pragma once

#include "full_rate/plan.hpp"
#include "headroom/full_rate.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::full_rate {

struct Scaling {
  const void* from;
  std::int64_t rows;
  std::int64_t inputs;
  std::int64_t stride;
  std::int64_t padded_rows;
  std::int64_t depth;
  void* to;  ///< [padded_rows, depth] in FP16, with zeros for the padding.
  RowScale* scales;
};

struct Summing {
  LinearLayer band;
  const void* sums;
  std::int64_t stretches;
  std::int64_t columns;
  const RowScale* x_scales;
  const RowScale* weight_scales;
};

class Passes {
 public:
  static constexpr Module kModule = Module::kCuda;
  static constexpr const char* kName = "full-rate";

  virtual ~Passes() = default;
  /// Both in one launch. They have one depth, unless the weight has no rows.
  virtual void scale(const GpuQueue& queue, ElementType type, const Scaling& x,
                     const Scaling& weight) const = 0;
  virtual void sum(const GpuQueue& queue, const Summing& summing) const = 0;
};

class Products {
 public:
  static constexpr Module kModule = Module::kCublas;
  static constexpr const char* kName = "full-rate-products";

  virtual ~Products() = default;
  /// From the workspace's copies into its sums, a product for each stretch.
  virtual void multiply(const GpuQueue& queue, const Plan& plan, std::int64_t rows,
                        std::byte* workspace) const = 0;
};

}  // namespace headroom::full_rate
