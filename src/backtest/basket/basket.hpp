// The symbols of a basket as jobs of their own, and where their bars lie on the basket's calendar.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "backtest/basket/naming.hpp"
#include "backtest/job.hpp"

namespace headroom::backtest {

struct Member {
  std::string symbol;
  std::size_t index = 0;  ///< Among the symbols as they were given.
  std::unique_ptr<Job> job;
  std::vector<int> places;   ///< The basket's bar for each of its own.
  int delisted_at = kNever;  ///< The basket's bar at which its prices end, if the others go on.
  std::vector<int> days;     ///< The basket's day for each of its account's.
  /// The days on which it is listed, whether it has a bar or not.
  int first_day = 0;
  int last_day = 0;

  /// How many of its bars lie before one of the basket.
  [[nodiscard]] int bars_before(int place) const {
    return static_cast<int>(std::ranges::lower_bound(places, place) - places.begin());
  }
};

class Basket {
 public:
  /// `whole` has its grid, its terms and its prices. Throws InputError.
  Basket(const Job& whole, const PricesView& prices, Strategy strategy, SweepOptions options);

  /// Once the account of `whole` is open. `day_starts` count from its first bar.
  void open_accounts(const Job& whole, const std::vector<int>& day_starts, const std::string& rebalance);

  /// Those with a bar in the account's span. There is at least one.
  [[nodiscard]] const std::vector<Member>& members() const { return members_; }
  [[nodiscard]] bool rotates() const { return rotates_; }
  [[nodiscard]] std::size_t day_count() const { return day_count_; }
  /// The bars at whose close a rotation chooses.
  [[nodiscard]] const std::vector<int>& decisions() const { return decisions_; }

 private:
  bool rotates_;
  std::vector<Member> members_;
  std::size_t day_count_ = 0;
  std::vector<int> decisions_;
};

}  // namespace headroom::backtest
