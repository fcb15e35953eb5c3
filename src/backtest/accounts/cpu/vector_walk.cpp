// The event-driven trade walk of walk.hpp. A SIMD lane owns one account, and a vector up to 8 neighbours in
// the grid, which mostly trade on the same bars. All stop wherever one trades, so prices are broadcast, not
// gathered. An account that is ruined or nears the limits of a double is walked again by the scalar code.
#include <algorithm>
#include <array>
#include <optional>

#include "backtest/accounts/cpu/vector_walk.hpp"

// The vectors of these targets have no fixed size, so they cannot be members of a class.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backtest/accounts/cpu/vector_walk.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headroom::backtest::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::CappedTag<double, kWalkSimdLanes>;
using Words = hn::RebindToUnsigned<Doubles>;
using Vector = hn::Vec<Doubles>;
using Mask = hn::Mask<Doubles>;
constexpr int kSimdLanes = hn::MaxLanes(Doubles());

template <class T>
using PerSimdLane = std::array<T, kSimdLanes>;

Vector all(double value) { return hn::Set(Doubles(), value); }
bool any(Mask mask) { return !hn::AllFalse(Doubles(), mask); }
Vector one_where(Mask mask) { return hn::IfThenElseZero(mask, all(1)); }

double lane_of(Vector vector, int lane) {
  PerSimdLane<double> lanes{};
  hn::StoreU(vector, Doubles(), lanes.data());
  return lanes[lane];
}

Mask lanes_with_bar(const PerSimdLane<Word>& words, int bar) {
  return hn::RebindMask(Doubles(),
                        hn::TestBit(hn::LoadU(Words(), words.data()), hn::Set(Words(), Word{1} << bar)));
}

/// The class Account, vectorised: each SIMD lane holds one account.
class Accounts {
 public:
  Accounts(const Market& market, const PerSimdLane<Stretch*>& starts, const PerSimdLane<double>& slippages,
           int first_bar)
      : slippage_(hn::LoadU(Doubles(), slippages.data())), market_(market), marked_(first_bar) {
    PerSimdLane<double> sides{};
    PerSimdLane<double> entries{};
    PerSimdLane<double> worsts{};
    for (int lane = 0; lane < kSimdLanes; ++lane) {
      sides[lane] = starts[lane]->holding.side;
      entries[lane] = market.fill_price[starts[lane]->holding.entry_bar];
      worsts[lane] = starts[lane]->worst;
    }
    worst_ = hn::LoadU(Doubles(), worsts.data());
    const Vector side = hn::LoadU(Doubles(), sides.data());
    hold(side, slipped(hn::LoadU(Doubles(), entries.data()), side));
    units_ = all(1) / equity_at(market.close[std::max(first_bar - 1, 0)]);
    ruin_level_ = all(kTieBand) * (units_ * anchor_);
  }

  void mark_until(int end, const Extremes* table) {
    const int count = end - marked_;
    if (count == 0) return;
    const int step = marked_ & (kRunBars - 1);
    const Extremes closes = extremes_between(table, step, step + count);
    const Vector at_low = equity_at(closes.low);
    const Vector at_high = equity_at(closes.high);
    if (!mark_at_once(hn::Min(at_low, at_high), hn::Max(at_low, at_high))) mark_each_until(end);
    least_margin_ = hn::Min(least_margin_, at_high - ruin_level_);  // Only a short can cancel its account.
    exposed_bars_ += hn::Abs(side_) * all(count);
    marked_ = end;
  }

  /// Moves each SIMD lane to its `side`. Most are on that side already, and do not trade.
  void fill(int bar, Vector side) {
    const Vector price = all(market_.fill_price[bar]);
    const Vector exit = slipped(price, hn::Neg(side_));
    const Vector entry = slipped(price, side);
    const Mask changes = side != side_;
    const Mask exits = hn::And(changes, side_ != all(0));
    const Vector profit = side_ * (exit / entry_price_ - all(1)) - all(2 * market_.fee);
    add_trades(exits, hn::IfThenElseZero(exits, profit));
    const Vector equity =
        hn::IfThenElse(exits, units_ * (anchor_ + (side_ - all(market_.fee)) * exit), units_);
    const Mask enters = hn::And(changes, side != all(0));
    units_ = hn::IfThenElse(enters, equity * (all(entry_scale_) / entry), equity);
    least_margin_ = hn::Min(least_margin_, hn::IfThenElse(exits, equity - ruin_level_, equity));
    hold(side, hn::IfThenElse(changes, entry, entry_price_));
    ruin_level_ = all(kTieBand) * (units_ * anchor_);
  }

  void close_day() {
    const Vector equity = equity_at(market_.close[marked_ - 1]);
    if (closed_days_ > 0) {
      const Vector change = equity / day_start_ - all(1);
      const Vector gap = change - mean_;
      const Vector loss = hn::Min(change, all(0));
      mean_ += gap * all(1.0 / closed_days_);
      squared_deviations_ += gap * (change - mean_);
      squared_losses_ += loss * loss;
    } else {
      first_day_ = equity;
    }
    day_start_ = equity;
    ++closed_days_;
  }

  void settle_troughs() {
    low_ = hn::Min(low_, trough_);
    if (any(trough_ < worst_ * peak_)) worst_ = hn::Min(worst_, trough_ / peak_);
  }

  /// Returns nothing if the SIMD lane must be walked again by the scalar code. Call settle_troughs first.
  [[nodiscard]] std::optional<Stretch> finish(int lane, const Holding& holding) const {
    constexpr double kFar = 1e100;
    const auto of = [lane](const Vector& vector) { return lane_of(vector, lane); };
    const bool in_range = of(low_) > 1 / kFar && of(least_margin_) > 0 && of(peak_) < kFar;
    if (!in_range) return std::nullopt;
    const Tally tally{.peak = of(peak_),
                      .low = of(low_),
                      .worst = of(worst_),
                      .first_day = of(first_day_),
                      .day_start = of(day_start_),
                      .days = {.count = std::max(closed_days_ - 1.0, 0.0),
                               .mean = of(mean_),
                               .squared_deviations = of(squared_deviations_),
                               .squared_losses = of(squared_losses_)},
                      .trades = {.gains = of(gains_),
                                 .losses = of(losses_),
                                 .closed = static_cast<int>(of(closed_)),
                                 .won = static_cast<int>(of(won_)),
                                 .exposed_bars = static_cast<int>(of(exposed_bars_))},
                      .closes_day = closed_days_ > 0};
    return tally.stretch(of(equity_at(market_.close[marked_ - 1])),
                         open_profit(market_, of(side_), of(entry_price_), marked_ - 1), holding);
  }

 private:
  [[nodiscard]] Vector slipped(Vector price, Vector direction) const {
    return price * (all(1) + direction * slippage_);
  }

  void hold(Vector side, Vector price) {
    side_ = side;
    entry_price_ = price;
    anchor_ = hn::IfThenElse(side == all(0), all(1), (all(1) - side) * price);
  }

  [[nodiscard]] Vector equity_at(double price) const { return units_ * (anchor_ + side_ * all(price)); }

  void add_trades(Mask exits, Vector profit) {
    gains_ += hn::Max(profit, all(0));
    losses_ -= hn::Min(profit, all(0));
    closed_ += one_where(exits);
    won_ += one_where(profit > all(kTieBand));
  }

  bool mark_at_once(Vector low, Vector high) {
    const Mask rises = high > peak_;
    if (!any(rises)) {
      trough_ = hn::Min(trough_, low);
      return true;
    }
    if (any(hn::And(rises, low < worst_ * high))) return false;
    low_ = hn::Min(low_, low);
    raise_peaks(rises, high, low);
    return true;
  }

  void mark_each_until(int end) {
    for (int bar = marked_; bar < end; ++bar) {
      const Vector equity = equity_at(market_.close[bar]);
      raise_peaks(equity > peak_, equity, equity);
    }
  }

  /// The SIMD lanes that do not rise are marked at `low`.
  void raise_peaks(Mask rises, Vector high, Vector low) {
    settle_troughs();
    peak_ = hn::IfThenElse(rises, high, peak_);
    trough_ = hn::IfThenElse(rises, high, hn::Min(trough_, low));
  }

  Vector slippage_;
  Vector side_ = all(0);
  Vector entry_price_ = all(1);
  Vector anchor_ = all(1);
  Vector units_ = all(1);
  Vector ruin_level_ = all(0);    ///< As in Account::is_ruin.
  Vector least_margin_ = all(1);  ///< Of equity over that level.
  Vector peak_ = all(1);
  Vector trough_ = all(1);
  Vector low_ = all(1);
  Vector worst_ = all(1);
  Vector gains_ = all(0);
  Vector losses_ = all(0);
  Vector closed_ = all(0);
  Vector won_ = all(0);
  Vector exposed_bars_ = all(0);
  Vector first_day_ = all(1);
  Vector day_start_ = all(1);
  Vector mean_ = all(0);
  Vector squared_deviations_ = all(0);
  Vector squared_losses_ = all(0);
  Market market_;
  double entry_scale_ = 1 / (1 + market_.fee);
  int marked_;
  int closed_days_ = 0;
};

/// One word of positions for each SIMD lane.
struct SimdWords {
  PerSimdLane<Word> longs{};
  PerSimdLane<Word> shorts{};
  Word fills = 0;  ///< The bars on which any SIMD lane trades.

  [[nodiscard]] Vector sides_at(int bar) const {
    return one_where(lanes_with_bar(longs, bar)) - one_where(lanes_with_bar(shorts, bar));
  }
};

void walk_word(const SimdWords& words, const WordSpan& span, Accounts& accounts) {
  const Word fills = words.fills & span.bars;
  for (Word events = fills | span.pauses; events != 0; events &= events - 1) {
    const int bar = earliest_bar(events);
    if (has_bar(fills, bar)) {
      accounts.mark_until(span.first_bar + bar, span.closes);
      accounts.fill(span.first_bar + bar, words.sides_at(bar));
    }
    if (has_bar(span.pauses, bar)) accounts.mark_until(span.first_bar + bar + 1, span.closes);
    if (has_bar(span.day_ends, bar)) accounts.close_day();
  }
}

/// Spare SIMD lanes repeat the last combination.
HWY_FLATTEN void walk_vector(const TileWalk& walk, int piece, int first, int count) {
  PerSimdLane<Stretch*> so_far{};
  PerSimdLane<Holding> holdings{};
  PerSimdLane<SignalReader> signals{};
  PerSimdLane<double> slippages{};
  for (int lane = 0; lane < kSimdLanes; ++lane) {
    const int combination = first + std::min(lane, count - 1);
    so_far[lane] = &walk.so_far(combination, piece);
    holdings[lane] = so_far[lane]->holding;
    signals[lane] = walk.signals_of(combination);
    slippages[lane] = walk.terms_of(combination).slippage;
  }
  const int first_run = piece * walk.piece_runs();
  const int end_bar = std::min(walk.tile.first_bar(walk.end_run(piece)), walk.market.bars);
  Accounts accounts(walk.market, so_far, slippages, walk.tile.first_bar(first_run));
  for (int word = first_run * kRunWords, bar = walk.tile.first_bar(first_run); bar < end_bar;
       ++word, bar += kWordBars) {
    SimdWords words;
    for (int lane = 0; lane < kSimdLanes; ++lane) {
      const PositionWord position =
          advance(signals[lane].load(word, bar), bar, walk.market.fills_next_bar, holdings[lane]);
      words.longs[lane] = position.held.longs;
      words.shorts[lane] = position.held.shorts;
      words.fills |= position.fills;
    }
    walk_word(words, walk.span_of(word), accounts);
  }
  accounts.settle_troughs();
  for (int lane = 0; lane < count; ++lane) {
    if (const auto stretch = accounts.finish(lane, holdings[lane])) {
      so_far[lane]->join(*stretch);
    } else if (walk.market.is_daily) {
      walk.walk<true>(first + lane, piece);
    } else {
      walk.walk<false>(first + lane, piece);
    }
  }
}

void walk_combinations(const TileWalk& walk, int piece, int first, int end) {
  for (; first < end; first += kSimdLanes) walk_vector(walk, piece, first, std::min(kSimdLanes, end - first));
}

}  // namespace
}  // namespace headroom::backtest::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::backtest::cpu {

HWY_EXPORT(walk_combinations);

void walk_combinations(const TileWalk& walk, int piece, int first, int end) {
  HWY_DYNAMIC_DISPATCH(walk_combinations)(walk, piece, first, end);
}

}  // namespace headroom::backtest::cpu
#endif
