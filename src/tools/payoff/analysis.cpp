#include "tools/payoff/analysis.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/quartiles.hpp"
#include "tools/payoff/fit.hpp"

namespace headroom::tools {
namespace {

// With fewer sizes a fit cannot tell a fixed cost from one that grows.
constexpr std::size_t kLeastSizesForACrossing = 3;

/// One path's fit.
class Curve {
 public:
  /// Fills in what the fit says of each point, and the times of those at which the path did not run.
  Curve(const Subject& subject, Path path, std::vector<PayoffPoint>& points)
      : subject_(subject), path_(path) {
    std::vector<Sample> samples;
    std::vector<PayoffTime*> timed;
    for (PayoffPoint& point : points) {
      PayoffTime& time = time_on(path, point);
      if (time.seconds > 0) samples.push_back({amounts(point.size), time.seconds});
      if (time.runs == 0) continue;
      timed.push_back(&time);
      if (timed.size() == 1) smallest_ = point.size;
      largest_ = point.size;
    }
    sizes_ = samples.size();
    coefficients_ = fit_non_negative(samples);
    for (const FitTerm& term : subject.terms(path, 1))
      fit_.terms.emplace_back(term.name, coefficients_[fit_.terms.size()]);
    if (timed.size() > 1) note_errors(timed, predict_left_out(samples));
    for (PayoffPoint& point : points) complete(time_on(path, point), point.size);
  }

  double operator()(double size) const { return weighted_sum(coefficients_, amounts(size)); }

  [[nodiscard]] const PayoffFit& fit() const { return fit_; }
  [[nodiscard]] bool has_shape() const { return sizes_ >= kLeastSizesForACrossing; }
  [[nodiscard]] bool covers(double size) const { return size >= smallest_ && size <= largest_; }

 private:
  [[nodiscard]] std::vector<double> amounts(double size) const {
    std::vector<double> amounts;
    for (const FitTerm& term : subject_.terms(path_, size)) amounts.push_back(term.amount);
    return amounts;
  }

  void note_errors(const std::vector<PayoffTime*>& timed, const std::vector<double>& predictions) {
    std::vector<double> errors;
    for (std::size_t i = 0; i < timed.size(); ++i) {
      timed[i]->left_out = predictions[i];
      errors.push_back(std::abs(predictions[i] / timed[i]->seconds - 1));
    }
    fit_.median_error = median_of(errors);
    fit_.worst_error = std::ranges::max(errors);
  }

  // A time with no spread of its own takes the fit's error.
  void complete(PayoffTime& time, double size) const {
    time.fitted = (*this)(size);
    if (time.runs > 1) return;
    if (time.seconds == 0) time.seconds = time.fitted;
    const double doubt = 1 + (time.runs == 1 ? fit_.median_error : fit_.worst_error).value_or(0);
    time.low = time.seconds / doubt;
    time.high = time.seconds * doubt;
  }

  const Subject& subject_;
  Path path_;
  std::vector<double> coefficients_;
  PayoffFit fit_;
  std::size_t sizes_ = 0;
  double smallest_ = 0;
  double largest_ = 0;
};

PayoffFactor factor_of(const PayoffTime& slow, const PayoffTime& fast, double start_seconds = 0) {
  return {.value = slow.seconds / (fast.seconds + start_seconds),
          .low = slow.low / (fast.high + start_seconds),
          .high = slow.high / (fast.low + start_seconds),
          .extrapolated = slow.runs == 0 || fast.runs == 0};
}

/// The whole size from which `holds` stays true up to `largest`.
std::optional<double> lasting_from(const std::function<bool(double)>& holds, double largest) {
  constexpr double kStep = 1.02;
  if (!holds(largest)) return std::nullopt;
  double from = largest;
  while (from > 1 && holds(std::floor(from / kStep))) from = std::floor(from / kStep);
  double fails = std::floor(from / kStep);
  for (int halving = 0; halving < 60 && from - fails > 1; ++halving) {
    const double middle = std::floor((fails + from) / 2);
    (holds(middle) ? from : fails) = middle;
  }
  return from;
}

struct Race {
  const Curve& cpu;
  const Curve& gpu;
  double largest_size;

  /// The ratio for ever larger jobs. It is empty if a fit lacks the fastest growing term.
  [[nodiscard]] std::optional<double> limit() const {
    const double far = 1e9 * largest_size;
    const double ratio = cpu(far) / gpu(far);
    const bool settles = std::abs(cpu(10 * far) / gpu(10 * far) / ratio - 1) < 0.01;
    return settles && cpu.has_shape() && gpu.has_shape() ? std::optional(ratio) : std::nullopt;
  }

  [[nodiscard]] std::optional<PayoffEstimate> size_for(std::optional<double> factor,
                                                       double start_seconds) const {
    if (!factor || !cpu.has_shape() || !gpu.has_shape()) return std::nullopt;
    const auto size =
        lasting_from([&](double at) { return cpu(at) >= *factor * (gpu(at) + start_seconds); }, largest_size);
    if (!size) return std::nullopt;
    return PayoffEstimate{.value = *size, .extrapolated = !cpu.covers(*size) || !gpu.covers(*size)};
  }

  [[nodiscard]] PayoffHardware hardware(const PayoffPoint& job, double start_seconds) const {
    const std::optional<double> half = limit() ? std::optional(*limit() / 2) : std::nullopt;
    return {factor_of(job.cpu, job.gpu, start_seconds), size_for(1, start_seconds),
            size_for(half, start_seconds)};
  }
};

PayoffGpu gpu_figures(const GpuFacts& facts, const Race& race, const PayoffPoint& job) {
  const PayoffFit& fit = race.gpu.fit();
  const auto fixed = std::ranges::find(fit.terms, "1", &std::pair<std::string, double>::first);
  return {.name = facts.name,
          .predicted = facts.predicted_costs.has_value(),
          .warm = race.hardware(job, 0),
          .cold = race.hardware(job, facts.start_seconds),
          .total_factor = factor_of(job.naive, job.gpu),
          .overhead_seconds = fixed == fit.terms.end() ? 0 : fixed->second,
          .start_seconds = facts.start_seconds,
          .start_measured = facts.start_measured,
          .limit_factor = race.limit(),
          .fit = fit};
}

std::vector<PayoffPoint> sampled(const std::vector<PayoffPoint>& points, const Curve& naive, const Curve& cpu,
                                 const Curve* gpu) {
  constexpr int kSteps = 48;
  const double range = points.back().size / points.front().size;
  std::vector<PayoffPoint> curve;
  for (int step = 0; step <= (range > 1 ? kSteps : 0); ++step) {
    const double size = points.front().size * std::pow(range, static_cast<double>(step) / kSteps);
    curve.push_back(
        {.size = size, .naive{naive(size)}, .cpu{cpu(size)}, .gpu{gpu == nullptr ? 0 : (*gpu)(size)}});
  }
  return curve;
}

}  // namespace

Payoff analyse(const Subject& subject, const Ladder& ladder, const std::optional<GpuFacts>& gpu) {
  const Outline outline = subject.outline();
  Payoff payoff{.engine = std::string(outline.model->engine),
                .job = subject.rung(ladder.job_size).words,
                .size = ladder.job_size,
                .unit = std::string(outline.unit),
                .points = ladder.points,
                .notes = ladder.notes};
  for (PayoffPoint& point : payoff.points) {
    payoff.passed = payoff.passed && point.naive.passed && point.cpu.passed && point.gpu.passed;
    if (gpu && gpu->predicted_costs)
      point.gpu.seconds = gpu_seconds(subject.rung(point.size).work, *gpu->predicted_costs, gpu->fp64_rate);
  }
  const Curve naive(subject, Path::kNaive, payoff.points);
  const Curve cpu(subject, Path::kCpu, payoff.points);
  const PayoffPoint& job = *std::ranges::find(payoff.points, payoff.size, &PayoffPoint::size);
  payoff.naive_fit = naive.fit();
  payoff.cpu_fit = cpu.fit();
  payoff.algorithm_factor = factor_of(job.naive, job.cpu);
  if ((job.naive.runs == 0 && !naive.has_shape()) || (job.cpu.runs == 0 && !cpu.has_shape()))
    payoff.notes.emplace_back(
        "a CPU time is extrapolated from fewer than three sizes, and may be far off: raise the budget");
  std::optional<Curve> on_gpu;
  if (gpu) {
    on_gpu.emplace(subject, Path::kGpu, payoff.points);
    payoff.gpu = gpu_figures(*gpu, {cpu, *on_gpu, outline.largest_size}, job);
    if (!cpu.has_shape() || !on_gpu->has_shape())
      payoff.notes.emplace_back("too few sizes were timed to find where the GPU breaks even");
  }
  payoff.curve = sampled(payoff.points, naive, cpu, on_gpu ? &*on_gpu : nullptr);
  payoff.verdict = verdict_of(payoff);
  return payoff;
}

}  // namespace headroom::tools
