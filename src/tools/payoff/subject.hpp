// A job that can be made at many sizes and run on three paths. Tests make one up, with its timings.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/any_view.hpp"
#include "headroom/payoff.hpp"
#include "runtime/execution.hpp"

namespace headroom::tools {

enum class Path : std::uint8_t { kCpu, kGpu, kNaive };

inline constexpr std::array kPaths{Path::kCpu, Path::kGpu, Path::kNaive};

template <class Point>
auto& time_on(Path path, Point& point) {
  if (path == Path::kNaive) return point.naive;
  return path == Path::kCpu ? point.cpu : point.gpu;
}

struct Outline {
  const CostModel* model = nullptr;
  std::string_view unit;
  std::vector<double> sizes;  ///< Ascending.
  double job_size = 0;        ///< One of them, or 0 for the largest that there is time for.
  double largest_size = 0;    ///< Beyond it no job is plausible.
  double growth = 1;          ///< Time grows no faster than this power of the size.
  bool is_standard = false;   ///< Typical enough to calibrate the automatic choice.
};

/// The job at one size of the ladder.
struct Rung {
  std::string words;
  Work work;
  double operations = 0;  ///< The least that it takes.
  double bytes = 0;       ///< The size of its input and output.
  ProductType cpu_type = ProductType::kFp32;
  ProductType gpu_type = ProductType::kFp16;
};

struct FitTerm {
  std::string_view name;
  double amount = 0;
};

class Subject {
 public:
  virtual ~Subject() = default;

  [[nodiscard]] virtual Outline outline() const = 0;
  [[nodiscard]] virtual Rung rung(double size) const = 0;
  /// The terms that a path's time is fitted to at this size, with the fastest growing first.
  [[nodiscard]] virtual std::vector<FitTerm> terms(Path path, double size) const = 0;

  /// Makes the input that the other calls use.
  virtual void prepare(double size) = 0;
  virtual double time(Path path) = 0;
  /// Checks the answer of the last run.
  virtual bool check(Path path) = 0;
  [[nodiscard]] virtual bool is_generated() const = 0;
};

std::unique_ptr<Subject> solve_subject(const AnyView& a, const AnyView& b, const SolveOptions& options,
                                       const Execution& execution);
std::unique_ptr<Subject> sweep_subject(const PricesView& prices, const Strategy& strategy,
                                       const std::vector<Parameter>& parameters, const SweepOptions& options,
                                       const Execution& execution);
std::unique_ptr<Subject> attend_subject(const AttendBatch& batch, const AttendOptions& options,
                                        const Execution& execution);

/// Up to 13 sizes in equal ratios of at least about 1.4, both ends included.
std::vector<double> spaced_sizes(double smallest, double largest);

template <class Options>
Options sent_along(Path path, Options options, const Execution& execution) {
  options.device = path == Path::kGpu ? execution.device : Device::cpu();
  options.stream = path == Path::kGpu ? execution.queue.stream : nullptr;
  options.lane = {};
  options.threads = execution.threads;
  options.progress = execution.progress;
  return options;
}

}  // namespace headroom::tools
