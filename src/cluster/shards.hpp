// Shards in memory, for a cluster such as Dask that moves them between machines itself.
#pragma once

#include <string>
#include <vector>

#include "backtest/analysis/rank_and_check.hpp"
#include "io/stored/shard_file.hpp"

namespace headroom::cluster {

/// Throws InputError for a shard that cannot exist.
backtest::Range rows_of(Shard shard, std::size_t combinations);

/// Sweeps a shard into memory. The bytes do not hold the prices.
std::string shard_bytes(const io::SweepCall& call, Shard shard);

SweepResult merge_shards(const io::SweepCall& call, std::vector<io::ShardReader> shards);
SweepResult merge_files(const io::SweepCall& call, const std::vector<std::filesystem::path>& shards);

/// Copies a piece into the sink.
void copy_rows(const backtest::Piece& piece, backtest::RowSink& sink);

}  // namespace headroom::cluster
