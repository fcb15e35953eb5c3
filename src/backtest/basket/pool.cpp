// Takes some rows through every symbol, and sums their daily returns. The CPU's threads share the rows. For a
// GPU they share the symbols, since it walks all the rows at once.
#include <numeric>

#include "backtest/analysis/rank_and_check.hpp"
#include "backtest/basket/run.hpp"
#include "backtest/cost.hpp"
#include "backtest/driver.hpp"
#include "backtest/planning/planner.hpp"
#include "backtest/workspace.hpp"

namespace headroom::backtest {
namespace {

struct Listing {
  std::string symbol;
  const Job* job;
  std::vector<int> days;  ///< As in Member.
};

struct Listings {
  std::vector<Listing> accounts;
  std::vector<double> symbols;  ///< On each day.
  double bars = 0;              ///< Of all the accounts.
};

/// A single symbol is a pool of one.
Listings listings_of(const Job& job) {
  const auto bars_of = [](const Job& own) {
    return static_cast<double>(own.market().bars - own.market().first_bar);
  };
  if (job.basket() == nullptr) {
    std::vector<int> days(day_count(job.market()));
    std::iota(days.begin(), days.end(), 0);
    return {{{"", &job, days}}, std::vector<double>(days.size(), 1), bars_of(job)};
  }
  Listings listings{.symbols = std::vector<double>(job.basket()->day_count())};
  for (const Member& member : job.basket()->members()) {
    listings.accounts.push_back({member.symbol, member.job.get(), member.days});
    for (int day = member.first_day; day <= member.last_day; ++day) ++listings.symbols[day];
    listings.bars += bars_of(*member.job);
  }
  return listings;
}

void add_to_pool(const Listing& member, Range range, const Pool& whole, const Execution& execution) {
  Workspace space(execution);
  Pool pool = whole;
  pool.days = space.reach(member.days);
  Kernels kernels = make_member_kernels(*member.job, execution, &pool);
  for (std::size_t done = 0; done < range.size();) {
    kernels.capacity.batch_combinations = range.size() - done;
    const Plan plan = plan_batch(*member.job, range.first + done, kernels.capacity);
    pool.totals = whole.totals + done;
    pool.returns = whole.returns + done * pool.row_stride;
    naming(member.symbol,
           [&] { run_plan(*member.job, plan, kernels, [&](double /*share*/) { execution.report(0); }, {}); });
    done += plan.rows();
  }
}

/// The symbols are summed in that many parts, each on a thread.
void pool_rows(const Job& job, const Listings& listings, std::size_t parts, Range range,
               std::span<Metrics> rows, const DayRecords& records, const Execution& execution) {
  const std::size_t days = listings.symbols.size();
  Workspace space({.device = execution.device, .queue = execution.queue});
  const Pool first{.totals = space.make<PoolTotals>(parts * rows.size()),
                   .returns = space.make<double>(parts * rows.size() * days),
                   .row_stride = space.is_on_gpu() ? 1 : days,
                   .day_stride = space.is_on_gpu() ? rows.size() : 1};
  share_tasks(parts, execution.threads, execution,
              [&](std::size_t part, int /*thread*/, const Checkpoint& checkpoint) {
                Pool pool = first;
                pool.totals += part * rows.size();
                pool.returns += part * rows.size() * days;
                for (std::size_t i = part; i < listings.accounts.size(); i += parts)
                  add_to_pool(listings.accounts[i], range, pool, one_thread_of(execution, checkpoint));
              });
  auto* metrics = space.make<Metrics>(rows.size());
  space.loop(rows.size(),
             ClosePool{job.market(), first, static_cast<int>(parts), rows.size(), static_cast<int>(days),
                       space.reach(listings.symbols), listings.bars, records, range.first, metrics});
  std::ranges::copy(space.fetch(metrics, rows.size()), rows.begin());
}

}  // namespace

Kernels make_member_kernels(const Job& symbol, const Execution& execution, const Pool* pool) {
  Kernels kernels = make_kernels(symbol.feed(), execution, pool);
  // Tiles have one length in every batch, so no digit depends on how the rows are shared out.
  const bool is_on_gpu = execution.device.is_gpu();
  kernels.capacity = {.batch_bytes = is_on_gpu ? kernels.capacity.batch_bytes / 8 : 8 << 20,
                      .least_runs = (is_on_gpu ? 4 : 3) * kRunAlignment,
                      .records_days = true};
  return kernels;
}

void run_pools(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows,
               const DayRecords& records) {
  const Listings listings = listings_of(job);
  const std::size_t days = listings.symbols.size();
  const auto run_some = [&](std::size_t first, std::size_t length, std::size_t parts, const Execution& own) {
    const Range some = Range{range.first + first, range.first + first + length}.within(range);
    pool_rows(job, listings, parts, some, rows.subspan(first, some.size()), records, own);
  };
  if (!execution.device.is_gpu()) {
    constexpr std::size_t kMostReturns = 1 << 20;
    const std::size_t length = std::min(ceil_div(range.size(), static_cast<std::size_t>(execution.threads)),
                                        1 + kMostReturns / days);
    return share_tasks(ceil_div(range.size(), length), execution.threads, execution,
                       [&](std::size_t task, int /*thread*/, const Checkpoint& checkpoint) {
                         run_some(task * length, length, 1, one_thread_of(execution, checkpoint));
                       });
  }
  const std::size_t parts = std::min<std::size_t>(listings.accounts.size(), 16);
  const std::size_t bytes = tile_bytes_of(gpu_info(execution.device.index).memory_bytes);
  const std::size_t length = std::clamp<std::size_t>(bytes / (parts * days * sizeof(double)), 1, 1 << 18);
  Execution own = execution;
  for (std::size_t first = 0; first < range.size(); first += length) {
    own.progress = phase(execution.progress, first, length, range.size());
    run_some(first, length, parts, own);
  }
}

void run_for_returns(const Job& job, const Execution& execution, const DayRecords& records) {
  std::vector<Metrics> rows(job.grid().size());
  const bool rotates = job.basket() != nullptr && job.basket()->rotates();
  (rotates ? run_rotations : run_pools)(job, execution, {0, rows.size()}, rows, records);
}

}  // namespace headroom::backtest
