#pragma once

namespace headroom {

/// Names a scope of this thread on a profiler's timeline. Without a profiler it costs a few nanoseconds.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();
};

}  // namespace headroom
