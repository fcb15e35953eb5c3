// Stands in for a profiler: NVTX loads it, and at exit it prints the ranges that were opened.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <mutex>
#include <set>
#include <string>

namespace {

struct Record {
  std::mutex mutex;
  std::set<std::string> names;
  int open = 0;

  ~Record() {
    std::printf("ranges:");
    for (const std::string& name : names) std::printf(" %s", name.c_str());
    std::printf("; %d left open\n", open);
  }
} record;

int push(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* event) {
  const std::scoped_lock lock(record.mutex);
  record.names.insert(event->message.ascii);
  return record.open++;
}

int pop(nvtxDomainHandle_t /*domain*/) {
  const std::scoped_lock lock(record.mutex);
  return --record.open;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
