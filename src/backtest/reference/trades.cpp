#include "backtest/reference/trades.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "backtest/reference/signals.hpp"
#include "backtest/rule_planes.hpp"

namespace headroom::backtest {
namespace {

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
    ledger_.equity.reserve(market_.bars);
    ledger_.sides.reserve(market_.bars);
  }

  /// Trades from `first` up to `end`. Returns false once the account is ruined.
  bool trade(std::span<const std::uint8_t> signals, std::size_t first, std::size_t end,
             const AllTerms& terms) {
    const bool has_clock = market_.funding != nullptr || market_.closed_bars != nullptr;
    for (std::size_t bar = first; bar < end;) {
      is_settled_ = !has_clock && closes_left_ <= 0;
      if (!trade_on(bar, signals[bar], terms)) return false;
      ++bar;
      if (is_settled_) bar = sit_out(signals.first(end), bar, terms);
    }
    return true;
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
  /// Only marks, as long as the signals repeat those of a bar that changed nothing. Returns the next bar.
  std::size_t sit_out(std::span<const std::uint8_t> signals, std::size_t bar, const Terms& terms) {
    const bool may_stop = side_ != 0 && has_stops(terms);
    for (const std::uint8_t repeated = signals[bar - 1]; bar < signals.size() && signals[bar] == repeated;
         ++bar) {
      const double mark = growth(market_.close[bar], 0);
      if (mark == 0 || (may_stop && stop_within(bar, terms))) break;
      ledger_.equity.mark(mark);
    }
    ledger_.sides.resize(ledger_.equity.size(), static_cast<std::int8_t>(side_));
    return bar;
  }

  bool trade_on(std::size_t bar, std::uint8_t signals, const AllTerms& terms) {
    if (side_ != 0 && market_.funding != nullptr && !std::isnan(market_.funding[bar]))
      paid_ += side_ * market_.funding[bar] *
               (market_.open == nullptr ? market_.close[bar - 1] : market_.open[bar]);
    if (market_.fills_next_bar) move_to(wanted_, bar, market_.fill_price[bar], terms, why_);
    if (const auto stop = side_ == 0 || !has_stops(terms) ? std::nullopt : stop_within(bar, terms)) {
      is_settled_ = false;
      (side_ > 0 ? long_blocked_ : short_blocked_) = !terms.reenters;
      move_to(wanted_ = 0, bar, stop->price, terms, stop->kind);
    }
    const bool is_closed = is_set(market_.closed_bars, bar);
    if (ledger_.equity.has_stake()) judge(bar, is_closed ? kExitLong | kExitShort : signals, terms);
    if (is_closed) why_ = Trade::Exit::kFlatAt;
    if (!market_.fills_next_bar || is_set(market_.flat_bars, bar))
      move_to(wanted_, bar, market_.close[bar], terms, why_);
    const double mark = growth(market_.close[bar], 0);
    const bool lives = mark > 0 && ledger_.equity.has_stake();
    ledger_.equity.mark(mark);
    ledger_.sides.emplace_back(static_cast<std::int8_t>(lives ? side_ : 0));
    return lives;
  }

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
    const bool time_is_up = before != 0 && closes_left_ == 1;
    if (closes_left_ > 0) --closes_left_;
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
    if (wanted_ != before) is_settled_ = false;
    if (wanted_ != 0 && wanted_ != before && !read_gauges(bar, terms)) wanted_ = 0;
    if (wanted_ != before) closes_left_ = wanted_ == 0 ? 0 : static_cast<int>(terms.max_bars);
  }

  [[nodiscard]] bool has_stops(const Terms& terms) const {
    return reach(kStopLossGauge, terms.stop_loss, 1) != 0 ||
           reach(kTrailingGauge, terms.trailing_stop, 1) != 0 ||
           reach(kTakeProfitGauge, terms.take_profit, 1) != 0;
  }

  /// If there is none, the bar moves the trailing stop.
  [[gnu::always_inline]] std::optional<Stop> stop_within(std::size_t bar, const Terms& terms) {
    const double entry = ledger_.trades.back().entry_price;
    const double risked = reach(kStopLossGauge, terms.stop_loss, entry);
    const double trailed = reach(kTrailingGauge, terms.trailing_stop, best_);
    const double sought = reach(kTakeProfitGauge, terms.take_profit, entry);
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
    if (market_.open != nullptr && reaches(loss, -side_, market_.open[bar]))
      return Stop{loss->kind, market_.open[bar]};
    if (market_.open != nullptr && reaches(gain, side_, market_.open[bar]))
      return Stop{gain->kind, market_.open[bar]};
    if (reaches(loss, -side_, worst))
      return Stop{loss->kind, side_ * loss->price > side_ * finest ? finest : loss->price};
    if (reaches(gain, side_, finest))
      return Stop{gain->kind, side_ * gain->price < side_ * worst ? worst : gain->price};
    best_ = side_ > 0 ? std::max(best_, finest) : std::min(best_, finest);
    return std::nullopt;
  }

  void move_to(int side, std::size_t bar, double price, const AllTerms& terms, Trade::Exit why) {
    if (side == side_) return;
    if (side_ != 0) {
      const double exit = price * (1 - side_ * terms.slippage);
      settle(bar, exit, terms.fee);
      ledger_.trades.back().exit = why;
      ledger_.equity.compound(growth(exit, terms.fee));
    }
    side_ = ledger_.equity.has_stake() ? side : 0;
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

  /// Equity at `price`, less `exit_fee` of the traded value, over that before the entry.
  [[nodiscard]] double growth(double price, double exit_fee) const {
    if (side_ == 0) return 1;
    const double entry = ledger_.trades.back().entry_price;
    const double size = ledger_.trades.back().size;
    const auto at = [&](double own) {
      const double worth = side_ > 0 ? own : entry + (entry - own);
      return (1 - size) + quantity_ * (worth - exit_fee * own - paid_);
    };
    return at(price) > kTieBand * std::abs(at(0)) ? at(price) : 0;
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
  int closes_left_ = 0;                   ///< Counts down to the time exit, if there is one.
  Trade::Exit why_ = Trade::Exit::kRule;  ///< The reason for the pending exit.
  double best_ = 0;                       ///< The furthest price in the position's favour.
  bool is_settled_ = false;  ///< The latest bar changed nothing, and nothing depends on the time.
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
  std::size_t first = job.market().first_bar;
  for (std::size_t leg = 0; leg < legs.size(); ++leg) {
    const std::size_t end =
        leg + 1 < legs.size() ? std::clamp(legs[leg + 1].first_bar, first, signals.size()) : signals.size();
    if (!trader.trade(signals, std::exchange(first, end), end, job.terms().terms(legs[leg].values))) break;
  }
  return std::move(trader).ledger();
}

Ledger buy_and_hold(Market market, const AllTerms& terms) {
  market.funding = nullptr;
  market.closed_bars = market.flat_bars = nullptr;
  const AllTerms costs{{.slippage = terms.slippage}, terms.fee};
  Trader trader(market, Style::kLatched, {});
  trader.trade(BarSignals(market.bars, kGoLong), market.first_bar, market.bars, costs);
  return std::move(trader).ledger();
}

}  // namespace headroom::backtest
