#include "backtest/basket/quotes.hpp"

#include "backtest/basket/basket.hpp"
#include "backtest/cpu_tasks.hpp"

namespace headroom::backtest {

QuoteTables::QuoteTables(const Job& job, int threads)
    : job_(job), fills_next_bar_(job.fill() == Fill::kNextOpen) {
  const std::size_t bars = job.market().bars;
  const std::size_t symbols = job.basket()->members().size();
  const std::size_t decisions = job.basket()->decisions().size();
  require_host_memory(static_cast<double>(symbols * (2 * bars + decisions) * sizeof(double)),
                      "a rotation's prices");
  closes_.resize(symbols * bars + kMarksAtOnce);
  opens_.resize(fills_next_bar_ ? symbols * bars : 0);
  latest_.resize(decisions * symbols);
  fills_.resize(latest_.size());
  delisted_at_.resize(symbols);
  parallel_for(threads, static_cast<int>(symbols), [&](int symbol) { add(symbol); }, kCombinationsOfATask);
}

void QuoteTables::add(std::size_t symbol) {
  const int bars = job_.market().bars;
  const std::vector<int>& decisions = job_.basket()->decisions();
  const Member& member = job_.basket()->members()[symbol];
  const Market& market = member.job->market();
  delisted_at_[symbol] = member.delisted_at;
  std::size_t decision = 0;
  for (int bar = 0, own = -1; bar < bars; ++bar) {
    const bool trades = own + 1 < market.bars && member.places[own + 1] == bar;
    own += trades ? 1 : 0;
    const std::size_t at = symbol * bars + bar;
    closes_[at] = own < 0 ? 0 : market.close[own];
    if (fills_next_bar_) opens_[at] = trades ? market.fill_price[own] : closes_[at];
    if (decision == decisions.size() || decisions[decision] != bar) continue;
    const int filled = trades && !fills_next_bar_ ? own : own + 1;
    const std::size_t place = decision++ * delisted_at_.size() + symbol;
    latest_[place] = bar < member.delisted_at ? own : -1;
    fills_[place] = filled < market.bars ? member.places[filled] : kNever;
  }
}

Quotes QuoteTables::in(Workspace& space) const {
  const std::vector<int>& decisions = job_.basket()->decisions();
  Market market = job_.market();
  market.day_ends = space.reach(std::span(market.day_ends, ceil_div(market.bars, kWordBars)));
  return {.market = market,
          .symbols = static_cast<int>(delisted_at_.size()),
          .decision_count = static_cast<int>(decisions.size()),
          .fills_next_bar = fills_next_bar_,
          .closes = space.reach(closes_),
          .opens = space.reach(opens_),
          .latest = space.reach(latest_),
          .fills = space.reach(fills_),
          .decisions = space.reach(decisions),
          .delisted_at = space.reach(delisted_at_)};
}

}  // namespace headroom::backtest
