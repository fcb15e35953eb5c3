#pragma once

#include <memory>
#include <span>
#include <vector>

#include "linear/kernels.hpp"

namespace headroom::linear {

/// Numbers in the memory of the kernels' device. It only grows, so repeated solves allocate nothing.
class Array {
 public:
  explicit Array(Kernels& kernels) : kernels_(&kernels) {}

  /// Room for `count` numbers. Growing loses the old ones.
  double* reserve(Index count) {
    if (count > capacity_) {
      memory_.reset();
      capacity_ = 0;
      memory_ = kernels_->allocate(count);
      capacity_ = count;
    }
    return data();
  }

  /// Reserves `count` blocks, and returns the first.
  Block blocks(Index rows, Index columns, Index count = 1) {
    return column_major(reserve(rows * columns * count), rows, columns, kernels_->device());
  }

  double* assign(std::span<const double> values) {
    kernels_->copy(values.data(), reserve(std::ssize(values)), std::ssize(values));
    return data();
  }

  /// Null until something is reserved.
  [[nodiscard]] double* data() const { return memory_.get(); }

 private:
  Kernels* kernels_;
  std::shared_ptr<double> memory_;
  Index capacity_ = 0;
};

/// Waits for the device.
inline void download(Kernels& kernels, const double* from, Index count, std::vector<double>& to) {
  to.resize(count);
  kernels.copy(from, to.data(), count);
  kernels.finish();
}

inline std::vector<double> download(Kernels& kernels, const double* from, Index count) {
  std::vector<double> values;
  download(kernels, from, count, values);
  return values;
}

}  // namespace headroom::linear
