// The tables that a sweep writes. Each function appends rows, after a header if the file is still empty.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "headroom/trace.hpp"
#include "io/text/csv_writer.hpp"

namespace headroom::io {

struct Instrument {
  std::string_view symbol;  ///< Unless empty, it leads every row.
  std::span<const std::int64_t> time;
  const PriceClock& clock;  ///< Times are written as it shows them.
};

void write_results(CsvWriter& csv, const Instrument& instrument, const SweepResult& result);
void write_folds(CsvWriter& csv, const Instrument& instrument, const WalkForward& result);
void write_trades(CsvWriter& csv, const Instrument& instrument, const Trace& trace);
void write_equity(CsvWriter& csv, const Instrument& instrument, const Trace& trace);

}  // namespace headroom::io
