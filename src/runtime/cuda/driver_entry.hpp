// Reaches the driver's API without linking it.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

namespace headroom::cuda {

/// The function as that version of CUDA has it, or null where the driver is older.
template <class Function>
Function* find_in_driver(const char* name, int version) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  if (cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault, nullptr) != cudaSuccess)
    cudaGetLastError();
#else
  // This runtime finds only what CUDA 12.4 had, so it is asked for the driver's own look-up.
  void* look_up = nullptr;
  cudaGetDriverEntryPoint("cuGetProcAddress", &look_up, cudaEnableDefault);
  if (look_up == nullptr) return nullptr;
  reinterpret_cast<decltype(&cuGetProcAddress)>(look_up)(name, &function, version,
                                                         CU_GET_PROC_ADDRESS_DEFAULT, nullptr);
#endif
  return reinterpret_cast<Function*>(function);
}

}  // namespace headroom::cuda
