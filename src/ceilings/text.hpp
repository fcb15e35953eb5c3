// A probe and a comparison as people read them.
#pragma once

#include <string>

#include "headroom/probe.hpp"

namespace headroom::ceilings {

std::string format_probe(const Probe& probe);

/// The text leaves out the comparison's warnings.
std::string format_comparison(const ProbeComparison& comparison);

}  // namespace headroom::ceilings
