#pragma once

#include "results/json.hpp"
#include "tools/lanes/study.hpp"

namespace headroom::results {

Json lanes_json(const tools::LaneStudy& study);

}  // namespace headroom::results
