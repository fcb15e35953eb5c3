// Checks the arguments, chooses the device and hands over to the driver.
#include "linear/least_squares/least_squares.hpp"

#include <climits>
#include <mutex>

#include "base/forks.hpp"
#include "base/stopwatch.hpp"
#include "linear/any_solve.hpp"
#include "linear/cost.hpp"
#include "linear/least_squares/driver.hpp"
#include "linear/least_squares/host_tall.hpp"
#include "linear/least_squares/sides.hpp"
#include "linear/stack/turns.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::linear {
namespace least_squares {
namespace {

void require_valid(const AnyView& a, const AnyView& b, const AnyView& x, const LstsqOptions& options) {
  require_memory_behind(a, "the matrix");
  require_memory_behind(b, "the right-hand side");
  if (b.rows != a.rows) {
    throw InputError(
        fmt::format("the right-hand side has {} rows, but the matrix is {} x {}", b.rows, a.rows, a.columns));
  }
  if (x.rows != a.columns || x.columns != b.columns || x.type != b.type ||
      (a.type.is_complex && !b.type.is_complex))
    throw InputError(
        fmt::format("the solution must be {} x {}, and of the type of both operands", a.columns, b.columns));
  if (a.rows + a.columns > INT_MAX)
    throw InputError(fmt::format("the matrix may have {} rows and columns together", INT_MAX));
  if (!(options.ridge >= 0 && std::isfinite(options.ridge)))
    throw InputError(fmt::format("ridge must be finite and 0 or more, not {}", options.ridge));
  if (options.rcond && !(*options.rcond >= 0 && *options.rcond < 1))
    throw InputError(fmt::format("rcond must be at least 0 and below 1, not {}", *options.rcond));
  if (options.rcond && options.ridge > 0)
    throw InputError("give a ridge or rcond, not both: with a ridge no singular value is left to cut off");
}

/// `rcond` speaks of the caller's singular values, so with it all columns share a scale.
std::vector<double> scales_of(Kernels& kernels, const AnyView& a, bool is_wide, const LstsqOptions& options) {
  const AnyView lines = is_wide ? a : a.adjoint();
  const Index count = real_rows(lines);
  Array results(kernels);
  results.reserve(2 * count);
  kernels.row_magnitudes(lines, nullptr, results.data(), results.data() + count);
  const std::vector<double> both = download(kernels, results.data(), 2 * count);
  const auto maxima = std::span(both).first(count);
  if (!std::ranges::all_of(both, [](double size) { return std::isfinite(size); }))
    require_finite(kernels, a, "the matrix");
  const double floor = std::max(std::sqrt(options.ridge), options.rcond ? std::ranges::max(maxima) : 0);
  std::vector<double> scales(lines.rows);
  for (Index i = 0; i < lines.rows; ++i) scales[i] = unit_scale(std::max(maxima[i * a.type.parts()], floor));
  return scales;
}

/// A fit, which keeps what its gradients need.
template <class T>
class Fitted final : public NormalEquations {
 public:
  Fitted(const AnyView& given, const LstsqOptions& options, const Execution& execution)
      : lane_(options.lane),
        kernels_(open_kernels(execution)),
        copy_(*kernels_),
        is_wide_(given.rows < given.columns) {
    const AnyView a = make_resident(*kernels_, given, copy_).matrix;
    TallParts parts{is_wide_ ? a.adjoint() : a, std::sqrt(options.ridge),
                    scales_of(*kernels_, a, is_wide_, options)};
    tall_ = execution.device.is_gpu()
                ? from_module<GpuTallSource>().open(std::move(parts), *kernels_, execution.queue, T{})
                : std::make_unique<HostTall<T>>(std::move(parts));
  }

  LstsqInfo fit(const AnyView& b, const AnyOutput& x, std::optional<double> rcond, Execution execution) {
    const blas::ThreadScope scope(execution.threads, tall_->rows());
    threads_ = execution.threads = omp_get_max_threads();
    Sides<T> sides(*kernels_, tall_->scales());
    Driver<T> driver(*tall_, is_wide_, is_wide_ ? sides.load_short(b) : sides.load_long(b, tall_->rows()),
                     execution);
    info_ = driver.run(rcond);
    is_wide_ ? sides.store_long(driver.x(), x) : sides.store_short(driver.x(), x);
    triangle_ = driver.take_triangle();
    return info_;
  }

  void solve(const AnyView& b, const AnyOutput& x) const override {
    constexpr int kMostSteps = 12;
    if (info_.rank < tall_->columns())
      throw InputError("a fit whose rank rcond has lowered has no gradient: use a ridge");
    require_matching(tall_->columns(), {.is_complex = kIsComplex<T>}, b, x);
    const std::scoped_lock lock(mutex_);
    const blas::ThreadScope scope(threads_, tall_->rows());
    // A shifted Gram matrix's triangle is as good as QR's.
    const bool is_rough = info_.method.starts_with("fp");
    Sides<T> sides(*kernels_, tall_->scales());
    const BasicMatrix<T> wanted = sides.load_short(b);
    BasicMatrix<T> y(b.rows, b.columns);
    BasicMatrix<T> step(b.rows, b.columns);
    std::vector<double> norms;
    double change = HUGE_VAL;
    for (int count = 0; count < kMostSteps && b.columns > 0; ++count) {
      if (count > 0) step = tall_->pass({}, y.view(), false, norms, {.threads = threads_});
      std::ranges::transform(step.values(), wanted.values(), step.data(), std::plus());
      triangle_->solve(Side::kTransposed, step.view());
      triangle_->solve(Side::kPlain, step.view());
      std::ranges::transform(y.values(), step.values(), y.data(), std::plus());
      const double before = std::exchange(change, norm_of<T>(step.view()));
      const bool next_is_rounding =
          count > 0 && change * (change / before) <= kRoundoff * norm_of<T>(y.view());
      if (!is_rough || !(change < before / 4) || next_is_rounding) break;
    }
    sides.store_short(y.view(), x);
  }

 private:
  mutable ProcessMutex mutex_;
  Lane lane_;  ///< Before the memory on its stream, so that it outlives that.
  std::unique_ptr<Kernels> kernels_;
  Array copy_;
  bool is_wide_;
  std::unique_ptr<Tall<T>> tall_;
  std::optional<Triangle<T>> triangle_;
  LstsqInfo info_;
  int threads_ = 1;
};

template <class T>
Fit fit(const AnyView& a, const AnyView& b, const AnyOutput& x, const LstsqOptions& options,
        const Execution& execution) {
  const auto fitted = std::make_shared<Fitted<T>>(a, options, execution);
  return {fitted->fit(b, x, options.rcond, execution), fitted};
}

Fit fit_empty(const AnyOutput& x, const Execution& execution) {
  if (x.rows > 0 && x.columns > 0) {
    const auto kernels = open_kernels(execution);
    Array zeros(*kernels);
    const Index rows = x.rows * x.type.parts();
    store(
        *kernels,
        column_major(zeros.assign(std::vector<double>(rows * x.columns)), rows, x.columns, execution.device),
        x);
  }
  return {{.method = "qr"}};
}

}  // namespace
}  // namespace least_squares

Fit fit_least_squares(const AnyView& a, const AnyView& b, const AnyOutput& x, LstsqOptions options) {
  const NvtxRange nvtx("lstsq");
  const Stopwatch stopwatch;
  least_squares::require_valid(a, b, x, options);
  // Each pass counts from 0, and their number is not known beforehand.
  double reached = 0;
  const Progress whole = options.progress;
  if (whole) options.progress = [&](double share) { return whole(reached = std::max(reached, share / 2)); };
  const Device data = a.device.is_gpu() ? a.device : b.device.is_gpu() ? b.device : x.device;
  Execution execution = plan_execution(
      options,
      {.data = data, .work = lstsq_work(a.rows, a.columns, b.type, b.columns), .module = Module::kCublas});
  require_reachable(execution.device, b, x);
  Fit fit = run_or_fall_back(execution, [&] {
    if (a.rows == 0 || a.columns == 0) return least_squares::fit_empty(x, execution);
    return (b.type.is_complex ? least_squares::fit<std::complex<double>>
                              : least_squares::fit<double>)(a, b, x, options, execution);
  });
  fit.info.device = execution.device;
  fit.info.seconds = stopwatch.seconds();
  fit.info.backward_error += x.type.is_single ? answer_roundoff(true) : 0;
  Execution{.progress = whole}.report(1);
  return fit;
}

std::vector<Fit> fit_stack(const AnyStack& a, const AnyStack& b, const AnyOutputStack& x,
                           const LstsqOptions& options, bool keeps_factors) {
  if (!broadcasts_to(a.axes, x.axes) || !broadcasts_to(b.axes, x.axes))
    throw InputError("the stacks of matrices and right-hand sides must broadcast to that of the solutions");
  std::vector<Fit> fits;
  run_in_turn(x.axes, every_system(x.axes), options, [&](Index i, const LstsqOptions& own) {
    fits.push_back(
        fit_least_squares(matrix_at(a, x.axes, i), matrix_at(b, x.axes, i), matrix_at(x, x.axes, i), own));
    if (!keeps_factors) fits.back().factors.reset();
  });
  return fits;
}

}  // namespace headroom::linear
