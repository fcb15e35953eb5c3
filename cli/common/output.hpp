// Results on standard output.
#pragma once

#include <string>
#include <string_view>

#include "headroom/device.hpp"
#include "results/json.hpp"

namespace headroom::cli {

using results::Json;
using results::result_json;

/// The summary then goes to standard error. Throws InputError if another flag has it already.
void give_standard_output_to(const std::string& flag);

/// Both throw MachineError when standard output cannot take it.
void print(std::string_view text);
void print_json(const Json& object);

/// "gpu:0 (NVIDIA H100 80GB HBM3)"
std::string describe(Device device);

}  // namespace headroom::cli
