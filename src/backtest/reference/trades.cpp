#include "backtest/reference/trades.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "backtest/rule_planes.hpp"

namespace headroom::backtest {
namespace {

constexpr double kLogOfZero = -std::numeric_limits<double>::infinity();

struct Stop {
  Trade::Exit kind;
  double price;
};

class Trader {
 public:
  Trader(const Market& market, Style style) : market_(market), style_(style) {
    ledger_.first_bar = market.first_bar;
    ledger_.log_equity.reserve(market_.bars);
    ledger_.sides.reserve(market_.bars);
  }

  /// Returns false once the account is ruined.
  bool trade(std::size_t bar, std::uint8_t signals, const Terms& terms) {
    if (market_.fills_next_bar) move_to(wanted_, bar, market_.fill_price[bar], terms, why_);
    if (const auto stop = side_ == 0 ? std::nullopt : stop_within(bar, terms)) {
      (side_ > 0 ? long_blocked_ : short_blocked_) = true;
      move_to(wanted_ = 0, bar, stop->price, terms, stop->kind);
    }
    judge(signals, terms);
    if (!market_.fills_next_bar) move_to(wanted_, bar, market_.close[bar], terms, why_);
    const double mark = log_equity(market_.close[bar], 0);
    if (side_ != 0) settle(bar, market_.close[bar], market_.fee);
    ledger_.log_equity.push_back(mark);
    ledger_.sides.push_back(static_cast<std::int8_t>(mark == kLogOfZero ? 0 : side_));
    return mark != kLogOfZero;
  }

  Ledger ledger() && { return std::move(ledger_); }

 private:
  void judge(std::uint8_t signals, const Terms& terms) {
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
    if (wanted_ != before) closes_left_ = static_cast<int>(terms.max_bars);
  }

  std::optional<Stop> stop_within(std::size_t bar, const Terms& terms) {
    if (terms.stop_loss == 0 && terms.trailing_stop == 0 && terms.take_profit == 0) return std::nullopt;
    const auto or_close = [&](const double* column) {
      return (column == nullptr ? market_.close : column)[bar];
    };
    const double low = std::min({or_close(market_.low), or_close(market_.open), market_.close[bar]});
    const double high = std::max({or_close(market_.high), or_close(market_.open), market_.close[bar]});
    const double entry = ledger_.trades.back().entry_price;
    std::optional<Stop> loss;
    std::optional<Stop> gain;
    if (terms.stop_loss > 0) loss = {Trade::Exit::kStopLoss, entry * (1 - side_ * terms.stop_loss)};
    const double trail = best_ * (1 - side_ * terms.trailing_stop);
    if (terms.trailing_stop > 0 && (!loss || side_ * trail > side_ * loss->price))
      loss = {Trade::Exit::kTrailingStop, trail};
    if (terms.take_profit > 0) gain = {Trade::Exit::kTakeProfit, entry * (1 + side_ * terms.take_profit)};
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

  void move_to(int side, std::size_t bar, double price, const Terms& terms, Trade::Exit why) {
    if (side == side_) return;
    if (side_ != 0) {
      const double exit = price * (1 - side_ * terms.slippage);
      settle(bar, exit, 2 * market_.fee);
      ledger_.trades.back().exit = why;
      log_stake_ = log_equity(exit, market_.fee);
    }
    side_ = log_stake_ == kLogOfZero ? 0 : side;
    if (side_ == 0) return;
    best_ = price * (1 + side * terms.slippage);
    ledger_.trades.push_back({.side = side, .entry_bar = bar, .entry_price = best_});
  }

  void settle(std::size_t bar, double price, double fees) {
    Trade& trade = ledger_.trades.back();
    trade.exit_bar = bar;
    trade.exit_price = price;
    trade.profit = side_ * (price / trade.entry_price - 1) - fees;
  }

  /// Equity at `price`, less `exit_fee` of the traded value.
  [[nodiscard]] double log_equity(double price, double exit_fee) const {
    if (side_ == 0) return log_stake_;
    const double entry = ledger_.trades.back().entry_price;
    const double quantity = 1 / (entry * (1 + market_.fee));
    const double worth = side_ > 0 ? price : entry + (entry - price);
    const double growth = quantity * (worth - exit_fee * price);
    return growth > 0 ? log_stake_ + std::log(growth) : kLogOfZero;
  }

  Market market_;
  Style style_;
  Ledger ledger_;
  int side_ = 0;
  int wanted_ = 0;
  int closes_left_ = 0;  ///< Counts down to the time exit. Without one it only falls below 0.
  Trade::Exit why_ = Trade::Exit::kRule;  ///< The reason for the pending exit.
  double log_stake_ = 0;                  ///< Equity before the entry.
  double best_ = 0;                       ///< The furthest price in the position's favour.
  bool long_blocked_ = false;
  bool short_blocked_ = false;
};

Ledger walk(const Market& market, Style style, std::span<const std::uint8_t> signals,
            const std::vector<Leg>& legs) {
  Trader trader(market, style);
  auto leg = legs.begin();
  for (std::size_t bar = market.first_bar; bar < signals.size(); ++bar) {
    if (leg + 1 != legs.end() && leg[1].first_bar == bar) ++leg;
    if (!trader.trade(bar, signals[bar], leg->terms)) break;
  }
  return std::move(trader).ledger();
}

}  // namespace

Ledger reference_trades(const Job& job, std::span<const std::uint8_t> signals, const std::vector<Leg>& legs) {
  return walk(job.market(), job.style(), signals, legs);
}

Ledger reference_trades(const Job& job, std::span<const std::uint8_t> signals, std::size_t row) {
  return reference_trades(job, signals, {Leg{.terms = job.terms().terms(job.values(row))}});
}

Ledger buy_and_hold(Market market, int first_bar, double slippage) {
  market.first_bar = first_bar;
  return walk(market, Style::kLatched, BarSignals(market.bars, kGoLong),
              {Leg{.terms = {.slippage = slippage}}});
}

}  // namespace headroom::backtest
