#pragma once

#include "headroom/payoff.hpp"
#include "results/json.hpp"

namespace headroom::results {

Json payoff_json(const Payoff& payoff);

}  // namespace headroom::results
