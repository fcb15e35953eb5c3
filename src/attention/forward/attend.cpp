#include "headroom/attend.hpp"

#include "attention/common/call.hpp"
#include "attention/cost.hpp"
#include "attention/forward/check.hpp"
#include "attention/forward/kernels.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom {
namespace attention {
namespace {

struct ForwardPass {
  using Tensors = AttendOutput;
  using Job = attention::Job;
  using Kernels = attention::Kernels;
  using Downloaded = DownloadedBatch;

  static const Kernels& on_cpu() { return cpu_kernels(); }
  static Work work(const AttendBatch& batch, const AttendOptions& options) { return work_of(batch, options); }

  static UploadedBatch upload(const AttendBatch& batch, const Tensors& /*output*/, const GpuQueue& queue) {
    require_gpu_memory(queue.device, UploadedBatch::bytes_for(batch), "the batch");
    return {batch, queue};
  }
};

}  // namespace
}  // namespace attention

AttendResult attend(const AttendBatch& batch, const AttendOutput& output, const AttendOptions& options) {
  const NvtxRange nvtx("attend");
  return attention::Call<attention::ForwardPass>(batch, output, options).run();
}

}  // namespace headroom
