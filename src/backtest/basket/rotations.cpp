// Rows that differ only in their places or costs share their scores and rankings.
#include <map>

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/basket/quotes.hpp"
#include "backtest/basket/run.hpp"
#include "backtest/driver.hpp"
#include "backtest/planning/planner.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::backtest {
namespace {

/// In place of trading on one symbol's signals, it notes the symbol's score at each decision.
class ScoreReader final : public SignalConsumer {
 public:
  ScoreReader(const Execution& execution, const Quotes& quotes, std::size_t symbol, Candidate* candidates)
      : space_({.device = execution.device, .queue = execution.queue}),
        note_{.decisions = quotes.decision_count,
              .symbols = quotes.symbols,
              .latest = quotes.latest + symbol,
              .candidates = candidates + symbol} {}

  void begin(const AccountPlan& plan) override {
    note_.candidates += count_ * note_.decisions * note_.symbols;  // Past those of the batch before.
    count_ = plan.combinations.size();
    note_.shape = plan.shape;
    note_.style = plan.style;
    note_.combinations = space_.reach(plan.combinations);
    note_.sizings = space_.reach(plan.sizings);
  }

  void walk(const Tile& tile, const Word* planes, const double* series) override {
    note_.tile = tile;
    note_.planes = planes;
    note_.series = series;
    space_.loop(count_, note_);
  }

 private:
  Workspace space_;
  NoteScores note_;
  std::size_t count_ = 0;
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

/// `models` has a row of each.
void note_scores(const Job& job, const Quotes& quotes, std::span<const std::size_t> models,
                 Candidate* candidates, const Execution& execution) {
  const std::size_t length = execution.device.is_gpu() ? 256 : 4;  // The CPU's tile stays in a core's cache.
  share_tasks(quotes.symbols, threads_for_jobs(execution, job), execution,
              [&](std::size_t symbol, int /*thread*/, const Checkpoint& checkpoint) {
                const Job& member = *job.basket()->members()[symbol].job;
                const Execution own = one_thread_of(execution, checkpoint);
                const Kernels kernels = make_member_kernels(member, own, nullptr);
                ScoreReader reader(own, quotes, symbol, candidates);
                for (std::size_t first = 0; first < models.size(); first += length) {
                  const Plan plan =
                      plan_rows(member, models.subspan(first, std::min(length, models.size() - first)),
                                kernels.capacity);
                  start_plan(member, plan, *kernels.signals, reader, [&](double /*share*/) { checkpoint(); });
                }
              });
}

/// Calls take(row, metrics) for each row of these groups.
void rotate_groups(const Job& job, const Quotes& quotes, std::span<const std::vector<std::size_t>> groups,
                   const DayRecords& records, const Execution& execution, const auto& take) {
  std::vector<std::size_t> models;
  std::vector<RotationRow> rows;
  double most_places = 1;
  for (const std::vector<std::size_t>& group : groups) {
    for (const std::size_t row : group) {
      rows.push_back({row, models.size(), job.terms().terms(job.values(row))});
      most_places = std::max(most_places, rows.back().terms.hold);
    }
    models.push_back(group.front());
  }
  Workspace space({.device = execution.device, .threads = execution.threads, .queue = execution.queue});
  const std::size_t rankings = models.size() * quotes.decision_count;
  auto* candidates = space.make<Candidate>(rankings * quotes.symbols, 0xFF);
  auto* counts = space.make<int>(rankings);
  Execution part = execution;
  part.progress = phase(execution.progress, 0, 0.5);
  note_scores(job, quotes, models, candidates, part);
  space.loop(rankings, RankScores{candidates, counts, quotes.symbols,
                                  static_cast<int>(std::min<double>(most_places, quotes.symbols))});

  const std::size_t bytes = space.is_on_gpu() ? 512 << 20 : 16 << 20;
  const std::size_t length =
      std::min(rows.size(), execution.threads + bytes / (quotes.symbols * RotationRoom::kSymbolBytes));
  const std::size_t seats = length * quotes.symbols;
  const RotationRoom rooms{space.make<Seat>(seats), space.make<int>(seats), space.make<Order>(2 * seats)};
  const Progress rotating = phase(execution.progress, 0.5, 1);
  for (std::size_t first = 0; first < rows.size(); first += length) {
    const auto some = std::span(rows).subspan(first, std::min(length, rows.size() - first));
    part.progress = phase(rotating, first, some.size(), rows.size());
    part.report(0);
    Workspace batch(part);
    auto* metrics = batch.make<Metrics>(some.size());
    batch.loop(some.size(), Rotate{quotes, candidates, counts, batch.reach(some), rooms, records, metrics});
    const std::vector<Metrics> found = batch.fetch(metrics, some.size());
    for (std::size_t i = 0; i < some.size(); ++i) take(some[i].row, found[i]);
  }
}

}  // namespace

void run_rotations(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows,
                   const DayRecords& records) {
  const QuoteTables tables(job, execution.threads);
  Workspace space(execution);
  const Quotes quotes = tables.in(space);
  const auto groups = groups_of(job, range);
  const std::size_t most_candidates = space.is_on_gpu() ? 1 << 25 : 1 << 22;
  const std::size_t length = 1 + most_candidates / quotes.symbols / quotes.decision_count;
  Execution part = execution;
  for (std::size_t first = 0; first < groups.size(); first += length) {
    const std::size_t count = std::min(length, groups.size() - first);
    part.progress = phase(execution.progress, first, count, groups.size());
    rotate_groups(job, quotes, std::span(groups).subspan(first, count), records, part,
                  [&](std::size_t row, const Metrics& metrics) { rows[row - range.first] = metrics; });
  }
}

}  // namespace headroom::backtest
