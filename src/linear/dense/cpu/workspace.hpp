// OpenBLAS keeps a pool of large buffers, and where it cannot map one more it tries again for ever. So under
// a limit on memory we fill the pool first, and let in only the work that it can serve.
#pragma once

namespace headroom::linear::blas {

/// Reserves OpenBLAS's buffers for this thread's calls. An inner one shares the outer one's buffers.
class Workspace {
 public:
  /// Waits for other threads' buffers if it must. Throws MachineError when there is room for none.
  explicit Workspace(int wanted_threads);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  /// The threads wanted, or fewer under a memory limit.
  [[nodiscard]] int threads() const { return threads_; }

 private:
  int threads_;
  bool has_claim_ = false;
};

}  // namespace headroom::linear::blas
