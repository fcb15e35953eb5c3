// However a sweep is split, it gives the plain sweep's result to the last bit.
#include <csignal>

#include "backtest/fixtures.hpp"
#include "backtest/planning/planner.hpp"
#include "headroom/cluster.hpp"
#include "io/stored/checkpoint_file.hpp"
#include "support/errors.hpp"
#include "support/machine.hpp"
#include "support/scratch.hpp"

namespace headroom::test {
namespace {

namespace fs = std::filesystem;

struct Case {
  Prices prices;
  Strategy strategy;
  std::vector<Parameter> parameters;
  SweepOptions options{.fee = 0.0004, .device = Device::cpu(), .threads = 1};

  [[nodiscard]] SweepResult run(const Spread& spread = {}) const {
    SweepOptions own = options;
    if (!spread.devices.empty() || !spread.lanes.empty()) own.device = {};
    return sweep(prices, strategy, parameters, own, spread);
  }

  [[nodiscard]] std::vector<fs::path> shards(const Scratch& scratch, std::size_t count) const {
    std::vector<fs::path> paths;
    for (std::size_t index = count; index > 0; --index) {
      paths.push_back(scratch.path(std::to_string(index) + "-of-" + std::to_string(count)));
      sweep_shard(prices, strategy, parameters, options, {index, count}, paths.back());
    }
    return paths;
  }
};

Case narrow() {
  return {ticking_prices(3000, 1), Strategy::named("hma-hma3"), {Parameter::parse("n=6:105")}};
}

/// Long enough for several tiles, whose length depends on the batch.
Case wide() {
  return {ticking_prices(40'000, 2),
          {.long_rule = "ema(n) > wma(m)", .short_rule = "ema(n) < wma(m)"},
          {Parameter::parse("n=2:61"), Parameter::parse("m=5:64")}};
}

std::vector<Case> cases() {
  Case split_in_time = wide();
  split_in_time.parameters = {Parameter::parse("n=2:8"), Parameter::parse("m=5:10")};
  Case stopped = split_in_time;
  stopped.strategy = {.long_rule = "sma(n)@4h > sma(m) and rsi(n) < 70", .trailing_stop = "0.2%,1%"};
  stopped.options.where = "n < m";
  Case batches = wide();
  batches.prices = ticking_prices(400, 3);
  batches.parameters = {Parameter::parse("n=2:271"), Parameter::parse("m=5:264")};
  batches.options.only_top = true;
  batches.options.rank_by = "sharpe";
  Case single = narrow();
  single.parameters = {Parameter::parse("n=9")};
  return {narrow(), wide(), split_in_time, stopped, batches, single};
}

std::string_view bits_of(const std::vector<Metrics>& rows) {
  return {reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(Metrics)};
}

void expect_identical(const SweepResult& found, const SweepResult& plain) {
  EXPECT_TRUE(same_rows(found.rows, plain.rows));
  EXPECT_TRUE(bits_of(found.rows) == bits_of(plain.rows));
  EXPECT_EQ(std::tie(found.places, found.ranking, found.combinations, found.total_trades),
            std::tie(plain.places, plain.ranking, plain.combinations, plain.total_trades));
  EXPECT_EQ(found.guards->deflated_sharpe, plain.guards->deflated_sharpe);
  EXPECT_TRUE(found.check.passed);
  EXPECT_EQ(std::tie(found.check.rows, found.check.error), std::tie(plain.check.rows, plain.check.error));
}

SweepResult merged(const std::vector<fs::path>& paths) {
  StoredSweep stored = read_shards(paths);
  stored.options.threads = 1;
  return merge(paths, stored);
}

TEST(SplitSweep, ShardsWorkersAndCheckpointsChangeNoBit) {
  for (const Case& one : cases()) {
    const Scratch scratch;
    const SweepResult plain = one.run();
    SCOPED_TRACE(plain.combinations);
    expect_identical(merged(one.shards(scratch, 2 + random_bits(plain.combinations, 0) % 6)), plain);
    expect_identical(one.run({.devices = {3, Device::cpu()}, .resume = scratch.path("saved")}), plain);
    expect_identical(one.run({.resume = scratch.path("saved")}), plain);
  }
}

TEST(SplitSweep, TwoLanesOfAGpuChangeNoBit) {
  HEADROOM_NEEDS_GPU();
  const std::vector<Lane> lanes = split_lanes({{.share = 0.5}, {}});
  for (Case one : cases()) {
    const Scratch scratch;
    one.options.device = Device::gpu();
    one.options.threads = 0;
    const SweepResult plain = one.run();
    SCOPED_TRACE(plain.combinations);
    const SweepResult shared = one.run({.lanes = lanes});
    EXPECT_TRUE(shared.device.is_gpu());
    expect_identical(shared, plain);
    expect_identical(one.run({.devices = {2, Device::gpu()}}), plain);
    expect_identical(merged(one.shards(scratch, 3)), plain);
  }
}

/// With a GPU's kind of capacity too, where time is walked in many pieces.
TEST(SplitSweep, ASliceKeepsTheShapeOfItsBatch) {
  const Case one = wide();
  const backtest::Job job(one.prices, one.strategy, one.parameters, one.options);
  const backtest::TileShape whole =
      plan_batch(job, 0, {1 << 18, 1 << 30, 1 << 25, 32, 32, true, 640 * 132}).accounts.shape;
  ASSERT_GT(whole.pieces, 1);
  const backtest::Plan slice = plan_slice(job, {77, 200}, whole);
  EXPECT_EQ(slice.rows(), 123);
  EXPECT_EQ(std::tie(slice.accounts.shape.runs, slice.accounts.shape.pieces),
            std::tie(whole.runs, whole.pieces));
}

TEST(SplitSweep, RefusesDevicesThatContradict) {
  Case one = narrow();
  EXPECT_ERROR(one.run({.devices = {Device::cpu(), Device::gpu()}}), InputError, "all GPUs or all cpu");
  EXPECT_ERROR(sweep(one.prices, one.strategy, one.parameters, one.options, {.devices = {Device::cpu()}}),
               InputError, "not both");
  one.options.progress = [](double /*share*/) { return false; };
  EXPECT_THROW(static_cast<void>(one.run({.devices = {2, Device::cpu()}})), Cancelled);
}

TEST(Merge, RefusesAnythingButEachShardOnce) {
  const Scratch scratch;
  Case one = narrow();
  const auto three = one.shards(scratch, 3);
  EXPECT_ERROR(merged({}), InputError, "no shards");
  EXPECT_ERROR(merged({three[1]}), InputError, "missing shards 1, 3 of 3");
  EXPECT_ERROR(merged({three[0], three[1], three[2], three[1]}), InputError, "shard 2/3 is given twice");
  EXPECT_ERROR(merged({three[2], one.shards(scratch, 2)[0]}), InputError, "is one of 2 shards");
  const auto with_last = [&](const std::string& bytes) {
    return merged({three[2], three[1], scratch.file("last", bytes)});
  };
  std::string bytes = contents_of(three[0]);
  EXPECT_ERROR(with_last(bytes.substr(0, bytes.size() - 1)), InputError, "unfinished or damaged");
  EXPECT_ERROR(with_last("n,trades\n"), InputError, "not a shard");
  for (std::size_t at = 0; at < bytes.size(); at += 7) {
    std::string flipped = bytes;
    flipped[at] ^= 4;
    EXPECT_THROW(with_last(flipped), InputError) << at;
  }
  bytes[15] = 4;
  EXPECT_ERROR(with_last(bytes), InputError, "format_version 4");
}

TEST(Checkpoint, OfAnotherSweepIsRefusedAndLeftWhole) {
  const Scratch scratch;
  const fs::path path = scratch.path("saved");
  const fs::path first = narrow().shards(scratch, 2)[1];
  static_cast<void>(narrow().run({.resume = path}));
  const std::string saved = contents_of(path);
  const std::vector<std::pair<const char*, void (*)(Case&)>> changes = {
      {"prices", [](Case& one) { one.prices.close[1234] += 0.001; }},
      {"rules", [](Case& one) { one.strategy.short_rule.clear(); }},
      {"stops", [](Case& one) { one.strategy.stop_loss = "1%"; }},
      {"parameters", [](Case& one) { one.parameters[0].values[50] = 300; }},
      {"where", [](Case& one) { one.options.where = "n > 7"; }},
      {"fee", [](Case& one) { one.options.fee = 0; }},
      {"fill", [](Case& one) { one.options.fill = Fill::kClose; }},
      {"rounding", [](Case& one) { one.options.rounding = Rounding::kNearest; }},
      {"time zone", [](Case& one) { one.options.tz = "Asia/Tokyo"; }},
      {"session start", [](Case& one) { one.options.session_start = "09:30"; }},
      {"precision", [](Case& one) { one.options.precision = Precision::kFp32; }}};
  for (const auto& [name, change] : changes) {
    Case other = narrow();
    change(other);
    EXPECT_ERROR(other.run({.resume = path}), InputError, std::string("in the ") + name);
    sweep_shard(other.prices, other.strategy, other.parameters, other.options, {2, 2},
                scratch.path("second"));
    EXPECT_ERROR(merged({first, scratch.path("second")}), InputError, std::string("in the ") + name);
  }
  EXPECT_ERROR(narrow().run({.resume = first}), InputError, "holds shard 1/2, not 1/1");
  EXPECT_ERROR(narrow().run({.resume = scratch.file("notes", "mine")}), InputError, "not a shard");
  EXPECT_EQ(contents_of(scratch.path("notes")), "mine");
  const io::CheckpointFile held(path);
  EXPECT_ERROR(narrow().run({.resume = path}), InputError, "in use");
  EXPECT_EQ(contents_of(path), saved);
}

/// Where its opening and each whole piece end.
std::vector<std::size_t> record_ends(const std::string& bytes) {
  io::ShardReader reader(bytes, "saved");
  std::vector<std::size_t> ends{bytes.size() - reader.bytes_left()};
  while (reader.next_piece()) ends.push_back(bytes.size() - reader.bytes_left());
  return ends;
}

TEST(Checkpoint, ATornWriteLosesOnlyItsPiece) {
  const Scratch scratch;
  const Case one = narrow();
  const SweepResult plain = one.run({.resume = scratch.path("whole")});
  const std::string whole = contents_of(scratch.path("whole"));
  const std::vector<std::size_t> ends = record_ends(whole);
  ASSERT_EQ(ends.size(), 5);
  for (const std::size_t size :
       {std::size_t{0}, std::size_t{9}, ends[0] - 1, ends[0], ends[1] + 5, ends[3] - 1}) {
    const fs::path torn =
        scratch.file("torn", whole.substr(0, size) + std::string(size > ends[2] ? 999 : 0, 0));
    expect_identical(one.run({.resume = torn}), plain);
    // Each piece holds its own time, so one that was computed again would differ.
    const std::size_t kept = size < ends[0] ? ends[0] : *std::prev(std::ranges::upper_bound(ends, size));
    EXPECT_TRUE(contents_of(torn).starts_with(whole.substr(0, kept)));
    EXPECT_EQ(record_ends(contents_of(torn)), ends);
  }
}

TEST(Checkpoint, SurvivesKillNine) {
  const Scratch scratch;
  const fs::path path = scratch.path("saved");
  Case doomed = narrow();
  doomed.options.progress = [&](double /*share*/) {
    return record_ends(contents_of(path)).size() < 3 || std::raise(SIGKILL) != 0;
  };
  EXPECT_EXIT(static_cast<void>(doomed.run({.resume = path})), testing::KilledBySignal(SIGKILL), "");
  const std::string left = contents_of(path);
  EXPECT_EQ(record_ends(left).size(), 3);
  expect_identical(narrow().run({.resume = path}), narrow().run());
  EXPECT_TRUE(contents_of(path).starts_with(left));
}

}  // namespace
}  // namespace headroom::test
