#pragma once

#include "common/command.hpp"
#include "headroom/io.hpp"

namespace headroom::cli {

/// The flags that settle what price files leave open. `options` must outlive the command.
void add_price_flags(CLI::App& command, PriceOptions& options);

}  // namespace headroom::cli
