#include "backtest/basket/rotation_account.hpp"

#include <algorithm>
#include <cmath>

#include "backtest/basket/run.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::backtest {
namespace {

/// The three moments of a bar at which something is traded, in their order.
enum Phase : std::uint8_t { kAtOpen, kAtDelisting, kAtClose, kPhases };

struct Order {
  std::int64_t moment;
  int symbol;
  bool buys;
};

std::int64_t moment_of(int bar, Phase phase) { return std::int64_t{bar} * kPhases + phase; }

class RotationAccount {
 public:
  RotationAccount(const Job& job, const Quotes& quotes, const AllTerms& terms, std::vector<double>* returns)
      : market_(job.market()),
        members_(job.basket()->members()),
        quotes_(quotes),
        terms_(terms),
        units_(quotes.symbols),
        entries_(quotes.symbols),
        is_chosen_(quotes.symbols),
        marked_(market_.first_bar),
        curve_(returns) {}

  /// Trades from a decision up to the next, which is at `end`.
  void rebalance(std::size_t decision, int end, std::span<const Candidate> ranking) {
    const auto add = [&](int symbol, bool buys) {
      const int delisted = members_[symbol].delisted_at;
      const std::int64_t fill = moment_of(quotes_.fills[decision * quotes_.symbols + symbol],
                                          quotes_.fills_next_bar ? kAtOpen : kAtClose);
      if (fill < moment_of(std::min(end, delisted), kAtDelisting)) orders_.push_back({fill, symbol, buys});
      if (delisted <= end && delisted < market_.bars)
        orders_.push_back({moment_of(delisted, kAtDelisting), symbol, false});
    };
    orders_.clear();
    for (const Candidate& chosen : winners(ranking)) {
      is_chosen_[chosen.symbol] = 1;
      add(chosen.symbol, true);
    }
    for (const int symbol : held_) {
      if (is_chosen_[symbol] == 0) add(symbol, false);
    }
    std::ranges::fill(is_chosen_, 0);
    if (!std::ranges::is_sorted(orders_, {}, &Order::moment))
      std::ranges::stable_sort(orders_, {}, &Order::moment);
    for (auto first = orders_.begin(); first != orders_.end();) {
      const auto last = std::ranges::upper_bound(first, orders_.end(), first->moment, {}, &Order::moment);
      fill({first, last});
      first = last;
    }
  }

  Metrics finish() {
    mark_until(market_.bars);
    double open_profit = 0;
    for (const int symbol : held_)
      open_profit += closes_of(symbol)[market_.bars - 1] / entries_[symbol] - 1 - terms_.fee;
    return curve_.metrics(market_, trades_, curve_.ruined() ? 0 : open_profit);
  }

 private:
  [[nodiscard]] const double* closes_of(int symbol) const { return &quotes_.closes[symbol * quotes_.bars]; }

  /// Scores that tie with the last winner's are put in the order of their symbols.
  std::span<const Candidate> winners(std::span<const Candidate> ranking) {
    const auto places = static_cast<std::size_t>(terms_.hold);
    if (ranking.size() <= places) return ranking;
    const double last = ranking[places - 1].score;
    const auto ties = [&](const Candidate& other) {
      return std::abs(other.score - last) <= kTieBand * std::abs(last);
    };
    if (!ties(ranking[places])) return ranking.first(places);
    tied_.assign(ranking.begin(), ranking.end());
    const auto first = std::ranges::find_if(tied_, ties);
    std::ranges::sort(first, std::find_if_not(first, tied_.end(), ties), {}, &Candidate::symbol);
    return std::span(tied_).first(places);
  }

  /// The orders share a moment.
  void fill(std::span<const Order> orders) {
    const auto bar = static_cast<int>(orders[0].moment / kPhases);
    mark_until(bar);
    if (curve_.ruined()) return;
    const double* prices =
        (orders[0].moment % kPhases == kAtOpen ? quotes_.opens : quotes_.closes).data() + bar;
    double equity = cash_;
    for (const int symbol : held_) equity += units_[symbol] * prices[symbol * quotes_.bars];
    const double share = std::max(equity, 0.0) / terms_.hold;
    for (const auto& [moment, symbol, buys] : orders) {
      const double quote = prices[symbol * quotes_.bars];
      const double units = buys ? share / quote : 0;
      const double change = units - units_[symbol];
      if (change == 0) continue;
      const double price = quote * (1 + std::copysign(terms_.slippage, change));
      cash_ -= price * (change + terms_.fee * std::abs(change));
      if (units == 0) trades_.add(price / entries_[symbol] - 1 - 2 * terms_.fee);
      if (units_[symbol] == 0) {
        entries_[symbol] = price;
        held_.push_back(symbol);
      }
      units_[symbol] = units;
    }
    std::erase_if(held_, [&](int symbol) { return units_[symbol] == 0; });
  }

  void mark_until(int end) {
    if (end <= marked_ || curve_.ruined()) return;
    const int count = end - marked_;
    marks_.assign(count, cash_);
    double* marks = marks_.data();
    for (const int symbol : held_) {
      const double* closes = closes_of(symbol) + marked_;
      const double units = units_[symbol];
#pragma omp simd
      for (int i = 0; i < count; ++i) marks[i] += units * closes[i];
    }
    for (int i = 0; i < count; ++i, ++marked_) {
      curve_.add(marks[i] / last_mark_, ends_a_day(market_, marked_));
      if (curve_.ruined()) return;
      last_mark_ = marks[i];
      trades_.exposed_bars += held_.empty() ? 0 : 1;
    }
    constexpr double kFar = 1e50;
    if (last_mark_ < kFar && last_mark_ > 1 / kFar) return;
    for (const int symbol : held_) units_[symbol] /= last_mark_;
    cash_ /= std::exchange(last_mark_, 1);
  }

  const Market& market_;
  const std::vector<Member>& members_;
  const Quotes& quotes_;
  const AllTerms& terms_;
  std::vector<double> units_;
  std::vector<double> entries_;
  std::vector<char> is_chosen_;
  std::vector<int> held_;
  std::vector<Order> orders_;
  std::vector<Candidate> tied_;
  std::vector<double> marks_;
  double cash_ = 1;
  double last_mark_ = 1;
  int marked_;
  Curve curve_;
  TradeTotals trades_;
};

}  // namespace

Quotes::Quotes(const Job& job)
    : bars(job.market().bars),
      symbols(job.basket()->members().size()),
      fills_next_bar(job.fill() == Fill::kNextOpen) {
  const std::vector<int>& decisions = job.basket()->decisions();
  require_host_memory(static_cast<double>(symbols * (2 * bars + decisions.size()) * sizeof(double)),
                      "a rotation's prices");
  closes.resize(symbols * bars);
  opens.resize(fills_next_bar ? closes.size() : 0);
  latest.resize(decisions.size() * symbols);
  fills.resize(latest.size());
  for (std::size_t symbol = 0; symbol < symbols; ++symbol) {
    const Member& member = job.basket()->members()[symbol];
    const Market& market = member.job->market();
    std::size_t decision = 0;
    for (int bar = 0, own = -1; std::cmp_less(bar, bars); ++bar) {
      const bool trades = own + 1 < market.bars && member.places[own + 1] == bar;
      own += trades ? 1 : 0;
      const std::size_t at = symbol * bars + bar;
      closes[at] = own < 0 ? 0 : market.close[own];
      if (fills_next_bar) opens[at] = trades ? market.fill_price[own] : closes[at];
      if (decision == decisions.size() || decisions[decision] != bar) continue;
      const int filled = trades && !fills_next_bar ? own : own + 1;
      latest[decision * symbols + symbol] = bar < member.delisted_at ? own : -1;
      fills[decision++ * symbols + symbol] = filled < market.bars ? member.places[filled] : kNever;
    }
  }
}

Metrics rotate(const Job& job, const Quotes& quotes, const Rankings& rankings, const AllTerms& terms,
               std::vector<double>* returns) {
  const std::vector<int>& decisions = job.basket()->decisions();
  RotationAccount account(job, quotes, terms, returns);
  for (std::size_t i = 0; i < decisions.size(); ++i)
    account.rebalance(i, i + 1 < decisions.size() ? decisions[i + 1] : job.market().bars, rankings[i]);
  return account.finish();
}

}  // namespace headroom::backtest
