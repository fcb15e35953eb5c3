#include <memory>

#include "sweep/sweep_run.hpp"

namespace headroom::cli {
namespace {

void run_merge(const CLI::App& command, const SweepFlags& flags) {
  flags.require_outputs("a shard");
  const std::vector<std::filesystem::path> shards(flags.files.begin(), flags.files.end());
  StoredSweep stored = read_shards(shards);
  SweepOptions& options = stored.options;
  if (command.count("--rank-by") > 0) options.rank_by = flags.given.rank_by;
  if (command.count("--min-trades") > 0) options.min_trades = flags.given.min_trades;
  if (command.count("--check") > 0) options.check = flags.given.check;
  if (flags.given.only_top) {
    options.top = flags.given.top;
    options.only_top = true;
  }
  options.threads = flags.common.threads;
  options.progress = flags.common.progress("merging");
  run_merge(flags, shards, stored);
}

void define_merge(CLI::App& command) {
  const auto flags = std::make_shared<SweepFlags>();
  flags->add_to_merge(command);
  command.footer("--rank-by, --min-trades, --top and --check default to those of the first shard's sweep.");
  command.callback([&command, flags] { run_merge(command, *flags); });
}

const Command kMerge("merge", "Join the shards of a sweep, and rank and check their rows", define_merge);

}  // namespace
}  // namespace headroom::cli
