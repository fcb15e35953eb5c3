#pragma once

#include <string>

#include "headroom/payoff.hpp"

namespace headroom::tools {

/// What `headroom payoff` prints, and Python shows.
std::string payoff_text(const Payoff& payoff);

}  // namespace headroom::tools
