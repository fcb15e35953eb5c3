#include "headroom/attend_backward.hpp"

#include "attention/backward/check.hpp"
#include "attention/backward/kernels.hpp"
#include "attention/backward/transfer.hpp"
#include "attention/common/call.hpp"
#include "attention/cost.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom {
namespace attention {
namespace {

struct BackwardPass {
  using Tensors = BackwardTensors;
  using Job = BackwardJob;
  using Kernels = BackwardKernels;
  using Downloaded = DownloadedBackward;

  static const Kernels& on_cpu() { return cpu_backward_kernels(); }
  static Work work(const AttendBatch& batch, const AttendOptions& options) {
    return backward_work_of(batch, options);
  }

  static UploadedBackward upload(const AttendBatch& batch, const Tensors& tensors, const GpuQueue& queue) {
    require_gpu_memory(queue.device, 2 * UploadedBatch::bytes_for(batch), "the batch and its gradients");
    return {batch, tensors, queue};
  }
};

}  // namespace
}  // namespace attention

AttendResult attend_backward(const AttendBatch& batch, const AttendUpstream& upstream,
                             const AttendGradients& gradients, const AttendOptions& options) {
  const NvtxRange nvtx("attend_backward");
  const attention::BackwardTensors tensors{upstream, gradients};
  return attention::Call<attention::BackwardPass>(batch, tensors, options).run();
}

}  // namespace headroom
