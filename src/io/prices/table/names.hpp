// What the names in a header say about its columns.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/io.hpp"
#include "io/prices/source.hpp"
#include "io/prices/table/rows.hpp"

namespace headroom::io {

/// What a column may hold, as PriceOptions::columns names it. The values of a bar come first, in the order of
/// every array sized kBarFields.
inline constexpr std::array<std::string_view, 10> kRoleNames{
    "open", "high", "low", "close", "volume", "adj_close", "symbol", "time", "date", "close_time"};
inline constexpr std::size_t kBarFields = 5;
inline constexpr std::size_t kOpenField = 0;
inline constexpr std::size_t kHighField = 1;
inline constexpr std::size_t kLowField = 2;
inline constexpr std::size_t kCloseField = 3;
inline constexpr std::size_t kVolumeField = 4;
inline constexpr std::size_t kAdjustedRole = 5;
inline constexpr std::size_t kSymbolRole = 6;
inline constexpr std::size_t kTimeRole = 7;
inline constexpr std::size_t kDateRole = 8;
inline constexpr std::size_t kEndRole = 9;

using Roles = std::array<Column, kRoleNames.size()>;

struct NamedColumns {
  Roles roles;
  /// A column that may hold the time of day beside the date.
  Column clock;
  /// Columns of which each might be the close, as AAPL.Close and MSFT.Close. There is then none in `roles`.
  std::vector<std::string> rival_closes;
  /// The symbol asked for is part of the columns' names.
  bool names_the_symbol = false;
};

/// Letters and digits only, in lower case: "<OPEN>", "1. Open " and "open" are one name.
std::string plain_name(std::string_view name);

bool names_an_adjusted_price(std::string_view name);

/// By the usual names. `symbol` chooses among columns that carry theirs.
NamedColumns find_named_columns(std::span<const std::string> header, std::string_view symbol);

/// The field's column whose name has what the close's has around it, as BidOpen beside BidClose.
Column find_beside_close(std::span<const std::string> header, std::size_t close, std::size_t field);

/// The column that the user means by a name or, failing that, by a number from 1 to `width`.
Column find_chosen_column(std::span<const std::string> header, std::size_t width, std::string_view choice);

/// Reads "time=Data,close=5".
std::map<std::string, std::string> parse_column_choices(std::string_view text);

/// Throws InputError for a key that is none of kRoleNames.
void require_known_roles(const PriceOptions& options);

/// "; pass --columns ...", with which every refusal of a header ends.
Words pass_columns(const char* example = "time=NAME,close=NAME");

}  // namespace headroom::io
