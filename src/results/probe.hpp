// A probe as JSON: what `headroom probe --json` prints is what `--save` writes. See also read_probe.
#pragma once

#include <filesystem>
#include <string_view>

#include "headroom/probe.hpp"
#include "results/json.hpp"

namespace headroom::results {

/// With `before`, the object has a `comparison` too.
Json probe_json(const Probe& probe, const Probe* before = nullptr);

/// Throws InputError, naming `source` and the field. What follows from other fields is not read.
Probe parse_probe(std::string_view json, const std::filesystem::path& source);

}  // namespace headroom::results
