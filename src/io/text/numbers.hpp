#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace headroom::io {

/// The whole text as a decimal integer.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// The same within a range, or else an InputError that calls it `name`.
std::int64_t require_integer(std::string_view text, std::string_view name, std::int64_t least,
                             std::int64_t most, const std::filesystem::path& path, std::size_t line);

/// The whole text as a finite number, written as C or Fortran prints it.
std::optional<double> parse_real(std::string_view text);

inline constexpr std::string_view kNotANumber = "is not a number";

/// Why parse_real() gave nothing, worded to follow the text, as kNotANumber is.
std::string_view why_not_real(std::string_view text);

enum class DecimalMark : char { kPoint = '.', kComma = ',' };

/// A finite number as a spreadsheet shows it. The other mark, a space or an apostrophe may part thousands,
/// commas also lakhs and crores, and a currency sign may stand at either end.
std::optional<double> parse_formatted(std::string_view text, DecimalMark mark);

/// Whether either mark reads it.
bool is_formatted_number(std::string_view text);

/// Web sites shorten volumes to 65.59K.
std::optional<double> parse_shortened(std::string_view text, DecimalMark mark);

/// True and False, in any case, as 1 and 0.
std::optional<double> parse_truth(std::string_view text);

/// How exporters and spreadsheets write that there is no value.
bool means_missing(std::string_view text);

/// Why parse_formatted() gave nothing under the mark of the numbers before.
std::string_view why_not_formatted(std::string_view text);

/// The mark, where the number can be read with only one.
std::optional<DecimalMark> proven_mark(std::string_view text);

/// Whether the comma may mark either decimals or thousands, as in 1,234.
bool has_doubtful_comma(std::string_view text);
std::string doubtful_comma_cause(std::string_view text);

}  // namespace headroom::io
