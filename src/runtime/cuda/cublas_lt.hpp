// Error checks and handle ownership for code that calls cuBLASLt.
#pragma once

#include <cublasLt.h>

#include "runtime/cuda/calls.hpp"

namespace headroom::cuda::lt {

using Handle = Owned<cublasLtHandle_t, cublasLtDestroy>;
using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Matmul = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

inline void check(cublasStatus_t status, const char* operation) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  cudaGetLastError();
  throw MachineError(std::string(operation) + " failed in cuBLASLt: " + cublasLtGetStatusString(status));
}

template <class Owner>
Owner create(auto function, auto... arguments) {
  typename Owner::pointer made = nullptr;
  check(function(&made, arguments...), "setting up a product");
  return Owner(made);
}

void set(auto setter, const auto& owner, auto attribute, auto value) {
  check(setter(owner.get(), attribute, static_cast<const void*>(&value), sizeof(value)),
        "setting up a product");
}

/// cuBLASLt is column-major, so c = a b' is asked for as c' = b a', with the first operand transposed. Both
/// then have their depth along memory, the one layout that every type's fastest kernels take.
inline Matmul product_of_rows(cublasComputeType_t compute, cudaDataType scale) {
  auto matmul = create<Matmul>(cublasLtMatmulDescCreate, compute, scale);
  set(cublasLtMatmulDescSetAttribute, matmul, CUBLASLT_MATMUL_DESC_TRANSA, std::int32_t{CUBLAS_OP_T});
  return matmul;
}

}  // namespace headroom::cuda::lt
