// The bars that an account covers, from the options `start` and `end`.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "backtest/market/calendar.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// The value of `start` that means the first bar on which the rules of every row are defined.
inline constexpr std::string_view kWarm = "warm";

/// Returns "bar:N", as the options `start` and `end` take it.
std::string bar_text(std::size_t bar);

/// Pins `start` to the sweep's first bar, since one row alone could be warm earlier than the whole grid.
SweepOptions from_first_bar(SweepOptions options, const SweepSetting& setting);

/// Both throw InputError if the text is neither a time nor a bar, or selects no bar.
std::size_t first_bar_of(const PricesView& prices, const Calendar& calendar, const std::string& start);
/// Returns the bar after the account's last.
std::size_t end_bar_of(const PricesView& prices, const Calendar& calendar, const std::string& end);

/// A column of another length than the closes' stays as it is, to be refused if it is read. A basket
/// loses its members.
PricesView slice(const PricesView& prices, std::size_t begin, std::size_t end);

}  // namespace headroom::backtest
