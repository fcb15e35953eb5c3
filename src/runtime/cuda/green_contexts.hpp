// The driver's green contexts, reached through the runtime so that nothing links libcuda.
#pragma once

#include <cuda.h>

#include <optional>

#include "headroom/lane.hpp"

namespace headroom::cuda {

/// Empty when the driver or the GPU has no green contexts.
std::optional<CUdevResource> sms_of_device(int device);

struct SmSplit {
  CUdevResource part{};
  CUdevResource rest{};
};

/// Takes at least `count` SMs from those of a device or a context. Empty when the driver finds no such group.
std::optional<SmSplit> split_off(const CUdevResource& sms, int count, Split split);

/// It lasts as long as the process.
class GreenContext {
 public:
  GreenContext(int device, const CUdevResource& sms, int streams);

  /// The SMs that the driver granted, in a form that can be split again.
  [[nodiscard]] CUdevResource sms() const;
  [[nodiscard]] CUstream make_stream(int cuda_priority) const;

 private:
  CUgreenCtx context_ = nullptr;
};

}  // namespace headroom::cuda
