#pragma once

#include <string>
#include <vector>

namespace headroom::backtest {

/// Refuses a grid past the limit from its parameters' texts, before their values take time and memory.
void require_small_grid(const std::vector<std::string>& texts);

}  // namespace headroom::backtest
