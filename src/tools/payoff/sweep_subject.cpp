#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "backtest/analysis/check.hpp"
#include "backtest/cost.hpp"
#include "backtest/market/generate.hpp"
#include "backtest/reference/naive.hpp"
#include "base/stopwatch.hpp"
#include "headroom/error.hpp"
#include "tools/payoff/subject.hpp"
#include "tools/payoff/thinning.hpp"

namespace headroom::tools {
namespace {

using Parameters = std::vector<Parameter>;

constexpr int kPredictedSms = 132;

class SweepSubject final : public Subject {
 public:
  SweepSubject(const PricesView& prices, Strategy strategy, Parameters parameters, SweepOptions options,
               Execution execution)
      : prices_(prices),
        strategy_(std::move(strategy)),
        options_(std::move(options)),
        execution_(std::move(execution)) {
    has_own_rule_ = !strategy_.long_rule.empty() || !strategy_.short_rule.empty() || !parameters.empty();
    if (!has_own_rule_) {
      const Strategy rules = backtest::two_length_strategy();
      strategy_.long_rule = rules.long_rule;
      strategy_.short_rule = rules.short_rule;
      parameters = {Parameter::parse("n=6:517"), Parameter::parse("m=6:517")};
    }
    if (prices.close.empty()) prices_ = walk_ = backtest::random_walk(has_own_rule_ ? 150'000 : 50'000, 42);
    options_.check = Replay::kOff;
    options_.guards = options_.only_top = options_.pbo = false;
    options_.permutations = 0;
    plan_grids(parameters);
  }

  [[nodiscard]] Outline outline() const override {
    Outline outline{
        .model = &backtest::kCostModel, .unit = "combinations", .largest_size = backtest::kMostCombinations};
    for (const auto& entry : grids_) outline.sizes.push_back(entry.first);
    if (has_own_rule_) outline.job_size = outline.sizes.back();
    outline.is_standard = !has_own_rule_ && is_generated() && is_plain_;
    return outline;
  }

  [[nodiscard]] Rung rung(double size) const override {
    const auto bars = static_cast<double>(prices_.close.size());
    const ProductType type = options_.precision == Precision::kFp32 ? ProductType::kFp32 : ProductType::kFp64;
    return {.words = fmt::format("{} combinations on {} {}bars", size, bars, is_generated() ? "random " : ""),
            .work = grids_.at(size).work,
            .operations = size * bars,
            .bytes = sizeof(double) * bars + sizeof(Metrics) * size,
            .cpu_type = type,
            .gpu_type = type};
  }

  [[nodiscard]] std::vector<FitTerm> terms(Path path, double size) const override {
    const double threads = execution_.threads;
    // Threads that share cores speed up as others finish, which smooths the busiest one's steps.
    if (path == Path::kNaive)
      return {{"busiest thread", std::ceil(size / threads)},
              {"max(B, threads)", std::max(size, threads)},
              {"1", 1}};
    std::vector<FitTerm> terms{{"B", size}, {"sqrt(B)", std::sqrt(size)}, {"1", 1}};
    if (path == Path::kCpu && grids_.rbegin()->second.work.tasks > 0) {
      const double rows = backtest::kRowsOfATask;
      terms.push_back({"busiest thread", std::min(size, rows * std::ceil(size / rows / threads))});
      // The second half of the threads mostly shares cores and caches with the first.
      terms.push_back({"crowded rows", std::max(0.0, size - rows * std::ceil(threads / 2))});
    }
    const int sms = execution_.queue.sm_count > 0 ? execution_.queue.sm_count : kPredictedSms;
    // A ladder that ends near the bend cannot tell this term from B.
    const double largest = grids_.rbegin()->first;
    if (path == Path::kGpu && largest > 3 * backtest::underfilling(largest, sms))
      terms.push_back({"underfilling", backtest::underfilling(size, sms)});
    return terms;
  }

  void prepare(double size) override {
    parameters_ = &grids_.at(size).parameters;
    checked_.clear();
  }

  double time(Path path) override {
    const SweepOptions options = sent_along(path, options_, execution_);
    rows_ = {};
    if (path == Path::kNaive) {
      const Stopwatch stopwatch;
      rows_ = backtest::naive_sweep(prices_, strategy_, *parameters_, options);
      return stopwatch.seconds();
    }
    SweepResult result = sweep(prices_, strategy_, *parameters_, options);
    rows_ = std::move(result.rows);
    return result.seconds;
  }

  // A replay costs what the naive path does, so only the first path to run has one.
  bool check(Path path) override {
    if (path == Path::kNaive) return true;  // It is the reference.
    if (!checked_.empty()) {
      return std::ranges::all_of(checked_, [&](const backtest::Row& row) {
        return backtest::metrics_error(rows_[row.row], row.metrics) <= backtest::kMetricBound;
      });
    }
    constexpr std::size_t kMostKept = 4096;
    for (std::size_t row = 0; row < rows_.size(); row += 1 + rows_.size() / kMostKept)
      checked_.push_back({row, rows_[row]});
    std::vector<backtest::Row> replayed{checked_.front()};
    if (checked_.size() > 1) replayed.push_back(checked_[checked_.size() / 2]);
    const backtest::Job job(prices_, strategy_, *parameters_, options_);
    return backtest::check_rows(job, replayed, options_.gate,
                                {.threads = execution_.threads, .progress = execution_.progress})
        .passed;
  }

  [[nodiscard]] bool is_generated() const override { return !walk_.close.empty(); }

 private:
  struct Grid {
    Parameters parameters;
    Work work;
  };

  void add_grid(const backtest::Job& job) {
    grids_.try_emplace(static_cast<double>(job.grid().size()),
                       Grid{job.grid().parameters(), backtest::work_of(job)});
  }

  void plan_grids(const Parameters& parameters) {
    const backtest::Job whole(prices_, strategy_, parameters, options_);
    is_plain_ = options_.where.empty() && options_.precision == Precision::kFp64 &&
                !whole.terms().has_stops() && !whole.terms().has_time_exit();
    add_grid(whole);
    const auto size = static_cast<double>(whole.grid().size());
    const double smallest = size < 64 ? 1 : std::clamp(size / 64, backtest::kRowsOfATask, 36.0);
    for (const double wanted : spaced_sizes(smallest, size)) {
      try {
        if (wanted < size)
          add_grid({prices_, strategy_, thinned(whole.grid().parameters(), wanted / size), options_});
      } catch (const InputError&) {
        continue;  // The filter keeps none of these combinations.
      }
    }
  }

  Prices walk_;
  PricesView prices_;
  Strategy strategy_;
  SweepOptions options_;
  Execution execution_;
  bool has_own_rule_ = false;
  bool is_plain_ = false;
  std::map<double, Grid> grids_;
  const Parameters* parameters_ = nullptr;
  std::vector<Metrics> rows_;
  std::vector<backtest::Row> checked_;
};

}  // namespace

std::unique_ptr<Subject> sweep_subject(const PricesView& prices, const Strategy& strategy,
                                       const std::vector<Parameter>& parameters, const SweepOptions& options,
                                       const Execution& execution) {
  return std::make_unique<SweepSubject>(prices, strategy, parameters, options, execution);
}

}  // namespace headroom::tools
