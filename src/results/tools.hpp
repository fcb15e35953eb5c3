// The JSON objects of the tools. The probe's is a stored format too, and has probe.hpp.
#pragma once

#include "headroom/payoff.hpp"
#include "results/json.hpp"
#include "tools/demo/demo.hpp"
#include "tools/lanes/study.hpp"
#include "tools/unlock/survey.hpp"

namespace headroom::results {

Json demo_json(const tools::Demo& demo);
Json lanes_json(const tools::LaneStudy& study);
Json payoff_json(const Payoff& payoff);
Json unlock_json(const tools::UnlockSurvey& survey);

}  // namespace headroom::results
