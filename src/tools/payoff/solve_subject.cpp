#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/random.hpp"
#include "headroom/error.hpp"
#include "linear/any_solve.hpp"
#include "linear/check/reference.hpp"
#include "linear/cost.hpp"
#include "linear/refine/ladder.hpp"
#include "runtime/memory/host_memory.hpp"
#include "tools/payoff/subject.hpp"

namespace headroom::tools {
namespace {

constexpr double kSmallestOrder = 256;
constexpr double kLeastTopOrder = 2048;
constexpr double kLargestGeneratedOrder = 16384;

/// A packed matrix of any type.
class Owned {
 public:
  Owned() = default;
  Owned(EntryType type, std::int64_t rows, std::int64_t columns)
      : memory_(rows * columns * type.bytes(), "a smaller system"),
        view_(MatrixView<double>{.rows = rows, .columns = columns}) {
    view_.type = type;
    view_.data = memory_.data();
  }

  [[nodiscard]] const AnyOutput& view() const { return view_; }
  void clear() const { std::ranges::fill(memory_.span(), std::byte{}); }

  void fill_from(const AnyView& source) const {
    view_.visit([&]<class T>(MatrixView<T> to) { fill(to, source.as<T>()); });
  }

  void fill_at_random(std::uint64_t seed) const {
    view_.visit([&]<class T>(MatrixView<T> to) {
      fill(to, [&](std::int64_t i, std::int64_t j) {
        return T(static_cast<PartOf<T>>(random_uniform(seed, i + j * to.rows)));
      });
    });
  }

 private:
  static void fill(const auto& to, const auto& entry) {
#pragma omp parallel for
    for (std::int64_t j = 0; j < to.columns; ++j) {
      for (std::int64_t i = 0; i < to.rows; ++i) to(i, j) = entry(i, j);
    }
  }

  HostBuffer<std::byte> memory_;
  AnyOutput view_;
};

class SolveSubject final : public Subject {
 public:
  SolveSubject(const AnyView& a, const AnyView& b, SolveOptions options, Execution execution)
      : whole_a_(a), whole_b_(b), options_(std::move(options)), execution_(std::move(execution)) {
    options_.estimate_error = false;
    if (a.rows == 0) whole_b_.columns = 1;
  }

  [[nodiscard]] Outline outline() const override {
    const auto order = static_cast<double>(whole_a_.rows);
    return {.model = &linear::kCostModel,
            .unit = "unknowns",
            .sizes = sizes(order),
            .job_size = order,
            .largest_size = 1e6,
            .growth = 3,
            .is_standard = order == 0 && options_.factor == Factor::kAuto &&
                           options_.refine == Refine::kAuto && options_.accuracy == Accuracy::kStandard};
  }

  [[nodiscard]] Rung rung(double n) const override {
    const EntryType type = whole_a_.type;
    const bool in_fp64 = options_.factor == Factor::kFp64;
    return {.words = fmt::format("n = {}, {}{}", n, type.name(), whole_a_.rows == 0 ? ", random" : ""),
            .work = work(n),
            .operations = static_cast<double>(type.parts() * type.parts()) * 2 * n * n * n / 3,
            .bytes = static_cast<double>(type.bytes()) * n * (n + 2 * static_cast<double>(whole_b_.columns)),
            .cpu_type = in_fp64 ? ProductType::kFp64 : ProductType::kFp32,
            .gpu_type = in_fp64 ? ProductType::kFp64 : ProductType::kFp16};
  }

  [[nodiscard]] std::vector<FitTerm> terms(Path path, double n) const override {
    if (path == Path::kGpu) return {{"n^3", n * n * n}, {"n^2", n * n}, {"n", n}, {"1", 1}};
    const double threads = linear::solve_threads(n, execution_.threads);
    return {{"n^3/threads", n * n * n / threads},
            {"n^2/sqrt(threads)", n * n / std::sqrt(threads)},
            {"n^2", n * n},
            {"n", n},
            {"shared pivots", threads > 1 ? n : 0},  // At each, the threads wait for one another.
            {"1", 1}};
  }

  void prepare(double size) override {
    const auto n = static_cast<std::int64_t>(size);
    own_a_ = {};
    x_ = Owned(whole_b_.type, n, whole_b_.columns);
    is_generated_ = false;
    if (n == whole_a_.rows) {
      a_ = whole_a_;
      b_ = whole_b_;
      return;
    }
    own_a_ = Owned(whole_a_.type, n, n);
    own_b_ = Owned(whole_b_.type, n, whole_b_.columns);
    a_ = own_a_.view();
    b_ = own_b_.view();
    if (n > whole_a_.rows) return generate();
    own_a_.fill_from(whole_a_);
    own_b_.fill_from(whole_b_);
  }

  double time(Path path) override {
    try {
      info_ = linear::solve_any(a_, b_, x_.view(), options_on(path));
      return info_.seconds;
    } catch (const NoAnswerError&) {
      // A leading block of a regular matrix may be singular.
      if (is_generated_ || a_.rows == whole_a_.rows) throw;
      generate();
      return time(path);
    }
  }

  bool check(Path /*path*/) override {
    constexpr int kColumns = 2;
    const bool passed = linear::check_solution(a_, b_, x_.view(), kColumns).given(info_).passed;
    x_.clear();
    return passed;
  }

  [[nodiscard]] bool is_generated() const override { return is_generated_; }

 private:
  static std::vector<double> sizes(double order) {
    double top = order == 0 ? kLargestGeneratedOrder : order;
    if (2 * top < kLeastTopOrder) top = kLeastTopOrder;
    std::vector<double> sizes = spaced_sizes(std::min(kSmallestOrder, top / 16), top);
    for (double& size : sizes) size = 32 * std::round(size / 32);
    std::erase_if(sizes, [&](double size) { return std::abs(size - order) < 0.1 * order; });
    if (order > 0) sizes.insert(std::ranges::upper_bound(sizes, order), order);
    return sizes;
  }

  [[nodiscard]] Work work(double n) const {
    return linear::work_of(static_cast<std::int64_t>(n), whole_a_.type, whole_b_.columns, options_.factor);
  }

  [[nodiscard]] SolveOptions options_on(Path path) const {
    SolveOptions options = sent_along(path, options_, execution_);
    if (path == Path::kCpu && linear::needs_tensor_cores(options.factor)) options.factor = Factor::kAuto;
    if (path == Path::kNaive) options.factor = Factor::kFp64;
    return options;
  }

  void generate() {
    own_a_.fill_at_random(1);
    own_b_.fill_at_random(2);
    is_generated_ = true;
  }

  AnyView whole_a_;
  AnyView whole_b_;
  SolveOptions options_;
  Execution execution_;
  Owned own_a_;
  Owned own_b_;
  Owned x_;
  AnyView a_;
  AnyView b_;
  SolveInfo info_;
  bool is_generated_ = false;
};

}  // namespace

std::unique_ptr<Subject> solve_subject(const AnyView& a, const AnyView& b, const SolveOptions& options,
                                       const Execution& execution) {
  if (a.rows != a.columns)
    throw InputError(fmt::format("the matrix must be square, not {} x {}", a.rows, a.columns));
  if (b.rows != a.rows || (a.rows > 0 && b.columns == 0)) {
    throw InputError(fmt::format(
        "the right-hand side is {} x {}, but it needs the matrix's {} rows and at least one column", b.rows,
        b.columns, a.rows));
  }
  return std::make_unique<SolveSubject>(a, b, options, execution);
}

}  // namespace headroom::tools
