// The price reader's messages, and the places in a file that they name.
#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "headroom/message.hpp"

namespace headroom::io {

/// A message, put together from text, options and other words: {"pass ", option("decimal", "comma")}.
struct Words : Message {
  Words(const char* text) : Message{{std::string(text)}} {}
  Words(std::string text) : Message{{std::move(text)}} {}
  Words(OptionName option) : Message{{std::move(option)}} {}
  Words(std::initializer_list<Words> pieces);
};

using Notes = std::vector<Words>;

inline OptionName option(std::string name, std::string value = "") {
  return {std::move(name), std::move(value)};
}

/// "; pass --name first or --name second"
Words pass_either(const char* name, const char* first, const char* second);

/// The first few of the user's names, each in quotes.
std::string list_names(std::span<const std::string> names);

/// Where some bars come from.
struct PriceSource {
  std::filesystem::path path;  ///< Empty for a frame in memory.
  /// A format without lines, as JSON, is read as a table with a header line and a line for each bar.
  bool counts_bars = false;

  [[nodiscard]] bool in_memory() const { return path.empty(); }
  /// "line 5", or "bar 4" in JSON.
  [[nodiscard]] std::string place(std::size_t line) const;
  /// "a.csv, line 5".
  [[nodiscard]] std::string path_and_place(std::size_t line) const;
  [[noreturn]] void refuse(const Words& cause) const;
  [[noreturn]] void refuse_at(std::size_t line, const Words& cause) const;
};

}  // namespace headroom::io
