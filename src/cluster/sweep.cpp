// Sweeps whose rows go to a shard or a checkpoint.
#include <fmt/format.h>

#include <charconv>

#include "backtest/split/worker_pool.hpp"
#include "cluster/shards.hpp"
#include "headroom/error.hpp"
#include "io/bytes/output_file.hpp"
#include "io/stored/checkpoint_file.hpp"

namespace headroom {
namespace cluster {
namespace {

using backtest::Piece;
using Take = backtest::WorkerPool::Take;

constexpr std::size_t kMostShards = 1'000'000;

void require_possible(Shard shard) {
  if (shard.count > kMostShards)
    throw InputError(fmt::format("there are {} shards, and the limit is {}", shard.count, kMostShards));
  if (shard.index < 1 || shard.index > shard.count) {
    throw InputError(fmt::format("there is no shard {}/{}: shards count from 1 to their number", shard.index,
                                 shard.count));
  }
}

/// Gives `take` a shard's pieces: first those of the checkpoint, if there is one, and then new ones.
backtest::RunInfo run_shard(const io::SweepCall& call, const backtest::Job& job, std::optional<Shard> asked,
                            const Spread& spread, const Progress& progress, const Take& take) {
  const Shard shard = asked.value_or(Shard{});
  const backtest::Range all = rows_of(shard, job.grid().size());
  backtest::WorkerPool pool(job, call.options, spread);
  double seconds = 0;
  backtest::Range left = all;
  const auto count = [&](const Piece& piece) {
    if (piece.rows.size() > left.size()) throw InputError(spread.resume.string() + " has too many rows");
    left.first += piece.rows.size();
    seconds += piece.seconds;
    take(piece);
  };
  std::optional<io::CheckpointFile> checkpoint;
  std::vector<std::string> notes;
  if (!spread.resume.empty()) {
    if (auto note = checkpoint.emplace(spread.resume).resume(call, shard, asked && shard.index == 1, count))
      notes.push_back(std::move(*note));
  }
  const double fresh = static_cast<double>(left.size()) / std::max(1.0, static_cast<double>(all.size()));
  const auto report = [&](double share) { return !progress || progress(1 - fresh * (1 - share)); };
  pool.run(left, report, [&](const Piece& piece) {
    if (checkpoint) checkpoint->append(piece);
    count(piece);
  });
  return {pool.device(), seconds, pool.device_reason(), std::move(notes)};
}

}  // namespace

backtest::Range rows_of(Shard shard, std::size_t combinations) {
  require_possible(shard);
  return {combinations * (shard.index - 1) / shard.count, combinations * shard.index / shard.count};
}

void copy_rows(const Piece& piece, backtest::RowSink& sink) {
  const std::span<Metrics> room = sink.room(piece.rows.size());
  std::ranges::copy(piece.rows, room.begin());
  sink.take(room);
}

std::string shard_bytes(const io::SweepCall& call, Shard shard) {
  const backtest::Job job(call.prices, call.strategy, call.parameters, call.options);
  std::string bytes = io::shard_opening(call, shard, false);
  run_shard(call, job, shard, {}, call.options.progress,
            [&](const Piece& piece) { bytes += io::piece_record(piece); });
  return bytes;
}

}  // namespace cluster

Shard Shard::parse(std::string_view text) {
  const auto read = [](std::string_view digits, std::size_t& number) {
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return error == std::errc() && end == digits.data() + digits.size();
  };
  const std::size_t slash = text.find('/');
  Shard shard;
  if (slash == std::string_view::npos || !read(text.substr(0, slash), shard.index) ||
      !read(text.substr(slash + 1), shard.count)) {
    throw InputError(fmt::format("a shard is I/N, as 2/8, not '{}'", text));
  }
  cluster::require_possible(shard);
  return shard;
}

SweepResult sweep(const PricesView& prices, const Strategy& strategy, const std::vector<Parameter>& params,
                  const SweepOptions& options, const Spread& spread) {
  if (spread.empty()) return sweep(prices, strategy, params, options);
  const backtest::Job job(prices, strategy, params, options);
  return backtest::rank_and_check(job, options, [&](backtest::RowSink& sink, const Progress& progress) {
    return cluster::run_shard({prices, strategy, params, options}, job, std::nullopt, spread, progress,
                              [&](const backtest::Piece& piece) { cluster::copy_rows(piece, sink); });
  });
}

ShardResult sweep_shard(const PricesView& prices, const Strategy& strategy,
                        const std::vector<Parameter>& params, const SweepOptions& options, Shard shard,
                        const std::filesystem::path& output, const Spread& spread) {
  if (output.empty() == spread.resume.empty())
    throw InputError("a shard needs one file: an output, or a checkpoint to resume");
  const io::SweepCall call{prices, strategy, params, options};
  const backtest::Job job(prices, strategy, params, options);
  backtest::require_valid_analysis(options);
  backtest::require_no_luck(options, " needs all the rows: give it to merge");
  std::optional<io::OutputFile> file;
  if (!output.empty()) file.emplace(output).write(io::shard_opening(call, shard, shard.index == 1));
  const backtest::RunInfo info =
      cluster::run_shard(call, job, shard, spread, options.progress, [&](const backtest::Piece& piece) {
        if (file) file->write(io::piece_record(piece));
      });
  if (file) file->commit();
  return {cluster::rows_of(shard, job.grid().size()).size(), job.grid().size(), info.device, info.seconds,
          info.notes};
}

}  // namespace headroom
