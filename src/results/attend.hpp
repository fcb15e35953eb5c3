// An attention call's result as JSON, for the command and the report.
#pragma once

#include "headroom/attend.hpp"
#include "results/json.hpp"

namespace headroom::results {

/// The object that `headroom attend --json` prints. `operations` are those of the unmasked pairs.
Json attend_json(const AttendBatch& batch, const AttendResult& result, double operations,
                 const std::optional<AttendResult>& backward = std::nullopt);

}  // namespace headroom::results
