// What a sweep's page shows beyond its JSON. Each is the "series" of one symbol.
#pragma once

#include "sweep/sweep_report.hpp"

namespace headroom::cli {

/// Replays the winner.
Json series_of(const Subject& subject, const SweepResult& result);
Json series_of(const Subject& subject, const WalkForward& result);

}  // namespace headroom::cli
