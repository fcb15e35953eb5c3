#pragma once

#include "results/json.hpp"
#include "tools/unlock/survey.hpp"

namespace headroom::results {

Json unlock_json(const tools::UnlockSurvey& survey);

}  // namespace headroom::results
