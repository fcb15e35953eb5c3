// Progress and cancellation for the CPU's passes.
#pragma once

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/stopwatch.hpp"
#include "runtime/execution.hpp"

namespace headroom::attention::cpu {

/// Reports from the caller's thread while all threads work, and carries its exception out of the region.
class Watch {
 public:
  Watch(const Execution& execution, double total_cost) : execution_(execution), total_cost_(total_cost) {}

  void add_finished(double cost) { finished_ += cost; }

  bool should_stop() {
    if (!stopped_ && omp_get_thread_num() == 0 && since_report_.seconds() > kSecondsBetweenReports) report();
    return stopped_;
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr double kSecondsBetweenReports = 0.05;

  void report() noexcept {
    try {
      execution_.report(std::min(finished_ / total_cost_, 1.0));
      since_report_ = {};
    } catch (...) {
      failure_ = std::current_exception();
      stopped_ = true;
    }
  }

  const Execution& execution_;
  double total_cost_;
  Stopwatch since_report_;
  std::exception_ptr failure_;
  std::atomic<double> finished_ = 0;
  std::atomic<bool> stopped_ = false;
};

}  // namespace headroom::attention::cpu
