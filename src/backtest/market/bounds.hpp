// The bars that an account covers, from the options `start` and `end`.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "backtest/market/calendar.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// As a start: the first bar on which the rules of every row are defined.
inline constexpr std::string_view kWarm = "warm";

/// A start or an end that names this bar.
std::string bar_text(std::size_t bar);

/// For a trace of one of a sweep's rows, whose own warm start could be earlier.
SweepOptions from_first_bar(SweepOptions options, const SweepSetting& setting);

/// Both throw InputError for text that is no time or bar, or that leaves no bar.
std::size_t first_bar_of(const PricesView& prices, const Calendar& calendar, const std::string& start);
/// One past the last.
std::size_t end_bar_of(const PricesView& prices, const Calendar& calendar, const std::string& end);

/// A column of another length than the closes' stays as it is, to be refused if it is read.
PricesView slice(const PricesView& prices, std::size_t begin, std::size_t end);

}  // namespace headroom::backtest
