// The one format of shards, checkpoints and what a cluster's workers return. docs/clusters.md describes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backtest/split/slice.hpp"
#include "headroom/cluster.hpp"
#include "io/stored/shard_records.hpp"

namespace headroom::io {

/// The arguments of a sweep.
struct SweepCall {
  PricesView prices;
  const Strategy& strategy;
  const std::vector<Parameter>& parameters;
  const SweepOptions& options;
};

/// Everything that decides a row, as one text for each thing that a message can name.
using Identity = std::vector<std::string>;

Identity identity_of(const SweepCall& call);

/// What comes before the pieces. A merge needs the prices from the first shard.
std::string shard_opening(const SweepCall& call, Shard shard, bool with_prices);
std::string piece_record(const backtest::Piece& piece);

class ShardReader {
 public:
  /// The bytes must outlive it. Throws InputError unless they open as a shard does.
  ShardReader(std::string_view bytes, std::string name);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Shard shard() const { return shard_; }
  [[nodiscard]] std::uint32_t version() const { return version_; }
  [[nodiscard]] const Identity& identity() const { return identity_; }
  /// Whether it is of an earlier format, whose rows must be swept again.
  [[nodiscard]] bool is_outdated() const;
  /// Throws InputError if this shard has no prices.
  [[nodiscard]] StoredSweep stored() const;

  /// Throws InputError, naming what differs from `other`.
  void require_identity(const Identity& expected, std::string_view other) const;

  /// Not for an outdated shard. None at the end, or at a piece that is torn or damaged.
  std::optional<backtest::Piece> next_piece();
  [[nodiscard]] std::size_t bytes_left() const { return rest_.bytes_left(); }

 private:
  std::string name_;
  RecordReader rest_;
  std::uint32_t version_ = 0;
  Shard shard_;
  Identity identity_;
  RecordReader extras_;  ///< How to rank and check, then the prices.
};

}  // namespace headroom::io
