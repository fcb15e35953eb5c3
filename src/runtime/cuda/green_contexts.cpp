#include "runtime/cuda/green_contexts.hpp"

#include <fmt/format.h>

#include <vector>

#include "runtime/cuda/calls.hpp"
#include "runtime/cuda/driver_entry.hpp"

namespace headroom::cuda {
namespace {

// The first version of the driver that has cuGreenCtxStreamCreate.
constexpr int kDriverVersion = 12050;

template <class Function>
Function* find(const char* name) {
  return find_in_driver<Function>(name, kDriverVersion);
}

struct DriverCalls {
  decltype(cuGetErrorString)* error_string = find<decltype(cuGetErrorString)>("cuGetErrorString");
  decltype(cuDeviceGet)* device_handle = find<decltype(cuDeviceGet)>("cuDeviceGet");
  decltype(cuDeviceGetDevResource)* device_resource =
      find<decltype(cuDeviceGetDevResource)>("cuDeviceGetDevResource");
  decltype(cuDevSmResourceSplitByCount)* split =
      find<decltype(cuDevSmResourceSplitByCount)>("cuDevSmResourceSplitByCount");
  decltype(cuDevResourceGenerateDesc)* describe =
      find<decltype(cuDevResourceGenerateDesc)>("cuDevResourceGenerateDesc");
  decltype(cuGreenCtxCreate)* create = find<decltype(cuGreenCtxCreate)>("cuGreenCtxCreate");
  decltype(cuGreenCtxGetDevResource)* context_resource =
      find<decltype(cuGreenCtxGetDevResource)>("cuGreenCtxGetDevResource");
  // Spelled out, since the headers of CUDA 12.4 lack it.
  using CreateStream = CUresult(CUstream*, CUgreenCtx, unsigned, int);
  CreateStream* create_stream = find<CreateStream>("cuGreenCtxStreamCreate");
};

const DriverCalls& driver() {
  static const DriverCalls functions;
  return functions;
}

void check_driver(CUresult status, const char* operation) {
  if (status == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  driver().error_string(status, &reason);
  throw MachineError(
      fmt::format("{} failed in the driver: {}", operation, reason == nullptr ? "unknown error" : reason));
}

CUdevice handle_of(int device) {
  CUdevice handle = 0;
  check_driver(driver().device_handle(&handle, device), "finding the device");
  return handle;
}

unsigned flags_of(Split split) {
  // The values of CUdevSmResourceSplit_flags, which the headers of CUDA 12.4 lack.
  constexpr unsigned kIgnoreCoscheduling = 0x1;
  constexpr unsigned kMaxClusterSize = 0x2;
  if (split == Split::kFine) return kIgnoreCoscheduling;
  return split == Split::kLargeClusters ? kMaxClusterSize : 0;
}

// From CUDA 13.1 on, a context can ask for hardware queues that no other lane uses.
void add_own_queues([[maybe_unused]] CUdevice device, [[maybe_unused]] int streams,
                    [[maybe_unused]] std::vector<CUdevResource>& resources) {
#if CUDA_VERSION >= 13010
  CUdevResource queues{};
  if (streams == 0 ||
      driver().device_resource(device, &queues, CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG) != CUDA_SUCCESS)
    return;
  queues.wqConfig.wqConcurrencyLimit = streams;
  queues.wqConfig.sharingScope = CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED;
  resources.push_back(queues);
#endif
}

}  // namespace

std::optional<CUdevResource> sms_of_device(int device) {
  // Starts the primary context, which each green context would otherwise start and stop.
  check(cudaInitDevice(device, 0, 0), "starting the device");
  if (driver().create_stream == nullptr) return std::nullopt;
  CUdevResource sms{};
  const CUresult status = driver().device_resource(handle_of(device), &sms, CU_DEV_RESOURCE_TYPE_SM);
  if (status == CUDA_ERROR_NOT_SUPPORTED) return std::nullopt;
  check_driver(status, "listing the SMs");
  return sms;
}

std::optional<SmSplit> split_off(const CUdevResource& sms, int count, Split split) {
  SmSplit result;
  unsigned groups = 1;
  const CUresult status = driver().split(&result.part, &groups, &sms, &result.rest, flags_of(split), count);
  return status == CUDA_SUCCESS && groups == 1 ? std::optional(result) : std::nullopt;
}

GreenContext::GreenContext(int device, const CUdevResource& sms, int streams) {
  std::vector resources{sms};
  add_own_queues(handle_of(device), streams, resources);
  CUdevResourceDesc description = nullptr;
  check_driver(driver().describe(&description, resources.data(), resources.size()), "describing a lane");
  check_driver(driver().create(&context_, description, handle_of(device), CU_GREEN_CTX_DEFAULT_STREAM),
               "creating a lane");
}

CUdevResource GreenContext::sms() const {
  CUdevResource granted{};
  check_driver(driver().context_resource(context_, &granted, CU_DEV_RESOURCE_TYPE_SM),
               "listing a lane's SMs");
  return granted;
}

CUstream GreenContext::make_stream(int cuda_priority) const {
  CUstream stream = nullptr;
  check_driver(driver().create_stream(&stream, context_, CU_STREAM_NON_BLOCKING, cuda_priority),
               "creating a lane's stream");
  return stream;
}

}  // namespace headroom::cuda
