#pragma once

#include <string>

#include "headroom/device.hpp"

namespace headroom::cli {

/// Redraws one line of standard error once a job has run for a while. Empty when that is no terminal.
Progress progress_line(const std::string& activity);

void clear_progress_line();

}  // namespace headroom::cli
