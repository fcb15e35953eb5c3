#pragma once

#include <cusolverDn.h>
#include <fmt/format.h>

#include "runtime/cuda/calls.hpp"

namespace headroom::bench {

inline void check(cusolverStatus_t status) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    throw MachineError(fmt::format("cuSOLVER failed with status {}", static_cast<int>(status)));
}

template <class Handle, auto Destroy>
cuda::Owned<Handle, Destroy> make(cusolverStatus_t (*create)(Handle*)) {
  Handle handle = nullptr;
  check(create(&handle));
  return cuda::Owned<Handle, Destroy>(handle);
}

using Cusolver = cuda::Owned<cusolverDnHandle_t, cusolverDnDestroy>;

inline Cusolver make_cusolver() { return make<cusolverDnHandle_t, cusolverDnDestroy>(cusolverDnCreate); }

}  // namespace headroom::bench
