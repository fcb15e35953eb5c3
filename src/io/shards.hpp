// Shards in memory, for a cluster that carries them itself.
#pragma once

#include <string>
#include <vector>

#include "backtest/analysis/conclude.hpp"
#include "io/stored/shard_file.hpp"

namespace headroom::io {

/// Throws InputError for a shard that cannot exist.
backtest::Range rows_of(Shard shard, std::size_t combinations);

/// Without the prices.
std::string shard_bytes(const SweepCall& call, Shard shard);

SweepResult merge_shards(const SweepCall& call, std::vector<ShardReader> shards);
SweepResult merge_files(const SweepCall& call, const std::vector<std::filesystem::path>& shards);

/// Copies a piece into the sink.
void pour(const backtest::Piece& piece, backtest::RowSink& sink);

}  // namespace headroom::io
