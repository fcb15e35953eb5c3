// The tables that a sweep writes. Each function appends rows, after a header if the file is still empty.
// A symbol that has a name leads every row, and times are written as the prices' clock shows them.
#pragma once

#include "headroom/each.hpp"
#include "io/text/csv_writer.hpp"

namespace headroom::results {

void write_results(io::CsvWriter& csv, const SymbolView& instrument, const SweepResult& result);
void write_folds(io::CsvWriter& csv, const SymbolView& instrument, const WalkForward& result);
void write_trades(io::CsvWriter& csv, const SymbolView& instrument, const Trace& trace);
void write_returns(io::CsvWriter& csv, const SymbolView& instrument,
                   const std::vector<std::vector<Parameter>>& combinations, const Returns& returns);
void write_equity(io::CsvWriter& csv, const SymbolView& instrument, const Trace& trace);

}  // namespace headroom::results
