// Pivoting is latency, and needs few SMs. So the next panel is updated first, and the rest of the update runs
// beside its factoring, in a lane that keeps it off one cluster's SMs. On a mere low-priority stream it would
// hold them until it ends. The panel stays on the whole GPU, so its own products spread out once the lane is
// done.
#pragma once

#include <memory>
#include <mutex>

#include "base/forks.hpp"
#include "headroom/lane.hpp"
#include "linear/dense/cuda/factor/elimination.hpp"

namespace headroom::linear::gpu {

class LookAhead {
 public:
  /// Null for a small matrix, inside a caller's lane, and without clusters or green contexts.
  static std::unique_ptr<LookAhead> open(const Gpu& gpu, Factor factor, Index n);
  /// What one takes, whether or not it opens.
  static std::size_t bytes(Factor factor, Index n);

  LookAhead(const Gpu& gpu, Factor factor, Index n, Lane lane);

  /// Does the update, and factors the panel in its first `width` columns.
  void update_and_factor(const Products& products, const Update& update, Index width, int* origins);

 private:
  void order(const Gpu& earlier, const Gpu& later) const;

  std::unique_lock<RecursiveProcessMutex> turn_;
  const Gpu& gpu_;
  Lane lane_;
  Gpu lane_gpu_;
  Products panel_products_;
  Elimination panel_;
  cuda::Event event_ = cuda::make_event();
};

}  // namespace headroom::linear::gpu
