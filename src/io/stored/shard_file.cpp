#include "io/stored/shard_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/random.hpp"
#include "headroom/error.hpp"

namespace headroom::io {
namespace {

constexpr std::string_view kMagic = "headroom sweep\n";
constexpr std::uint32_t kShardVersion = 3;
constexpr double kMostSeconds = 1e9;
static_assert(sizeof(Metrics) == 96 && sizeof(Drift) == 24, "a new layout needs a new format_version");

enum Field : std::uint8_t {
  kPrices,
  kRules,
  kStops,
  kParameters,
  kWhere,
  kFee,
  kFill,
  kRounding,
  kZone,
  kSession,
  kPrecision,
  kMaxBars,  ///< Format 1 ends before this.
  kClock,
  kStart,
  kEnd,
  kPeriods,
  kStake,  ///< Format 2 ends before this.
  kRotation,
  kColumns,
  kMembers,
  kFields
};
constexpr std::array<std::string_view, kFields> kFieldNames = {"prices",
                                                               "rules",
                                                               "stops or slippage",
                                                               "parameters",
                                                               "where condition",
                                                               "fee",
                                                               "fill",
                                                               "rounding",
                                                               "time zone",
                                                               "session start",
                                                               "precision",
                                                               "time exit",
                                                               "prices' clock",
                                                               "start",
                                                               "end",
                                                               "periods in a year",
                                                               "size, funding or other terms",
                                                               "rotation",
                                                               "further columns",
                                                               "basket"};

template <class T>
std::uint64_t digest(std::span<const T> column) {
  std::uint64_t state = column.size();
  for (const T item : column) state = random_bits(state, std::bit_cast<std::uint64_t>(item));
  return state;
}

std::string prices_field(const PricesView& prices) {
  RecordWriter field;
  field.value(digest(prices.time));
  for (const auto column : {prices.open, prices.high, prices.low, prices.close, prices.volume})
    field.value(digest(column));
  return field.contents();
}

std::string texts_field(std::initializer_list<std::string_view> texts) {
  RecordWriter field;
  for (const std::string_view text : texts) field.list(text);
  return field.contents();
}

std::string parameters_field(const std::vector<Parameter>& parameters) {
  RecordWriter field;
  for (const Parameter& parameter : parameters) field.list(parameter.name).list(parameter.values);
  return field.contents();
}

std::string clock_field(const PriceClock& clock) {
  return RecordWriter().list(clock.zone).list(clock.offsets).value(clock.dates_only).contents();
}

std::string columns_field(const PricesView& prices) {
  RecordWriter field;
  for (const auto& [name, values] : prices.columns) field.list(name).value(digest(values));
  return field.contents();
}

std::string members_field(const PricesView& prices) {
  RecordWriter field;
  for (std::size_t i = 0; i < prices.members.size(); ++i) {
    const PricesView& member = prices.members[i];
    field.list(prices.symbols.at(i)).list(clock_field(member.clock));
    field.list(prices_field(member)).list(columns_field(member));
  }
  return field.contents();
}

PriceClock read_clock(RecordReader field) {
  return {field.text(), field.list<PriceClock::Offset>(), field.choice(true)};
}

void write_bars(RecordWriter& record, const PricesView& prices) {
  record.list(prices.time);
  for (const auto column : {prices.open, prices.high, prices.low, prices.close, prices.volume})
    record.list(column);
  record.value<std::uint64_t>(prices.columns.size());
  for (const auto& [name, values] : prices.columns) record.list(name).list(values);
}

void read_bars(RecordReader& record, bool with_columns, Prices& prices) {
  prices.time = record.list<std::int64_t>();
  for (auto* column : {&prices.open, &prices.high, &prices.low, &prices.close, &prices.volume})
    *column = record.list<double>();
  for (auto left = with_columns ? record.value<std::uint64_t>() : 0; left > 0; --left)
    prices.columns.push_back({record.text(), record.list<double>()});
}

std::string plain_field(auto value) { return RecordWriter().value(value).contents(); }

bool has_possible_trades(const Metrics& row) {
  return row.trades >= 0 && row.trades <= std::int64_t{2} * backtest::kMostBars;
}

/// The first record, with `rest` moved past it.
RecordReader open(std::string_view bytes, const std::string& name, RecordReader& rest,
                  std::uint32_t& version) {
  if (!bytes.starts_with(kMagic)) throw InputError(name + " is not a shard or checkpoint of a sweep");
  rest = RecordReader(bytes.substr(kMagic.size()), name);
  version = rest.value<std::uint32_t>();
  if (version < 1 || version > kShardVersion) {
    throw InputError(fmt::format("{} has format_version {}, and this release reads 1 to {}", name, version,
                                 kShardVersion));
  }
  const std::optional<RecordReader> opening = rest.record();
  if (!opening) rest.throw_damaged();
  return *opening;
}

/// Whether a field of format 1 may stand for the same wish as this one. That format had no clock or time
/// exit, named UTC where no zone was given, and its reader neither adjusted prices nor moved times from a
/// bar's close to its open.
bool may_mean_the_same(std::size_t field, const std::string& old, const std::string& other) {
  if (field == kClock || field == kMaxBars || (field == kZone && old == "UTC" && other.empty())) return true;
  if (field != kPrices || old.size() != other.size() || old.size() != 6 * sizeof(std::uint64_t))
    return old == other;
  const auto same = [&](std::size_t column) {
    return old.compare(column * sizeof(std::uint64_t), sizeof(std::uint64_t), other,
                       column * sizeof(std::uint64_t), sizeof(std::uint64_t)) == 0;
  };
  constexpr std::size_t kTimes = 0, kCloses = 4, kVolumes = 5;
  return same(kVolumes) && (same(kTimes) || same(kCloses));
}

}  // namespace

Identity identity_of(const SweepCall& call) {
  const auto& [prices, strategy, parameters, options] = call;
  return {prices_field(prices),
          texts_field({strategy.long_rule, strategy.short_rule, strategy.exit_long, strategy.exit_short}),
          texts_field({strategy.stop_loss, strategy.take_profit, strategy.trailing_stop, strategy.slippage}),
          parameters_field(parameters),
          options.where,
          plain_field(options.fee),
          plain_field(options.fill),
          plain_field(options.rounding),
          options.tz,
          options.session_start,
          plain_field(options.precision),
          strategy.max_bars,
          clock_field(prices.clock),
          options.start,
          options.end,
          plain_field(options.periods_per_year),
          texts_field({strategy.fee, strategy.size, strategy.risk, strategy.leverage, strategy.funding,
                       strategy.flat_at}) +
              plain_field(strategy.reenter),
          texts_field({strategy.score, strategy.hold, strategy.rebalance}),
          columns_field(prices),
          members_field(prices)};
}

std::string shard_opening(const SweepCall& call, Shard shard, bool with_prices) {
  const SweepOptions& options = call.options;
  RecordWriter record;
  record.value<std::uint64_t>(shard.index).value<std::uint64_t>(shard.count);
  for (const std::string& field : identity_of(call)) record.list(field);
  record.list(options.rank_by).value<std::uint64_t>(options.top).value(options.only_top);
  record.value(options.check).value(options.gate).value(options.min_trades);
  const PricesView prices = with_prices ? call.prices : PricesView();
  write_bars(record, prices);
  for (const PricesView& member : prices.members) write_bars(record, member);
  return std::string(kMagic) + plain_field(kShardVersion) + record.sealed();
}

std::string piece_record(const backtest::Piece& piece) {
  const std::int32_t gpu = piece.device.is_gpu() ? piece.device.index : -1;
  return RecordWriter().value(gpu).value(piece.seconds).list(piece.rows).sealed();
}

ShardReader::ShardReader(std::string_view bytes, std::string name)
    : name_(std::move(name)), rest_(bytes, name_), extras_(open(bytes, name_, rest_, version_)) {
  shard_ = {extras_.value<std::uint64_t>(), extras_.value<std::uint64_t>()};
  if (shard_.index < 1 || shard_.index > shard_.count) rest_.throw_damaged();
  identity_ = identity_of({{}, {}, {}, {}});
  for (int field = 0; field < std::array{kMaxBars, kStake, kFields}.at(version_ - 1); ++field)
    identity_[field] = extras_.text();
}

bool ShardReader::is_outdated() const { return version_ < kShardVersion; }

StoredSweep ShardReader::stored() const {
  const auto field = [&](Field which) { return RecordReader(identity_[which], name_); };
  RecordReader rules = field(kRules);
  RecordReader stops = field(kStops);
  RecordReader stake = field(kStake);
  RecordReader rotation = field(kRotation);
  RecordReader extras = extras_;
  StoredSweep stored{.strategy = {rules.text(), rules.text(), rules.text(), rules.text(), stops.text(),
                                  stops.text(), stops.text(), stops.text(), identity_[kMaxBars], stake.text(),
                                  stake.text(), stake.text(), stake.text(), stake.text(), stake.text(),
                                  stake.choice(true), rotation.text(), rotation.text(), rotation.text()},
                     .options = {.fee = field(kFee).value<double>(),
                                 .fill = field(kFill).choice(Fill::kClose),
                                 .rounding = field(kRounding).choice(Rounding::kNearest),
                                 .where = identity_[kWhere],
                                 .tz = identity_[kZone],
                                 .session_start = identity_[kSession],
                                 .rank_by = extras.text(),
                                 .top = extras.value<std::uint64_t>(),
                                 .only_top = extras.choice(true),
                                 .precision = field(kPrecision).choice(Precision::kFp32),
                                 .start = identity_[kStart],
                                 .end = identity_[kEnd],
                                 .periods_per_year = field(kPeriods).value<double>()}};
  stored.options.check = extras.choice(Replay::kOff);
  stored.options.gate = extras.value<Drift>();
  if (version_ > 1) stored.options.min_trades = extras.value<std::int64_t>();
  for (RecordReader list = field(kParameters); list.bytes_left() > 0;)
    stored.params.push_back({list.text(), list.list<double>()});
  Prices& prices = stored.prices;
  prices.clock = read_clock(field(kClock));
  read_bars(extras, version_ > 2, prices);
  if (prices.close.empty())
    throw InputError(name_ + " is a checkpoint without prices: give it to the sweep's resume option");
  for (RecordReader members = field(kMembers); members.bytes_left() > 0;) {
    prices.symbols.push_back(members.text());
    const auto [clock, bars, columns] = std::array{members.text(), members.text(), members.text()};
    prices.members.push_back({.clock = read_clock({clock, name_})});
    read_bars(extras, true, prices.members.back());
  }
  return stored;
}

void ShardReader::require_identity(const Identity& expected, std::string_view other) const {
  for (std::size_t field = 0; field < kFields; ++field) {
    const std::string& own = identity_[field];
    if (version_ == 1 ? may_mean_the_same(field, own, expected[field]) : own == expected[field]) continue;
    throw InputError(fmt::format("{} belongs to another sweep: it differs from {} in the {}", name_, other,
                                 kFieldNames.at(field)));
  }
}

std::optional<backtest::Piece> ShardReader::next_piece() {
  std::optional<RecordReader> record = rest_.record();
  if (!record) return std::nullopt;
  const auto gpu = record->value<std::int32_t>();
  const auto seconds = record->value<double>();
  std::vector<Metrics> rows = record->list<Metrics>();
  // A checksum vouches for the bytes, not for their writer, and these numbers are added up.
  const bool timed = seconds >= 0 && seconds < kMostSeconds;
  if (!timed || !std::ranges::all_of(rows, has_possible_trades)) rest_.throw_damaged();
  return backtest::Piece{std::move(rows), gpu < 0 ? Device::cpu() : Device::gpu(gpu), seconds};
}

}  // namespace headroom::io
