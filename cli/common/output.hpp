// Results on standard output.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "headroom/device.hpp"

namespace headroom::cli {

using Json = nlohmann::ordered_json;

/// The fields that every command's object starts with. `check` holds at least a boolean `passed`.
Json result_json(Device device, double seconds, Json check);

/// The summary then goes to standard error. Throws InputError if another flag has it already.
void give_standard_output_to(const std::string& flag);

/// Both throw MachineError when standard output cannot take it.
void print(std::string_view text);
void print_json(const Json& object);

/// "gpu:0 (NVIDIA H100 80GB HBM3)"
std::string describe(Device device);

}  // namespace headroom::cli
