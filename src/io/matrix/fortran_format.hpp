#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headroom::io {

struct FortranField {
  std::size_t end = 0;  ///< The columns of its line, up to its own last.
  std::size_t decimals = 0;
  int scale = 0;

  /// The text as C writes it: Fortran may leave out an exponent's letter or plus sign, and scales a number
  /// that has no exponent.
  [[nodiscard]] std::string plain_number(std::string_view text) const;
};

/// A Fortran format of numbers, as (16I5), (1P,3D24.15) or (2(E12.4,1X)).
struct FortranFormat {
  std::vector<FortranField> first_line;
  /// Fortran starts these at the format's last group.
  std::vector<FortranField> later_lines;

  static std::optional<FortranFormat> parse(std::string_view text);
};

/// The text of each field in a trimmed line, where they may touch; none where it does not hold that many.
std::vector<std::string_view> split_fields(std::string_view line, std::span<const FortranField> fields);

}  // namespace headroom::io
