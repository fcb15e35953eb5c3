// What every engine is told: where to run, and whom to tell of its progress.
#pragma once

#include <cstdint>
#include <exception>
#include <string_view>

#include "base/stopwatch.hpp"
#include "bindings.hpp"
#include "headroom/device.hpp"
#include "headroom/error.hpp"

namespace headroom::python {

/// Serves one call.
class Request {
 public:
  Request(std::string_view device, int threads, std::uintptr_t stream, nb::object listener);

  /// Fills in the fields that the options of every engine have.
  template <class Options>
  Options applied_to(Options options) {
    options.device = device_;
    options.threads = threads_;
    options.stream = stream_;
    options.progress = progress();
    return options;
  }

  [[nodiscard]] Stream stream() const { return stream_; }

  /// Now and then takes the GIL, to run signal handlers and the listener. What they raise cancels the job.
  Progress progress();

  /// Runs the job without the GIL, and raises whatever cancelled it.
  auto run(const auto& job) {
    try {
      const nb::gil_scoped_release released;
      return job();
    } catch (const Cancelled&) {
      std::rethrow_exception(interruption_);
    }
  }

 private:
  bool report(double share);

  Device device_;
  int threads_;
  Stream stream_;
  nb::object listener_;
  Stopwatch since_report_;
  std::exception_ptr interruption_;
};

}  // namespace headroom::python
