#pragma once

#include "results/json.hpp"
#include "tools/demo/demo.hpp"

namespace headroom::results {

Json demo_json(const tools::Demo& demo);

}  // namespace headroom::results
