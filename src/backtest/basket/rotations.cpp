// Rows that differ only in their places or costs share their scores and rankings.
#include <map>

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/basket/rotation_account.hpp"
#include "backtest/basket/run.hpp"
#include "backtest/cpu_tasks.hpp"
#include "backtest/driver.hpp"
#include "backtest/planning/planner.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {
namespace {

/// In place of trading on one symbol's signals, it notes the symbol's score at each decision.
class ScoreReader final : public AccountKernels {
 public:
  ScoreReader(const Quotes& quotes, std::size_t symbol, std::span<Rankings> rankings)
      : quotes_(quotes), symbol_(symbol), rankings_(rankings) {}

  void begin(const AccountPlan& plan) override { plan_ = &plan; }

  void walk(const Tile& tile, const Word* planes, const double* series) override {
    for (std::size_t i = 0; i < plan_->combinations.size(); ++i) {
      const SignalReader signals(planes, plan_->shape, plan_->combinations[i], plan_->style);
      for (std::size_t decision = 0; decision < rankings_[i].size(); ++decision) {
        const int bar = quotes_.latest[decision * quotes_.symbols + symbol_];
        if (bar < tile.first_bar(0) || bar >= tile.first_bar(tile.runs)) continue;
        const int step = bar % kWordBars;
        if (!has_bar(signals.load((bar - tile.first_bar(0)) / kWordBars, bar - step).entries.longs, step))
          continue;
        rankings_[i][decision][symbol_] = {
            plan_->sizings[i].gauges[kScoreGauge].read(series, plan_->shape, tile, bar),
            static_cast<int>(symbol_)};
      }
    }
  }

  void finish(std::span<Metrics> /*rows*/) override {
    rankings_ = rankings_.subspan(plan_->combinations.size());
  }

 private:
  const Quotes& quotes_;
  std::size_t symbol_;
  std::span<Rankings> rankings_;
  const AccountPlan* plan_ = nullptr;
};

/// The rows, in groups that have the same scores.
std::vector<std::vector<std::size_t>> groups_of(const Job& job, Range range) {
  std::map<std::vector<std::size_t>, std::vector<std::size_t>> by_choice;
  for (std::size_t row = range.first; row < range.end; ++row) {
    const Choice choice = job.grid().choice(row);
    std::vector<std::size_t> key;
    for (const std::size_t parameter : job.basket()->members().front().job->needs().parameters)
      key.push_back(choice[parameter]);
    by_choice[key].push_back(row);
  }
  std::vector<std::vector<std::size_t>> groups;
  for (auto& [key, rows] : by_choice) groups.push_back(std::move(rows));
  return groups;
}

/// The rankings of each of these rows.
std::vector<Rankings> rank_symbols(const Job& job, const Quotes& quotes, std::span<const std::size_t> rows,
                                   const Execution& execution) {
  constexpr std::size_t kRowsOfAPlan = 4;  // Their tile stays in a core's cache.
  std::vector<Rankings> rankings(rows.size(), Rankings(job.basket()->decisions().size(),
                                                       std::vector<Candidate>(quotes.symbols, {NAN, 0})));
  share_tasks(quotes.symbols, execution.threads, execution,
              [&](std::size_t symbol, int /*thread*/, const Checkpoint& checkpoint) {
                const Job& own = *job.basket()->members()[symbol].job;
                Kernels kernels{kMemberCapacity, nullptr, make_cpu_signals(own.feed().axes(), 1),
                                std::make_unique<ScoreReader>(quotes, symbol, rankings)};
                for (std::size_t first = 0; first < rows.size(); first += kRowsOfAPlan) {
                  const Plan plan = plan_rows(
                      own, rows.subspan(first, std::min(kRowsOfAPlan, rows.size() - first)), kMemberCapacity);
                  run_plan(own, plan, kernels, [&](double /*share*/) { checkpoint(); }, {});
                }
              });
  parallel_for(execution.threads, static_cast<int>(rows.size()), [&](int row) {
    for (std::vector<Candidate>& ranking : rankings[row]) {
      std::erase_if(ranking, [](const Candidate& candidate) { return !std::isfinite(candidate.score); });
      std::ranges::sort(ranking, [](const Candidate& a, const Candidate& b) {
        return a.score != b.score ? a.score > b.score : a.symbol < b.symbol;
      });
    }
  });
  return rankings;
}

}  // namespace

void run_rotations(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows,
                   const ReturnSink& sink) {
  constexpr std::size_t kMostCandidates = 1 << 22;
  const Quotes quotes(job);
  const auto groups = groups_of(job, range);
  const std::size_t length = 1 + kMostCandidates / quotes.latest.size();
  for (std::size_t first = 0; first < groups.size(); first += length) {
    const std::size_t end = std::min(groups.size(), first + length);
    std::vector<std::size_t> models;
    std::vector<std::pair<std::size_t, std::size_t>> tasks;
    for (std::size_t group = first; group < end; ++group) {
      models.push_back(groups[group].front());
      for (const std::size_t row : groups[group]) tasks.emplace_back(group - first, row);
    }
    const auto share = [&](std::size_t halves) {
      return static_cast<double>(halves) / static_cast<double>(2 * groups.size());
    };
    Execution part = execution;
    part.progress = phase(execution.progress, share(2 * first), share(first + end));
    const std::vector<Rankings> rankings = rank_symbols(job, quotes, models, part);
    part.progress = phase(execution.progress, share(first + end), share(2 * end));
    share_tasks(tasks.size(), part.threads, part,
                [&](std::size_t task, int /*thread*/, const Checkpoint& /*checkpoint*/) {
                  const auto [group, row] = tasks[task];
                  std::vector<double> returns;
                  rows[row - range.first] =
                      rotate(job, quotes, rankings[group], job.terms().terms(job.values(row)),
                             sink ? &returns : nullptr);
                  if (sink) sink(row, returns);
                });
  }
}

}  // namespace headroom::backtest
