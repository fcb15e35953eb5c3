// Sweeps that outgrow one device, one machine or one sitting. Each gives the result of a plain sweep.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/sweep.hpp"

namespace headroom {

/// How one process runs its rows. Devices or lanes take the place of the options' device, lane and stream.
struct Spread {
  std::vector<Device> devices;  ///< All GPUs, or all the CPU, whose threads they then share.
  std::vector<Lane> lanes;
  std::filesystem::path resume;  ///< A checkpoint: continued if it exists, else started. It is kept.

  [[nodiscard]] bool empty() const { return devices.empty() && lanes.empty() && resume.empty(); }
};

SweepResult sweep(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
                  const SweepOptions& options, const Spread& spread);

/// One of `count` equal ranges of the grid's rows, counted from 1.
struct Shard {
  std::size_t index = 1;
  std::size_t count = 1;

  /// Reads "2/8".
  static Shard parse(std::string_view text);
  friend bool operator==(const Shard&, const Shard&) = default;
};

struct ShardResult {
  std::size_t rows = 0;
  std::size_t combinations = 0;  ///< Of the whole grid.
  Device device;                 ///< Never automatic.
  double seconds = 0;
  std::vector<std::string> notes;  ///< As in SweepResult.
};

/// Writes a shard's rows, unchecked until they are merged. Name either `output`, which is replaced, or
/// `spread.resume`, which is the shard once it is finished.
ShardResult sweep_shard(const PricesView& prices, const Strategy& strategy,
                        const std::vector<Parameter>& params, const SweepOptions& options, Shard shard,
                        const std::filesystem::path& output, const Spread& spread = {});

/// The sweep that some shards belong to.
struct StoredSweep {
  Prices prices;
  Strategy strategy;
  std::vector<Parameter> params;
  SweepOptions options;
};

/// Throws InputError for missing, repeated or mismatched shards.
StoredSweep read_shards(const std::vector<std::filesystem::path>& shards);

/// Ranks and checks the shards' rows. Options that change no row may differ from the stored ones: the
/// ranking, the check, threads and progress.
SweepResult merge(const std::vector<std::filesystem::path>& shards, const StoredSweep& stored);

}  // namespace headroom
