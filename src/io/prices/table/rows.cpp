#include "io/prices/table/rows.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "base/time_zone.hpp"
#include "io/text/text.hpp"
#include "io/text/timestamps.hpp"

namespace headroom::io {
namespace {

std::string write_time(const FrameColumn& times, std::size_t row) {
  const std::int64_t ticks = times.integers[row];
  if (ticks == std::numeric_limits<std::int64_t>::min()) return "NaT";
  const std::optional<Timestamp> stamp = time_of_ticks(ticks, times.tick);
  if (!stamp) {
    const double days = times.number(row) * static_cast<double>(times.tick) / kNanosPerDay;
    return fmt::format("about {:.0f}", 1970 + (days / 365.2425));
  }
  std::string text = iso_time(stamp->nanoseconds);
  if (times.clock.is_naive()) text.pop_back();
  return text;
}

}  // namespace

std::optional<std::int64_t> FrameColumn::whole_number(std::size_t row) const {
  if (type == Type::kIntegers) return integers[row];
  if (type != Type::kReals || reals[row] != std::trunc(reals[row]) || std::abs(reals[row]) >= 0x1p63)
    return {};
  return static_cast<std::int64_t>(reals[row]);
}

Frame::Frame(std::vector<std::string> names, std::size_t index_levels, std::size_t rows,
             std::function<FrameColumn(std::size_t)> fetch)
    : names_(std::move(names)),
      index_levels_(index_levels),
      rows_(rows),
      fetch_(std::move(fetch)),
      columns_(names_.size()) {}

const FrameColumn& Frame::fetch(std::size_t index) const {
  FrameColumn column = fetch_(index);
  const std::size_t size = column.texts.size() + column.reals.size() + column.integers.size();
  if (size != rows_) {
    throw InputError(
        fmt::format("the prices have {} rows but {} values of {}", rows_, size, excerpt(names_[index])));
  }
  return columns_[index].emplace(std::move(column));
}

std::string_view PriceRows::write(std::size_t column) const {
  const FrameColumn& values = frame_->column(column);
  if (values.type == FrameColumn::Type::kText) return trim(values.texts[row_]);
  if (values.type == FrameColumn::Type::kTimes) return written_[column] = write_time(values, row_);
  if (const auto whole = values.whole_number(row_)) return written_[column] = fmt::to_string(*whole);
  return written_[column] = std::isnan(values.reals[row_]) ? "" : fmt::to_string(values.reals[row_]);
}

}  // namespace headroom::io
