#include "io/text/numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "io/text/text.hpp"

namespace headroom::io {
namespace {

using namespace std::string_view_literals;

constexpr std::array kThousandsMarks{" "sv, "'"sv, "\u00A0"sv, "\u202F"sv, "\u2019"sv, "\xA0"sv};

constexpr std::array kCurrencySigns{"$"sv, "\u20AC"sv, "\u00A3"sv, "\u00A5"sv, "\u20B9"sv};
constexpr std::string_view kMinusSign = "\u2212";

template <typename Number>
std::errc convert(std::string_view text, Number& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return stop == end ? error : std::errc::invalid_argument;
}

std::errc convert_real(std::string_view text, double& value) {
  const std::errc error = convert(text, value);
  if (error != std::errc::invalid_argument) return error;
  std::string from_fortran = lowercase(text);
  std::ranges::replace(from_fortran, 'd', 'e');
  return convert(from_fortran, value);
}

std::size_t count_digits(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
}

/// Moves past one thousands mark, if exactly three digits follow it.
bool skip_thousands_mark(std::string_view& text, DecimalMark decimal) {
  const auto skip = [&](std::string_view mark) {
    const bool found = text.starts_with(mark) && count_digits(text.substr(mark.size())) == 3;
    text.remove_prefix(found ? mark.size() : 0);
    return found;
  };
  return skip(decimal == DecimalMark::kPoint ? "," : ".") || std::ranges::any_of(kThousandsMarks, skip);
}

std::string_view without_currency(std::string_view text) {
  for (const std::string_view sign : kCurrencySigns) {
    if (text.starts_with(sign)) return trim(text.substr(sign.size()));
    if (!text.ends_with(sign)) continue;
    text.remove_suffix(sign.size());
    if (text.ends_with("\u00A0")) text.remove_suffix("\u00A0"sv.size());
    return trim(text);
  }
  return text;
}

/// Digits around at most one mark, as nearly every price is written, sooner than by from_chars. Up to
/// 15 digits and their power of ten are exact in FP64, so the one division rounds correctly.
std::optional<double> parse_short_decimal(std::string_view text, DecimalMark mark) {
  static constexpr std::array kPowers{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  if (text.empty() || text.size() > kPowers.size() || !is_digit(text.front())) return std::nullopt;
  std::int64_t digits = 0;
  std::size_t at = 0;
  const auto take_digits = [&] {
    for (; at < text.size() && is_digit(text[at]); ++at) digits = (digits * 10) + (text[at] - '0');
  };
  take_digits();
  if (at < text.size() && text[at] == static_cast<char>(mark)) ++at;
  const std::size_t decimals = text.size() - at;
  take_digits();
  return at == text.size() ? std::optional(static_cast<double>(digits) / kPowers[decimals]) : std::nullopt;
}

std::optional<double> parse_grouped(std::string_view text, DecimalMark mark) {
  text = without_currency(text);
  std::string plain = text.starts_with(kMinusSign) ? "-" : "";
  text.remove_prefix(plain.empty() ? 0 : kMinusSign.size());
  const auto take = [&](std::size_t length) {
    plain += text.substr(0, length);
    text.remove_prefix(length);
  };
  take(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
  const std::size_t leading = count_digits(text);
  const bool may_group = leading >= 1 && leading <= 3 && text.front() != '0';
  take(leading);
  // India groups by two above the thousands: 1,23,45,678.
  while (may_group && leading <= 2 && mark == DecimalMark::kPoint && text.starts_with(',') &&
         count_digits(text.substr(1)) == 2 && text.substr(3).starts_with(',')) {
    text.remove_prefix(1);
    take(2);
  }
  while (may_group && skip_thousands_mark(text, mark)) take(3);
  if (text.starts_with(static_cast<char>(mark))) {
    take(1);
    plain.back() = '.';
  } else if (text.starts_with('.')) {
    return std::nullopt;
  }
  take(text.size());
  return parse_real(plain);
}

}  // namespace

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  return convert(text, value) == std::errc{} ? std::optional(value) : std::nullopt;
}

std::int64_t require_integer(std::string_view text, std::string_view name, std::int64_t least,
                             std::int64_t most, const std::filesystem::path& path, std::size_t line) {
  const std::optional<std::int64_t> value = parse_integer(text);
  if (value && *value >= least && *value <= most) return *value;
  refuse(path, line,
         fmt::format("the {} {} is not a whole number from {} to {}", name, excerpt(text), least, most));
}

std::optional<double> parse_real(std::string_view text) {
  double value = 0;
  return convert_real(text, value) == std::errc{} && std::isfinite(value) ? std::optional(value)
                                                                          : std::nullopt;
}

std::string_view why_not_real(std::string_view text) {
  double value = 0;
  const std::errc error = convert_real(text, value);
  if (error == std::errc::result_out_of_range) return "is outside the range of FP64";
  if (error != std::errc{} || std::isfinite(value)) return kNotANumber;
  return std::isnan(value) ? "is NaN, not a finite number" : "is infinite, not a finite number";
}

std::optional<double> parse_formatted(std::string_view text, DecimalMark mark) {
  if (const std::optional<double> value = parse_short_decimal(text, mark)) return value;
  if (double value = 0;
      mark == DecimalMark::kPoint && convert(text, value) == std::errc{} && std::isfinite(value)) {
    return value;
  }
  return parse_grouped(text, mark);
}

bool is_formatted_number(std::string_view text) {
  return parse_formatted(text, DecimalMark::kPoint) || parse_formatted(text, DecimalMark::kComma);
}

std::optional<double> parse_shortened(std::string_view text, DecimalMark mark) {
  const std::size_t suffix = text.empty() ? std::string_view::npos : "KMB"sv.find(text.back());
  if (suffix == std::string_view::npos) return std::nullopt;
  constexpr std::array kExponents{"e3"sv, "e6"sv, "e9"sv};
  return parse_formatted(fmt::format("{}{}", text.substr(0, text.size() - 1), kExponents[suffix]), mark);
}

std::optional<double> parse_truth(std::string_view text) {
  const std::string word = lowercase(text);
  return word == "true" || word == "false" ? std::optional(word == "true" ? 1.0 : 0.0) : std::nullopt;
}

bool means_missing(std::string_view text) {
  constexpr std::array<std::string_view, 10> kWords{"",    "-",  ".",   "null", "none",
                                                    "nan", "na", "n/a", "#n/a", "<na>"};
  return std::ranges::count(kWords, lowercase(text)) > 0;
}

std::string_view why_not_formatted(std::string_view text) {
  return proven_mark(text) ? "has another decimal mark than the numbers before it" : why_not_real(text);
}

std::optional<DecimalMark> proven_mark(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  const bool point = parse_formatted(text, DecimalMark::kPoint).has_value();
  if (point == parse_formatted(text, DecimalMark::kComma).has_value()) return std::nullopt;
  return point ? DecimalMark::kPoint : DecimalMark::kComma;
}

bool has_doubtful_comma(std::string_view text) {
  return text.find(',') != std::string_view::npos && parse_formatted(text, DecimalMark::kComma) &&
         parse_formatted(text, DecimalMark::kPoint);
}

std::string doubtful_comma_cause(std::string_view text) {
  return fmt::format("the number {} is ambiguous: no row shows whether its comma marks decimals or thousands",
                     excerpt(text));
}

}  // namespace headroom::io
