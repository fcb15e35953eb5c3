#include "backtest/reference/trades.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "backtest/reference/signals.hpp"
#include "backtest/rule_planes.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::backtest {
namespace {

constexpr double kLogOfZero = -std::numeric_limits<double>::infinity();

struct Stop {
  Trade::Exit kind;
  double price;
};

/// Each is empty unless its term is a series.
using Gauges = std::array<std::vector<double>, kGauges>;

bool is_set(const Word* bars, std::size_t bar) {
  return bars != nullptr && has_bar(bars[bar / kWordBars], static_cast<int>(bar % kWordBars));
}

class Trader {
 public:
  Trader(const Market& market, Style style, Gauges gauges)
      : market_(market), style_(style), gauges_(std::move(gauges)) {
    ledger_.first_bar = market.first_bar;
    reserve_on_huge_pages(ledger_.log_equity, market_.bars);
    ledger_.sides.reserve(market_.bars);
  }

  /// Returns false once the account is ruined.
  bool trade(std::size_t bar, std::uint8_t signals, const AllTerms& terms) {
    if (side_ != 0 && market_.funding != nullptr && !std::isnan(market_.funding[bar]))
      paid_ += side_ * market_.funding[bar] *
               (market_.open == nullptr ? market_.close[bar - 1] : market_.open[bar]);
    if (market_.fills_next_bar) move_to(wanted_, bar, market_.fill_price[bar], terms, why_);
    if (const auto stop = side_ == 0 ? std::nullopt : stop_within(bar, terms)) {
      (side_ > 0 ? long_blocked_ : short_blocked_) = !terms.reenters;
      move_to(wanted_ = 0, bar, stop->price, terms, stop->kind);
    }
    const bool is_closed = is_set(market_.closed_bars, bar);
    if (log_stake_ != kLogOfZero) judge(bar, is_closed ? kExitLong | kExitShort : signals, terms);
    if (is_closed) why_ = Trade::Exit::kFlatAt;
    if (!market_.fills_next_bar || is_set(market_.flat_bars, bar))
      move_to(wanted_, bar, market_.close[bar], terms, why_);
    const double mark = log_equity(market_.close[bar], 0);
    ledger_.log_equity.emplace_back(mark);
    ledger_.sides.emplace_back(static_cast<std::int8_t>(mark == kLogOfZero ? 0 : side_));
    return mark != kLogOfZero;
  }

  Ledger ledger() && {
    const std::size_t last = ledger_.first_bar + ledger_.sides.size() - 1;
    if (side_ != 0) settle(last, market_.close[last], 0);
    const auto flat = std::ranges::count(ledger_.sides, 0);
    ledger_.exposure =
        static_cast<double>(std::ssize(ledger_.sides) - flat) / (market_.bars - market_.first_bar);
    if (ledger_.sides.back() != 0) ledger_.open_profit = ledger_.trades.back().profit;
    return std::move(ledger_);
  }

 private:
  /// Fixes the distances and the size at an entry's signal. Returns false if there can be no entry.
  bool read_gauges(std::size_t bar, const AllTerms& terms) {
    fixed_ = {0, 0, 0, terms.size};
    for (const Gauge gauge : {kStopLossGauge, kTakeProfitGauge, kTrailingGauge, kSizeGauge}) {
      if (gauges_[gauge].empty()) continue;
      const double value = fixed_[gauge] = gauges_[gauge][bar];
      if (std::isnan(value)) return false;
      if (gauge == kSizeGauge ? value < 0 : value <= 0) refuse_gauge(gauge, value, static_cast<int>(bar));
    }
    return fixed_[kSizeGauge] >= kLeastSize;
  }

  /// How far a stop lies from the price that it is measured from. 0 is none.
  [[nodiscard]] double reach(Gauge gauge, double fraction, double from) const {
    return gauges_[gauge].empty() ? fraction * from : fixed_[gauge];
  }

  void judge(std::size_t bar, std::uint8_t signals, const AllTerms& terms) {
    const auto has = [&](Signal signal) { return (signals & signal) != 0; };
    const int before = wanted_;
    const bool time_is_up = before != 0 && --closes_left_ == 0;
    why_ = time_is_up ? Trade::Exit::kMaxBars : Trade::Exit::kRule;
    const bool exit_long =
        (style_ == Style::kOneSided ? !has(kGoLong) : has(kExitLong)) || (time_is_up && before > 0);
    const bool exit_short =
        (style_ == Style::kOneSided ? !has(kGoShort) : has(kExitShort)) || (time_is_up && before < 0);
    const bool go_long = has(kGoLong) && !exit_long;
    const bool go_short = has(kGoShort) && !exit_short;
    if (!has(kGoLong)) long_blocked_ = false;
    if (!has(kGoShort)) short_blocked_ = false;
    if (wanted_ > 0 ? exit_long : exit_short) wanted_ = 0;
    if (go_long && !go_short && !long_blocked_) wanted_ = 1;
    if (go_short && !go_long && !short_blocked_) wanted_ = -1;
    if (wanted_ != 0 && wanted_ != before && !read_gauges(bar, terms)) wanted_ = 0;
    if (wanted_ != before) closes_left_ = static_cast<int>(terms.max_bars);
  }

  std::optional<Stop> stop_within(std::size_t bar, const Terms& terms) {
    const double entry = ledger_.trades.back().entry_price;
    const double risked = reach(kStopLossGauge, terms.stop_loss, entry);
    const double trailed = reach(kTrailingGauge, terms.trailing_stop, best_);
    const double sought = reach(kTakeProfitGauge, terms.take_profit, entry);
    if (risked == 0 && trailed == 0 && sought == 0) return std::nullopt;
    const auto or_close = [&](const double* column) {
      return (column == nullptr ? market_.close : column)[bar];
    };
    const double low = std::min({or_close(market_.low), or_close(market_.open), market_.close[bar]});
    const double high = std::max({or_close(market_.high), or_close(market_.open), market_.close[bar]});
    std::optional<Stop> loss;
    std::optional<Stop> gain;
    if (risked > 0) loss = {Trade::Exit::kStopLoss, entry - side_ * risked};
    const double trail = best_ - side_ * trailed;
    if (trailed > 0 && (!loss || side_ * trail > side_ * loss->price))
      loss = {Trade::Exit::kTrailingStop, trail};
    if (sought > 0) gain = {Trade::Exit::kTakeProfit, entry + side_ * sought};
    const auto reaches = [](const std::optional<Stop>& stop, int direction, double price) {
      return stop && direction * (stop->price - price) <= kTieBand * std::abs(stop->price);
    };
    const double worst = side_ > 0 ? low : high;
    const double finest = side_ > 0 ? high : low;
    if (side_ * finest > side_ * best_) best_ = finest;
    if (market_.open != nullptr && reaches(loss, -side_, market_.open[bar]))
      return Stop{loss->kind, market_.open[bar]};
    if (market_.open != nullptr && reaches(gain, side_, market_.open[bar]))
      return Stop{gain->kind, market_.open[bar]};
    if (reaches(loss, -side_, worst))
      return Stop{loss->kind, side_ * loss->price > side_ * finest ? finest : loss->price};
    if (reaches(gain, side_, finest))
      return Stop{gain->kind, side_ * gain->price < side_ * worst ? worst : gain->price};
    return std::nullopt;
  }

  void move_to(int side, std::size_t bar, double price, const AllTerms& terms, Trade::Exit why) {
    if (side == side_) return;
    if (side_ != 0) {
      const double exit = price * (1 - side_ * terms.slippage);
      settle(bar, exit, terms.fee);
      ledger_.trades.back().exit = why;
      log_stake_ = log_equity(exit, terms.fee);
    }
    side_ = log_stake_ == kLogOfZero ? 0 : side;
    if (side_ == 0) return;
    best_ = price * (1 + side * terms.slippage);
    entry_fee_ = terms.fee;
    paid_ = 0;
    const double size = terms.risk > 0 ? terms.risk * best_ / reach(kStopLossGauge, terms.stop_loss, best_)
                                       : fixed_[kSizeGauge];
    ledger_.trades.push_back(
        {.side = side, .entry_bar = bar, .entry_price = best_, .size = std::min(size, terms.leverage)});
    quantity_ = ledger_.trades.back().size / (best_ * (1 + entry_fee_));
  }

  void settle(std::size_t bar, double price, double exit_fee) {
    Trade& trade = ledger_.trades.back();
    trade.exit_bar = bar;
    trade.exit_price = price;
    trade.profit =
        side_ * (price / trade.entry_price - 1) - (entry_fee_ + exit_fee) - paid_ / trade.entry_price;
  }

  /// Equity at `price`, less `exit_fee` of the traded value.
  [[nodiscard]] double log_equity(double price, double exit_fee) const {
    if (side_ == 0) return log_stake_;
    const double entry = ledger_.trades.back().entry_price;
    const double size = ledger_.trades.back().size;
    const double worth = side_ > 0 ? price : entry + (entry - price);
    const double growth = (1 - size) + quantity_ * (worth - exit_fee * price - paid_);
    return growth > 0 ? log_stake_ + std::log(growth) : kLogOfZero;
  }

  Market market_;
  Style style_;
  Gauges gauges_;
  Ledger ledger_;
  std::array<double, kGauges> fixed_{};
  double entry_fee_ = 0;
  double quantity_ = 0;  ///< For each unit of equity before the entry.
  double paid_ = 0;      ///< The funding of each unit of the position.
  int side_ = 0;
  int wanted_ = 0;
  int closes_left_ = 0;  ///< Counts down to the time exit. Without one it only falls below 0.
  Trade::Exit why_ = Trade::Exit::kRule;  ///< The reason for the pending exit.
  double log_stake_ = 0;                  ///< Equity before the entry.
  double best_ = 0;                       ///< The furthest price in the position's favour.
  bool long_blocked_ = false;
  bool short_blocked_ = false;
};

}  // namespace

Ledger reference_trades(const Job& job, std::span<const std::uint8_t> signals, const std::vector<Leg>& legs) {
  Gauges gauges;
  for (int gauge = 0; gauge < kGauges; ++gauge) {
    if (const auto& value = job.terms().gauges()[gauge])
      gauges[gauge] = by_legs(legs, [&](const auto& values) { return reference_gauge(job, values, *value); });
  }
  Trader trader(job.market(), job.style(), std::move(gauges));
  auto next = legs.begin();
  AllTerms terms = job.terms().terms(next->values);
  for (std::size_t bar = job.market().first_bar; bar < signals.size(); ++bar) {
    for (; next != legs.end() && next->first_bar <= bar; ++next) terms = job.terms().terms(next->values);
    if (!trader.trade(bar, signals[bar], terms)) break;
  }
  return std::move(trader).ledger();
}

Ledger buy_and_hold(Market market, int first_bar, const AllTerms& terms) {
  market.first_bar = first_bar;
  market.funding = nullptr;
  market.closed_bars = market.flat_bars = nullptr;
  const AllTerms costs{{.slippage = terms.slippage}, terms.fee};
  Trader trader(market, Style::kLatched, {});
  for (int bar = first_bar; bar < market.bars; ++bar) trader.trade(bar, kGoLong, costs);
  return std::move(trader).ledger();
}

}  // namespace headroom::backtest
