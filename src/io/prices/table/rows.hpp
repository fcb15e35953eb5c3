// The rows of a table of prices, whether it is text or columns that another library holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/prices.hpp"
#include "io/text/csv.hpp"

namespace headroom::io {

using Column = std::optional<std::size_t>;

struct FrameColumn {
  enum class Type : std::uint8_t { kText, kReals, kIntegers, kTimes };

  Type type = Type::kText;
  std::vector<std::string_view> texts;
  std::span<const double> reals;           ///< NaN is a missing value.
  std::span<const std::int64_t> integers;  ///< Also times, in ticks since 1970. INT64_MIN is missing.
  std::int64_t tick = 1;                   ///< In nanoseconds.
  PriceClock clock;                        ///< The clock of a column of times.

  [[nodiscard]] bool holds_numbers() const { return type == Type::kReals || type == Type::kIntegers; }
  [[nodiscard]] double number(std::size_t row) const {
    return type == Type::kReals ? reals[row] : static_cast<double>(integers[row]);
  }
  /// Returns nothing for a fraction or for text.
  [[nodiscard]] std::optional<std::int64_t> whole_number(std::size_t row) const;
};

/// A data frame, or a decoded Parquet file. Only the columns that are looked at are fetched.
class Frame {
 public:
  /// The last `index_levels` of the names are those of its index.
  Frame(std::vector<std::string> names, std::size_t index_levels, std::size_t rows,
        std::function<FrameColumn(std::size_t)> fetch);

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] std::size_t first_index_level() const { return names_.size() - index_levels_; }
  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] const FrameColumn& column(std::size_t index) const {
    const std::optional<FrameColumn>& known = columns_[index];
    return known ? *known : fetch(index);
  }

 private:
  const FrameColumn& fetch(std::size_t index) const;

  std::vector<std::string> names_;
  std::size_t index_levels_;
  std::size_t rows_;
  std::function<FrameColumn(std::size_t)> fetch_;
  mutable std::vector<std::optional<FrameColumn>> columns_;
};

/// A cursor on one row. A copy of it can scan ahead on its own.
class PriceRows {
 public:
  explicit PriceRows(CsvReader text) : text_(std::move(text)) {}
  explicit PriceRows(const Frame& frame) : text_("", ','), frame_(&frame), written_(frame.names().size()) {}

  /// Moves to the next row. Returns false at the end.
  bool next() { return frame_ == nullptr ? text_.next() : ++row_ < frame_->rows(); }
  [[nodiscard]] std::size_t line() const { return frame_ == nullptr ? text_.line() : row_ + 2; }

  /// Empty past the row's end. A frame's number or time is written out, and lasts until its column's next.
  [[nodiscard]] std::string_view cell(std::size_t column) const {
    if (frame_ != nullptr) return write(column);
    return column < text_.cells().size() ? text_.cells()[column] : std::string_view();
  }

  /// Null for text, in a file or in a frame.
  [[nodiscard]] const FrameColumn* typed(std::size_t column) const {
    if (frame_ == nullptr) return nullptr;
    const FrameColumn& values = frame_->column(column);
    return values.type == FrameColumn::Type::kText ? nullptr : &values;
  }

  [[nodiscard]] const Frame* frame() const { return frame_; }
  [[nodiscard]] std::size_t frame_row() const { return row_; }
  /// Reads the text, where there is no frame.
  [[nodiscard]] const CsvReader& text() const { return text_; }

 private:
  [[nodiscard]] std::string_view write(std::size_t column) const;

  CsvReader text_;
  const Frame* frame_ = nullptr;
  std::size_t row_ = 0;
  mutable std::vector<std::string> written_;
};

}  // namespace headroom::io
