#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace headroom::io {

bool is_json(std::string_view text);

struct JsonTable {
  /// A header line, blank where the bars are arrays, and a line for each bar.
  std::string csv;
  /// The time zone, where a schema names one.
  std::string zone;
};

/// Rewrites decoded JSON or JSON Lines that hold one table of bars; `path` is for messages.
JsonTable table_of_json(std::string_view text, const std::filesystem::path& path);

}  // namespace headroom::io
