#include "io/prices/bars.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "io/prices/table/dialect.hpp"
#include "io/text/text.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::io {
namespace {

/// A zero like 0.0 beside a close like 0.1, of which the file's decimals leave a single digit.
bool is_rounded_to_zero(std::string_view cell, double close) {
  const bool zero = cell.size() > 2 && cell[0] == '0' && (cell[1] == '.' || cell[1] == ',') &&
                    cell.find_first_not_of('0', 2) == std::string_view::npos;
  return zero && close < 9.5 * std::pow(10.0, 2 - std::ssize(cell));
}

/// Converts a column of times, or of Unix stamps in one unit. Empty for others, or if one is out of range.
std::vector<std::int64_t> all_times(const FrameColumn& column, TimeForm form) {
  const bool stamps = column.type == FrameColumn::Type::kIntegers && form == TimeForm::kEpoch;
  if (!stamps && column.type != FrameColumn::Type::kTimes) return {};
  const auto [least, most] = std::ranges::minmax(column.integers);
  const std::optional<Timestamp> first = stamps ? time_of_stamp(least) : time_of_ticks(least, column.tick);
  if (!first || (stamps && least <= 0)) return {};
  const std::int64_t tick = stamps ? first->nanoseconds / least : column.tick;
  if (!time_of_ticks(most, tick)) return {};
  std::vector<std::int64_t> times(column.integers.begin(), column.integers.end());
  for (std::int64_t& time : times) time *= tick;
  return times;
}

/// NaN is a missing value.
using BarFields = std::array<double, kBarFields>;
using BadPrices = PriceOptions::BadPrices;

class BarParser {
 public:
  BarParser(PriceTable table, std::size_t rows, const PriceRequest& request)
      : options_(request.options),
        each_(request.each),
        most_rows_(rows),
        table_(std::move(table)),
        form_(find_time_form(table_, options_.date_order)),
        clock_digits_(find_clock_digits(table_)),
        mark_(find_decimal_mark(table_, options_.decimal)),
        fields_(columns().fields),
        adjusted_(options_.adjust == PriceOptions::Adjust::kAuto ? columns().adjusted : Column()) {
    if (table_.source.in_memory()) borrow_columns();
  }

  std::vector<PriceFile> parse() && {
    const bool is_text = rows().frame() == nullptr;
    if (!columns().symbol) open_file(columns().names_the_symbol ? options_.symbol : "");
    for (bool more = !takes_whole_columns(); more; more = table_.rows.next()) {
      if (is_text && repeats_header()) continue;
      if (is_text) check_shape();
      if (const Column symbol = columns().symbol) turn_to(rows().cell(*symbol));
      if (!file_->is_taken) continue;
      if (file_->lines.capacity() == 0 && file_ == files_.data()) reserve();
      add_bar();
    }
    return std::move(files_);
  }

 private:
  [[nodiscard]] const PriceColumns& columns() const { return table_.columns; }
  [[nodiscard]] const PriceRows& rows() const { return table_.rows; }
  [[nodiscard]] std::string_view cell_of(std::size_t role) const {
    return rows().cell((role == kAdjustedRole ? adjusted_ : fields_[role]).value_or(0));
  }
  [[noreturn]] void fail(const Words& cause) const { table_.source.refuse_at(rows().line(), cause); }

  /// Files joined with cat keep their headers.
  [[nodiscard]] bool repeats_header() const {
    return std::ranges::equal(rows().text().cells(), columns().header);
  }

  /// Columns of FP64 stay where they are, provided that every row is kept as it is.
  void borrow_columns() {
    if (adjusted_ || columns().close_alone_is_adjusted ||
        (columns().symbol && (each_ || !options_.symbol.empty())))
      return;
    decltype(borrowed_) sound{};
    for (std::size_t field = 0; field < kBarFields; ++field) {
      const Column column = fields_[field];
      if (!column) continue;
      const FrameColumn* values = rows().typed(*column);
      const double least = field == kVolumeField ? 0 : std::numeric_limits<double>::denorm_min();
      const auto is_sound = [least](double value) { return value >= least && value < INFINITY; };
      if (values != nullptr && std::ranges::all_of(values->reals, is_sound)) sound[field] = values->reals;
      if (sound[field].empty() && field != kVolumeField) return;
    }
    borrowed_ = sound;
    for (std::size_t field = 0; field < kBarFields; ++field) {
      if (!borrowed_[field].empty()) fields_[field].reset();
    }
  }

  /// When a frame's prices are borrowed, its other columns can usually be taken whole too.
  bool takes_whole_columns() {
    if (borrowed_[kCloseField].empty() || columns().symbol || columns().time_of_day ||
        !columns().twins.empty() || !columns().extras.empty())
      return false;
    std::vector<double> volumes;
    if (const Column column = fields_[kVolumeField]) {
      const auto counts = rows().frame()->column(*column).integers;
      if (counts.empty() || !rows().typed(*column)->holds_numbers() || std::ranges::min(counts) < 0)
        return false;
      volumes.assign(counts.begin(), counts.end());
    }
    const Column time = columns().time;
    // Without times, a single entry stands for all the rows.
    file_->nanoseconds =
        time ? all_times(rows().frame()->column(*time), form_) : std::vector<std::int64_t>{0};
    const bool is_naive =
        time && rows().frame()->column(*time).type == FrameColumn::Type::kTimes && file_->clock.is_naive();
    file_->time_kinds.assign(file_->nanoseconds.size(), is_naive ? TimeKind::kClock : TimeKind::kMoment);
    if (file_->nanoseconds.empty()) return false;
    file_->fields[kVolumeField] = std::move(volumes);
    return true;
  }

  void open_file(std::string_view symbol) {
    const bool is_asked = symbol.empty() || lowercase(symbol) == lowercase(options_.symbol);
    const bool is_taken = options_.symbol.empty() ? each_ || files_.empty() : is_asked;
    file_ = &files_.emplace_back();
    file_->symbol = symbol;
    file_->source = table_.source;
    file_->is_taken = is_taken;
    if (!is_taken) return;
    file_->notes = table_.notes;
    file_->has_times = columns().time.has_value();
    file_->times_mark_ends = columns().times_mark_ends;
    file_->order_is_assumed = columns().order_is_assumed;
    file_->has_adjusted_close = columns().adjusted.has_value();
    file_->close_alone_is_adjusted = columns().close_alone_is_adjusted;
    file_->borrowed = borrowed_;
    for (const std::size_t column : columns().extras) file_->extras.push_back({columns().header[column]});
    const Column time = columns().time_of_day ? Column() : columns().time;
    if (const FrameColumn* values = time ? rows().typed(*time) : nullptr) file_->clock = values->clock;
  }

  /// A row without a symbol has that of the row above, as in a pivot table.
  void turn_to(std::string_view symbol) {
    if (file_ != nullptr && (symbol == file_->symbol || symbol.empty())) return;
    if (const auto known = places_.find(symbol); known != places_.end()) {
      file_ = &files_[known->second];
      return;
    }
    places_.emplace(symbol, files_.size());
    open_file(symbol);
  }

  void reserve() {
    const auto fields = std::ranges::count_if(fields_, &Column::has_value);
    require_host_memory(static_cast<double>(most_rows_ * (fields + 2) * sizeof(double)),
                        table_.source.in_memory() ? "the prices" : table_.source.path.string());
    file_->nanoseconds.reserve(most_rows_);
    file_->time_kinds.reserve(most_rows_);
    file_->lines.reserve(most_rows_);
    for (std::size_t field = 0; field < kBarFields; ++field) {
      file_->fields[field].reserve(fields_[field] ? most_rows_ : 0);
    }
  }

  void add_bar() {
    check_twins();
    const Timestamp stamp = time();
    if (!stamp.zone.empty() && stamp.zone != file_->clock.zone) adopt_zone(stamp.zone);
    BarFields bar{1, 1, 1, 1, 0};
    for (std::size_t field = 0; field < kVolumeField; ++field) {
      if (const Column column = fields_[field]) bar[field] = number(*column, field);
    }
    const double adjusted = adjusted_ ? number(*adjusted_, kAdjustedRole) : 1;
    const bool sound = bar[0] > 0 && bar[1] > 0 && bar[2] > 0 && bar[kCloseField] > 0 && adjusted > 0;
    if (!sound && !keeps_bad(bar, adjusted)) return;
    if (adjusted_) adjust(bar, adjusted);
    if (const Column column = fields_[kVolumeField]) bar[kVolumeField] = volume(*column);
    if (stamp.offset != 0) {
      file_->offsets.resize(file_->nanoseconds.size());
      file_->offsets.push_back(stamp.offset);
    }
    file_->nanoseconds.push_back(stamp.nanoseconds);
    file_->time_kinds.push_back(stamp.kind);
    file_->lines.push_back(rows().line());
    for (std::size_t field = 0; field < kBarFields; ++field) {
      if (fields_[field]) file_->fields[field].push_back(bar[field]);
    }
    for (std::size_t i = 0; i < file_->extras.size(); ++i)
      file_->extras[i].values.push_back(extra(columns().extras[i]));
  }

  [[nodiscard]] double extra(std::size_t column) const {
    if (const FrameColumn* values = rows().typed(column)) return values->number(rows().frame_row());
    const std::string_view cell = rows().cell(column);
    if (const std::optional<double> value = parse_formatted(cell, mark_)) return *value;
    if (cell.ends_with('%')) {
      if (const auto percent = parse_formatted(cell.substr(0, cell.size() - 1), mark_)) return *percent / 100;
    }
    if (const std::optional<double> truth = parse_truth(cell)) return *truth;
    if (!means_missing(cell))
      fail(fmt::format("{} in column {} {}", excerpt(cell), excerpt(columns().header[column]),
                       why_not_formatted(cell)));
    return NAN;
  }

  /// Without both the close and the adjusted close, no price of the bar can be scaled.
  void adjust(BarFields& bar, double adjusted) {
    if (adjusted == bar[kCloseField]) return;
    const double close = bar[kCloseField];
    const double ratio = adjusted > 0 ? adjusted / close : NAN;
    if (!std::isnan(ratio) && !std::isnormal(ratio))
      fail("the adjusted close is out of all proportion to the close");
    for (std::size_t field = 0; field < kCloseField; ++field) {
      // A high that was the close must not be rounded to below it.
      bar[field] = bar[field] == close && !std::isnan(ratio) ? adjusted : bar[field] * ratio;
    }
    bar[kCloseField] = adjusted > 0 ? adjusted : NAN;
    file_->was_adjusted = true;
  }

  /// Leaves NaN for each price that is to be filled.
  bool keeps_bad(BarFields& bar, double adjusted) {
    const auto prices = std::span(bar).first(kVolumeField);
    const auto negative = std::ranges::find_if(prices, [](double price) { return price < 0; });
    if (options_.bad_prices == BadPrices::kRefuse) {
      // In a frame, a bad open, high or low fails only the sweeps that read it.
      if (table_.source.in_memory() && bar[kCloseField] > 0 && adjusted > 0) return true;
      if (negative != prices.end()) fail_negative(static_cast<std::size_t>(negative - prices.begin()));
      require_only_rounding(bar, adjusted);
      file_->rounded_to_zero.add(rows().line());
    } else {
      file_->bad.add(rows().line());
      if (negative != prices.end()) file_->negative.add(rows().line());
    }
    std::ranges::replace_if(prices, [](double price) { return price <= 0; }, NAN);
    return options_.bad_prices != BadPrices::kDrop;
  }

  void require_only_rounding(const BarFields& bar, double adjusted) const {
    const auto is_bad = [](double price) { return std::isnan(price) || price == 0; };
    if (is_bad(bar[kCloseField])) fail_price(kCloseField);
    if (adjusted < 0) fail_negative(kAdjustedRole);
    if (is_bad(adjusted)) fail_price(kAdjustedRole);
    for (std::size_t field = 0; field < kCloseField; ++field) {
      if (is_bad(bar[field]) && !is_rounded_to_zero(cell_of(field), bar[kCloseField])) fail_price(field);
    }
  }

  void check_shape() const {
    const auto cells = rows().text().cells();
    if (rows().text().has_open_quote()) fail("a quote is never closed; the file may be truncated");
    if (cells.size() < columns().fewest_cells) {
      fail(fmt::format("expected {} columns, found {} in the row that starts {}; the file may be truncated",
                       columns().fewest_cells, cells.size(), excerpt(cells.front())));
    }
    const auto surplus = cells.subspan(std::min(cells.size(), columns().most_cells));
    if (!std::ranges::all_of(surplus, &std::string_view::empty)) {
      fail(fmt::format("expected {} columns, found {}; a value that holds the separator needs quotes",
                       columns().most_cells, cells.size()));
    }
  }

  void check_twins() const {
    for (const auto& [used, twin] : columns().twins) {
      if (rows().cell(used) != rows().cell(twin)) {
        fail({fmt::format("columns {} and {} are both named {} but differ, and a sweep takes one instrument",
                          used + 1, twin + 1, excerpt(columns().header[used])),
              pass_columns("open=N,high=N,low=N,close=N,volume=N")});
      }
    }
  }

  std::string_view time_text(std::size_t column) {
    const Column clock_column = columns().time_of_day;
    if (!clock_column) return rows().cell(column);
    const std::string_view clock = without_zero_fraction(rows().cell(*clock_column));
    const bool bare = is_bare_clock(clock) && clock.size() <= clock_digits_;
    joined_time_.assign(without_clock(without_zero_fraction(rows().cell(column)))).append(" ");
    joined_time_.append(bare ? clock_digits_ - clock.size() : 0, '0').append(clock);
    return joined_time_.append(bare && clock_digits_ == 2 ? "00" : "");
  }

  /// A frame's times and Unix stamps need no text.
  std::optional<Timestamp> try_time(std::size_t column) {
    const FrameColumn* values = columns().time_of_day ? nullptr : rows().typed(column);
    if (values != nullptr && values->type == FrameColumn::Type::kTimes) {
      std::optional<Timestamp> stamp = time_of_ticks(values->integers[rows().frame_row()], values->tick);
      if (stamp && values->clock.is_naive()) stamp->kind = TimeKind::kClock;
      return stamp;
    }
    if (values != nullptr && form_ == TimeForm::kEpoch) {
      if (const auto stamp = values->whole_number(rows().frame_row())) return time_of_stamp(*stamp);
    }
    return parse_timestamp(time_text(column), form_);
  }

  /// Without times, the rows' numbers keep them in order.
  Timestamp time() {
    const Column column = columns().time;
    if (!column) return {.nanoseconds = static_cast<std::int64_t>(rows().line())};
    const std::optional<Timestamp> stamp = try_time(*column);
    if (!stamp) fail_time(time_text(*column));
    return *stamp;
  }

  [[noreturn]] void fail_time(std::string_view text) const {
    if (text.empty()) fail("the time is empty");
    const std::string fault = fmt::format("the time {} is not a valid date or Unix stamp from {} to {}",
                                          excerpt(text), kFirstYear, kLastYear);
    const bool is_asked = options_.date_order != PriceOptions::DateOrder::kAuto;
    if (is_asked && form_ != TimeForm::kEpoch && form_ != TimeForm::kYearFirst) {
      fail({fault, " in the order of ", option("date_order")});
    }
    fail({fault, file_->lines.empty() ? pass_columns("time=NAME") : " in the form of the rows above"});
  }

  void adopt_zone(std::string_view name) {
    if (name.find('/') == std::string_view::npos) {
      if (!options_.file_tz.empty()) return;
      fail({fmt::format("{} after the time is no zone, or may mean several; pass ", excerpt(name)),
            option("file_tz", "ZONE")});
    }
    if (!file_->clock.zone.empty()) {
      fail(fmt::format("the time is in {}, but those above are in {}; write the times with their offsets",
                       excerpt(name), excerpt(file_->clock.zone)));
    }
    file_->clock.zone = name;
  }

  static std::string_view title(std::size_t role) {
    return role == kAdjustedRole ? "adjusted close" : kRoleNames[role];
  }

  [[noreturn]] void fail_number(std::size_t role) const {
    const std::string_view cell = cell_of(role);
    const std::string subject = fmt::format("the {} {} ", title(role), excerpt(cell));
    if (options_.decimal != PriceOptions::Decimal::kAuto && proven_mark(cell)) {
      fail({subject, "has another decimal mark than ", option("decimal"), " gives"});
    }
    fail(subject + std::string(why_not_formatted(cell)));
  }

  /// Dropping such a bar would hide a real loss, so the message does not suggest it.
  [[noreturn]] void fail_negative(std::size_t role) const {
    fail({fmt::format(
              "the {} {} is negative, but prices must be positive: a return across zero has no meaning",
              title(role), excerpt(cell_of(role))),
          role == kAdjustedRole ? Words{"; for the prices as traded pass ", option("adjust", "none")} : ""});
  }

  [[noreturn]] void fail_price(std::size_t role) const {
    const std::string_view cell = cell_of(role);
    std::string fault = fmt::format("is {}, but prices must be positive", excerpt(cell));
    if (means_missing(cell))
      fault = cell.empty() ? "is empty" : fmt::format("{} {}", excerpt(cell), why_not_real(cell));
    fail({fmt::format("the {} {}", title(role), fault), pass_either("bad_prices", "drop", "fill"),
          role == kAdjustedRole ? Words{", or ", option("adjust", "none")} : ""});
  }

  [[nodiscard]] double number(std::size_t column, std::size_t role) const {
    if (const FrameColumn* values = rows().typed(column)) {
      const double value = values->holds_numbers() ? values->number(rows().frame_row()) : INFINITY;
      if (std::isinf(value)) fail_number(role);
      return value;
    }
    const std::string_view cell = rows().cell(column);
    if (const std::optional<double> value = parse_formatted(cell, mark_)) return *value;
    if (means_missing(cell)) return NAN;
    const std::optional<double> value = role == kVolumeField ? parse_shortened(cell, mark_) : std::nullopt;
    if (!value) fail_number(role);
    return *value;
  }

  /// Brokers write -1 where nothing is traded, as for midpoints.
  double volume(std::size_t column) {
    const double value = number(column, kVolumeField);
    if (value >= 0) return value;
    if (value < 0 && value != -1) {
      fail({fmt::format("the volume {} is negative; to leave the column out pass ",
                        excerpt(cell_of(kVolumeField))),
            option("columns", "volume=")});
    }
    ++file_->empty_volumes;
    return 0;
  }

  const PriceOptions& options_;
  bool each_;
  std::size_t most_rows_;
  PriceTable table_;
  TimeForm form_;
  std::size_t clock_digits_;
  DecimalMark mark_;
  /// The fields that are read row by row, and not borrowed.
  std::array<Column, kBarFields> fields_;
  Column adjusted_;
  std::array<std::span<const double>, kBarFields> borrowed_;
  std::vector<PriceFile> files_;
  std::map<std::string, std::size_t, std::less<>> places_;
  PriceFile* file_ = nullptr;
  std::string joined_time_;
};

}  // namespace

std::vector<PriceFile> parse_bars(PriceTable table, std::size_t rows, const PriceRequest& request) {
  return BarParser(std::move(table), rows, request).parse();
}

}  // namespace headroom::io
