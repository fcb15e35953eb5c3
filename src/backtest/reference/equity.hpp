// An account's equity at each close, from 1 before the first.
#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

namespace headroom::backtest {

/// Fees alone can take equity out of the range of a double, so marks are kept in a unit that follows it.
class EquityCurve {
 public:
  void reserve(std::size_t closes);

  /// Multiplies the stake, which marks are measured from. At 0 the account is ruined.
  void compound(double growth);
  void mark(double growth = 1) { marks_.push_back(stake_ * growth); }

  [[nodiscard]] std::size_t size() const { return marks_.size(); }
  [[nodiscard]] bool has_stake() const { return stake_ > 0; }

  /// The growth over the closes from `first` up to `end`, which must not start in ruin.
  [[nodiscard]] double growth(std::size_t first, std::size_t end) const {
    const bool has_one_unit = units_.size() == 1 || log_unit_after(end) == log_unit_after(first);
    return has_one_unit ? after(end) / after(first) : std::exp(log_growth(end) - log_growth(first));
  }
  /// The logarithm of the growth over the first closes.
  [[nodiscard]] double log_growth(std::size_t end) const;
  [[nodiscard]] double max_drawdown() const;
  /// Equity itself, as far as a double can hold it.
  [[nodiscard]] std::vector<double> values() &&;

 private:
  struct Unit {
    std::size_t first = 0;  ///< The first mark in it.
    double log = 0;
  };

  [[nodiscard]] double after(std::size_t end) const { return end == 0 ? 1 : marks_[end - 1]; }
  [[nodiscard]] double log_unit_after(std::size_t end) const;
  [[nodiscard]] std::size_t end_of(std::size_t unit) const {
    return unit + 1 < units_.size() ? units_[unit + 1].first : marks_.size();
  }

  std::vector<double> marks_;
  std::vector<Unit> units_{{}};
  double stake_ = 1;
};

}  // namespace headroom::backtest
