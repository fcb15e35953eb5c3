#pragma once

#include <optional>
#include <string>
#include <vector>

namespace headroom::io {

/// The standard output of a program on PATH, run without a shell. None when it is missing or fails.
std::optional<std::string> output_of(std::vector<std::string> command);

}  // namespace headroom::io
