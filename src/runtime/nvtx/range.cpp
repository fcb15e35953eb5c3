#include "runtime/nvtx/range.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

namespace {

// NVTX starts up inside this static's lock, so a fork never finds it half started (base/forks.hpp).
nvtxDomainHandle_t domain() {
  static const auto handle = nvtxDomainCreateA("headroom");
  return handle;
}

}  // namespace

headroom::NvtxRange::NvtxRange(const char* name) {
  const nvtxEventAttributes_t event{.version = NVTX_VERSION,
                                    .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                    .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                    .message = {.ascii = name}};
  nvtxDomainRangePushEx(domain(), &event);
}

headroom::NvtxRange::~NvtxRange() { nvtxDomainRangePop(domain()); }
#else
headroom::NvtxRange::NvtxRange(const char* /*name*/) {}
headroom::NvtxRange::~NvtxRange() = default;
#endif
