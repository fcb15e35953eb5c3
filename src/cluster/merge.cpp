// Joins shards into the result of one sweep.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backtest/split/worker_pool.hpp"
#include "cluster/shards.hpp"
#include "headroom/error.hpp"
#include "io/bytes/input_file.hpp"

namespace headroom {
namespace cluster {
namespace {

/// Throws InputError, naming the missing shards. The given ones must be sorted and distinct.
void require_all(const std::vector<io::ShardReader>& shards) {
  constexpr std::size_t kMostNamed = 10;
  const std::size_t count = shards.front().shard().count;
  const std::size_t lacking = count - shards.size();
  if (lacking == 0) return;
  std::vector<std::size_t> missing;
  auto next = shards.begin();
  for (std::size_t index = 1; missing.size() < std::min(lacking, kMostNamed); ++index) {
    if (next != shards.end() && next->shard().index == index) {
      ++next;
    } else {
      missing.push_back(index);
    }
  }
  throw InputError(
      fmt::format("missing {} {}{} of {}", lacking == 1 ? "shard" : "shards", fmt::join(missing, ", "),
                  lacking > kMostNamed ? fmt::format(" and {} more", lacking - kMostNamed) : "", count));
}

/// Sorts the shards. Throws InputError unless every shard of one sweep is there exactly once.
std::vector<io::ShardReader> whole_set(std::vector<io::ShardReader> shards) {
  if (shards.empty()) throw InputError("there are no shards to merge");
  std::ranges::stable_sort(shards, {}, [](const io::ShardReader& reader) { return reader.shard().index; });
  const io::ShardReader& first = shards.front();
  const io::ShardReader& model = *std::ranges::max_element(shards, {}, &io::ShardReader::version);
  for (const io::ShardReader& shard : shards) shard.require_identity(model.identity(), model.name());
  for (std::size_t i = 1; i < shards.size(); ++i) {
    const auto [index, count] = shards[i].shard();
    if (count != first.shard().count) {
      throw InputError(fmt::format("{} is one of {} shards, but {} is one of {}", shards[i].name(), count,
                                   first.name(), first.shard().count));
    }
    if (index == shards[i - 1].shard().index) {
      throw InputError(fmt::format("shard {}/{} is given twice: {} and {}", index, count,
                                   shards[i - 1].name(), shards[i].name()));
    }
  }
  require_all(shards);
  return shards;
}

void collect_piece(const backtest::Piece& piece, backtest::RowSink& sink, backtest::RunInfo& info) {
  copy_rows(piece, sink);
  info.seconds += piece.seconds;
  if (!info.device.is_gpu()) info.device = piece.device;
}

void collect_shard(io::ShardReader& shard, std::size_t combinations, backtest::RowSink& sink,
                   backtest::RunInfo& info) {
  const std::size_t expected = rows_of(shard.shard(), combinations).size();
  std::size_t found = 0;
  while (const auto piece = shard.next_piece()) {
    found += piece->rows.size();
    if (found > expected) throw InputError(shard.name() + " has too many rows");
    collect_piece(*piece, sink, info);
  }
  if (found < expected) {
    throw InputError(fmt::format("{} is unfinished or damaged: it has {} of its {} rows; resume shard {}/{}",
                                 shard.name(), found, expected, shard.shard().index, shard.shard().count));
  }
}

void sweep_again(const io::SweepCall& call, const backtest::Job& job, Shard shard, const Progress& progress,
                 backtest::RowSink& sink, backtest::RunInfo& info) {
  backtest::WorkerPool(job, call.options, {})
      .run(rows_of(shard, job.grid().size()), progress,
           [&](const backtest::Piece& piece) { collect_piece(piece, sink, info); });
}

struct ShardFiles {
  explicit ShardFiles(const std::vector<std::filesystem::path>& paths) {
    for (const auto& path : paths) {
      const io::InputFile& file = files.emplace_back(path);
      io::while_unchanged(file, [&] { readers.emplace_back(file.bytes(), file.name()); });
    }
  }

  void require_unchanged() const {
    for (const io::InputFile& file : files) file.require_unchanged();
  }

  std::vector<io::InputFile> files;
  std::vector<io::ShardReader> readers;
};

}  // namespace

SweepResult merge_shards(const io::SweepCall& call, std::vector<io::ShardReader> shards) {
  shards = whole_set(std::move(shards));
  const io::Identity identity = io::identity_of(call);
  shards.front().require_identity(identity, "the one to merge");
  const backtest::Job job(call.prices, call.strategy, call.parameters, call.options);
  return backtest::rank_and_check(job, call.options, [&](backtest::RowSink& sink, const Progress& progress) {
    const Execution caller{.progress = progress};
    backtest::RunInfo info;
    std::size_t outdated = 0;
    for (io::ShardReader& shard : shards) {
      const auto report = [&](double share) {
        caller.report((static_cast<double>(shard.shard().index) - 1 + share) /
                      static_cast<double>(shards.size()));
        return true;
      };
      // If the first shard is outdated, a later one may have read the prices differently.
      if (shard.is_outdated() || shard.identity() != identity) {
        sweep_again(call, job, shard.shard(), report, sink, info);
        ++outdated;
      } else {
        collect_shard(shard, job.grid().size(), sink, info);
      }
      report(1);
    }
    if (outdated > 0) {
      info.notes.push_back(
          fmt::format("swept the rows of {} of {} shards again, since an earlier version made rows under "
                      "other definitions; "
                      "the prices are those that the first shard holds",
                      outdated, shards.size()));
    }
    return info;
  });
}

SweepResult merge_files(const io::SweepCall& call, const std::vector<std::filesystem::path>& shards) {
  const ShardFiles opened(shards);
  return io::while_unchanged(opened, [&] { return merge_shards(call, opened.readers); });
}

}  // namespace cluster

StoredSweep read_shards(const std::vector<std::filesystem::path>& shards) {
  const cluster::ShardFiles opened(shards);
  return io::while_unchanged(opened, [&] {
    const io::ShardReader first = cluster::whole_set(opened.readers).front();
    StoredSweep stored = first.stored();
    // Format 1 held a lone crossing for one bar, which now has to be asked for.
    if (first.version() == 1 &&
        backtest::lacks_an_exit(stored.prices, stored.strategy, stored.params, stored.options.where))
      stored.strategy.max_bars = std::to_string(1);
    return stored;
  });
}

SweepResult merge(const std::vector<std::filesystem::path>& shards, const StoredSweep& stored) {
  return cluster::merge_files({stored.prices, stored.strategy, stored.params, stored.options}, shards);
}

}  // namespace headroom
