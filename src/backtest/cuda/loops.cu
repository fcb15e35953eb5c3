// The loops of workspace.hpp. A thread owns one index, in thread blocks of up to 128.
#include "backtest/cuda/each.cuh"
#include "backtest/workspace.hpp"
#include "runtime/cuda/exports.hpp"

namespace headroom::backtest::gpu {
namespace {

template <class Body>
struct Loop : Body {
  static constexpr int kResidentBlocks = 2;
};

class Loops final : public GpuLoops {
 public:
  void launch(const GpuQueue& queue, std::size_t count, const Body& body) const override {
    const cuda::DeviceScope scope(queue.device);
    std::visit([&]<class Own>(const Own& own) { launch_each(queue, count, Loop<Own>{own}); }, body);
  }
};

const cuda::Export<GpuLoops, Loops> kLoops;

}  // namespace
}  // namespace headroom::backtest::gpu
