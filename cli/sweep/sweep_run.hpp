// What `sweep` and `merge` share: from a result to its files and its report.
#pragma once

#include <filesystem>
#include <vector>

#include "headroom/cluster.hpp"
#include "sweep/sweep_flags.hpp"

namespace headroom::cli {

/// Of the flags, only those for the output count.
void run_merge(const SweepFlags& flags, const std::vector<std::filesystem::path>& shards,
               const StoredSweep& stored);

}  // namespace headroom::cli
