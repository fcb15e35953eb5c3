#include "backtest/reference/rotation.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "backtest/basket/basket.hpp"

namespace headroom::backtest {
namespace {

struct Seat {
  const Member* member;
  const std::vector<double>* scores;
  int bar;                  ///< Its latest own one.
  bool is_trading = false;  ///< It has the current bar.
  bool is_gone = false;
  double price = 0;
  double units = 0;
  double entry_fee = 0;
  std::optional<double> order;  ///< The share of equity that it is to get.
  std::size_t trade = 0;
};

class Portfolio {
 public:
  Portfolio(const Job& job, const std::vector<std::vector<double>>& scores)
      : fills_next_bar_(job.fill() == Fill::kNextOpen), ledger_{.first_bar = job.market().first_bar} {
    for (const Member& member : job.basket()->members())
      seats_.push_back({&member, &scores[seats_.size()], member.bars_before(ledger_.first_bar) - 1});
  }

  /// Returns false once the account is ruined.
  bool trade(int bar, bool decides, const AllTerms& terms) {
    for (Seat& seat : seats_) {
      const std::vector<int>& places = seat.member->places;
      seat.is_trading = seat.bar + 1 < std::ssize(places) && places[seat.bar + 1] == bar;
      if (seat.is_trading) seat.price = seat.member->job->market().fill_price[++seat.bar];
    }
    if (fills_next_bar_) fill_orders(bar, terms);
    for (Seat& seat : seats_) {
      if (seat.is_trading) seat.price = seat.member->job->market().close[seat.bar];
      if (bar != seat.member->delisted_at) continue;
      move_to(seat, 0, bar, terms, Trade::Exit::kDelisted);
      seat.is_gone = true;
      seat.order.reset();
    }
    if (decides) choose(terms);
    if (!fills_next_bar_) fill_orders(bar, terms);
    return mark(bar);
  }

  Ledger ledger(int bars) && {
    ledger_.exposure = static_cast<double>(std::ranges::count(ledger_.sides, 1)) / (bars - ledger_.first_bar);
    for (const Seat& seat : seats_) {
      if (seat.units > 0 && ledger_.sides.back() != 0)
        ledger_.open_profit += ledger_.trades[seat.trade].profit;
    }
    return std::move(ledger_);
  }

 private:
  [[nodiscard]] double equity() const {
    double total = cash_;
    for (const Seat& seat : seats_) total += seat.units * seat.price;
    return total;
  }

  static double score_of(const Seat& seat) {
    return seat.is_gone || seat.bar < 0 ? NAN : (*seat.scores)[seat.bar];
  }

  /// Scores that tie with the last one to win a place take the places left in the order of their symbols.
  void choose(const AllTerms& terms) {
    std::vector<double> scores;
    for (Seat& seat : seats_) {
      seat.order = 0;
      if (!std::isnan(score_of(seat))) scores.push_back(score_of(seat));
    }
    if (scores.empty()) return;
    std::ranges::sort(scores, std::greater());
    std::size_t places = std::min(scores.size(), static_cast<std::size_t>(terms.hold));
    const double last = scores[places - 1];
    for (const bool takes_ties : {false, true}) {
      for (Seat& seat : seats_) {
        const bool ties = std::abs(score_of(seat) - last) <= kTieBand * std::abs(last);
        if (places == 0 || ties != takes_ties || !(ties || score_of(seat) > last)) continue;
        seat.order = 1 / terms.hold;
        --places;
      }
    }
  }

  void fill_orders(int bar, const AllTerms& terms) {
    const double before = std::max(equity(), 0.0);
    for (Seat& seat : seats_) {
      if (!seat.order || !seat.is_trading) continue;
      move_to(seat, *seat.order * before / seat.price, bar, terms, Trade::Exit::kRule);
      seat.order.reset();
    }
  }

  void move_to(Seat& seat, double units, int bar, const AllTerms& terms, Trade::Exit why) {
    if (units == seat.units) return;
    const double price = seat.price * (units > seat.units ? 1 + terms.slippage : 1 - terms.slippage);
    const double bought = (units - seat.units) * price;
    cash_ -= bought + terms.fee * std::abs(bought);
    if (seat.units == 0) {
      seat.trade = ledger_.trades.size();
      seat.entry_fee = terms.fee;
      ledger_.trades.push_back({.side = 1,
                                .entry_bar = static_cast<std::size_t>(bar),
                                .entry_price = price,
                                .size = seat.order.value_or(0),
                                .symbol = seat.member->index});
    } else if (units == 0) {
      settle(seat, bar, price, terms.fee);
      ledger_.trades[seat.trade].exit = why;
    }
    seat.units = units;
  }

  void settle(const Seat& seat, int bar, double price, double exit_fee) {
    Trade& trade = ledger_.trades[seat.trade];
    trade.exit_bar = bar;
    trade.exit_price = price;
    trade.profit = price / trade.entry_price - 1 - (seat.entry_fee + exit_fee);
  }

  /// It scales the account back to 1, which keeps it inside the range of a double.
  bool mark(int bar) {
    const double growth = std::max(equity(), 0.0);
    ledger_.equity.compound(growth);
    ledger_.equity.mark();
    std::int8_t& holds = ledger_.sides.emplace_back(0);
    for (Seat& seat : seats_) {
      if (seat.units == 0) continue;
      settle(seat, bar, seat.price, 0);
      if (growth == 0) continue;
      seat.units /= growth;
      holds = 1;
    }
    if (growth > 0) cash_ /= growth;
    return growth > 0;
  }

  bool fills_next_bar_;
  Ledger ledger_;
  std::vector<Seat> seats_;
  double cash_ = 1;
};

}  // namespace

Ledger rotation_ledger(const Job& job, const std::vector<Leg>& legs,
                       const std::vector<std::vector<double>>& scores) {
  Portfolio portfolio(job, scores);
  auto next = legs.begin();
  AllTerms terms = job.terms().terms(next->values);
  for (int bar = job.market().first_bar; bar < job.market().bars; ++bar) {
    for (; next != legs.end() && std::cmp_less_equal(next->first_bar, bar); ++next)
      terms = job.terms().terms(next->values);
    if (!portfolio.trade(bar, std::ranges::binary_search(job.basket()->decisions(), bar), terms)) break;
  }
  return std::move(portfolio).ledger(job.market().bars);
}

}  // namespace headroom::backtest
