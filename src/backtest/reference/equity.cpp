#include "backtest/reference/equity.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/memory/host_memory.hpp"

namespace headroom::backtest {

void EquityCurve::reserve(std::size_t closes) { reserve_on_huge_pages(marks_, closes); }

void EquityCurve::compound(double growth) {
  constexpr double kFar = 1e40;
  stake_ *= growth;
  if (stake_ == 0 || (stake_ > 1 / kFar && stake_ < kFar)) return;
  units_.push_back({marks_.size(), units_.back().log + std::log(stake_)});
  stake_ = 1;
}

double EquityCurve::log_unit_after(std::size_t end) const {
  return end == 0 ? 0 : std::prev(std::ranges::lower_bound(units_, end, {}, &Unit::first))->log;
}

double EquityCurve::log_growth(std::size_t end) const { return log_unit_after(end) + std::log(after(end)); }

double EquityCurve::max_drawdown() const {
  double peak = 1;
  double lowest = 1;  // Of a mark over the peak before it.
  for (std::size_t unit = 0; unit < units_.size(); ++unit) {
    if (unit > 0) peak *= std::exp(units_[unit - 1].log - units_[unit].log);
    for (std::size_t i = units_[unit].first, end = end_of(unit); i < end; ++i) {
      peak = std::max(peak, marks_[i]);
      if (marks_[i] < lowest * peak) lowest = marks_[i] / peak;
    }
  }
  return 1 - lowest;
}

std::vector<double> EquityCurve::values() && {
  for (std::size_t unit = 1; unit < units_.size(); ++unit) {
    for (std::size_t i = units_[unit].first; i < end_of(unit); ++i)
      marks_[i] = std::exp(units_[unit].log + std::log(marks_[i]));
  }
  return std::move(marks_);
}

}  // namespace headroom::backtest
