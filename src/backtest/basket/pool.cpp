// A thread takes some rows through every symbol, and sums their daily returns.
#include <numeric>

#include "backtest/basket/run.hpp"
#include "backtest/driver.hpp"
#include "backtest/planning/planner.hpp"
#include "runtime/share_tasks.hpp"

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
    std::vector<int> days(day_ends_of(job.market()).size());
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

void pool_rows(const Job& job, const Listings& listings, Range range, std::span<Metrics> rows,
               const ReturnSink& sink, const Checkpoint& checkpoint) {
  const std::size_t days = listings.symbols.size();
  std::vector<double> returns(range.size() * days);
  std::vector<Stretch> totals(range.size());
  std::vector<double> exposed(range.size());  // The bars of all symbols can outgrow the totals' own count.
  for (const Listing& member : listings.accounts) {
    const Job& symbol = *member.job;
    Pool pool{.day_count = days, .days = member.days.data()};
    Kernels kernels{kMemberCapacity, nullptr, make_cpu_signals(symbol.feed().axes(), 1),
                    make_cpu_accounts(symbol.market(), 1, &pool)};
    for (std::size_t done = 0; done < range.size();) {
      kernels.capacity.batch_combinations = range.size() - done;
      const Plan plan = plan_batch(symbol, range.first + done, kernels.capacity);
      pool.totals = &totals[done];
      pool.returns = &returns[done * days];
      naming(member.symbol, [&] {
        run_plan(
            symbol, plan, kernels, [&](double /*share*/) { checkpoint(); }, rows.subspan(done, plan.rows()));
      });
      done += plan.rows();
    }
    for (std::size_t row = 0; row < rows.size(); ++row)
      exposed[row] += std::exchange(totals[row].trades.exposed_bars, 0);
  }
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::vector<double> own;
    Curve curve(sink ? &own : nullptr);
    for (std::size_t day = 0; day < days && !curve.ruined(); ++day)
      curve.add(1 + returns[row * days + day] / listings.symbols[day], true);
    rows[row] = curve.metrics(job.market(), totals[row].trades, totals[row].open_profit);
    rows[row].exposure = exposed[row] / listings.bars;
    if (sink) sink(range.first + row, own);
  }
}

}  // namespace

void run_pools(const Job& job, const Execution& execution, Range range, std::span<Metrics> rows,
               const ReturnSink& sink) {
  constexpr std::size_t kMostReturns = 1 << 20;
  const Listings listings = listings_of(job);
  const std::size_t length = std::min(ceil_div(range.size(), static_cast<std::size_t>(execution.threads)),
                                      1 + kMostReturns / listings.symbols.size());
  share_tasks(ceil_div(range.size(), length), execution.threads, execution,
              [&](std::size_t task, int /*thread*/, const Checkpoint& checkpoint) {
                const std::size_t first = range.first + task * length;
                const Range part = Range{first, first + length}.within(range);
                pool_rows(job, listings, part, rows.subspan(task * length, part.size()), sink, checkpoint);
              });
}

void run_for_returns(const Job& job, const Execution& execution, const ReturnSink& sink) {
  std::vector<Metrics> rows(job.grid().size());
  const bool rotates = job.basket() != nullptr && job.basket()->rotates();
  (rotates ? run_rotations : run_pools)(job, execution, {0, rows.size()}, rows, sink);
}

}  // namespace headroom::backtest
