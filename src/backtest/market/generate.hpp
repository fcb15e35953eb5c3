// Inputs for the demo, the benchmarks and the tests.
#pragma once

#include <cstddef>
#include <cstdint>

#include "headroom/prices.hpp"
#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// Times and closes of one-minute bars from 2024 on: 30000 * exp(a walk of normal steps of 0.08%).
Prices random_walk(std::size_t bars, std::uint64_t seed);

/// `count` whole lengths, evenly spread from `first` to `last`. The classic sweep has 80 from 6 to 200.
Parameter spread_lengths(std::string name, int first, int last, int count);

/// Long `hma3(n) > hma(m)`, short its opposite.
Strategy two_length_strategy();

}  // namespace headroom::backtest
