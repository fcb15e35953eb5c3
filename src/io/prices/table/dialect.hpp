#pragma once

#include <cstddef>

#include "headroom/io.hpp"
#include "io/prices/table/columns.hpp"
#include "io/text/numbers.hpp"
#include "io/text/timestamps.hpp"

// How a price table writes its numbers and dates. Each is settled by the options, or by the first row that
// can be read in one way only, and then binds all rows. The functions add what they assumed to the table's
// notes, and refuse a lasting ambiguity.
namespace headroom::io {

DecimalMark find_decimal_mark(PriceTable& table, PriceOptions::Decimal asked);

TimeForm find_time_form(PriceTable& table, PriceOptions::DateOrder asked);

/// How many digits a time of day without colons has with its leading zeros: 2, 4 or 6.
std::size_t find_clock_digits(PriceTable& table);

}  // namespace headroom::io
