// Keeps a command's output off its own input.
#pragma once

#include <filesystem>
#include <string>

#include "headroom/error.hpp"

namespace headroom::cli {

/// It sees through links, and compares files that do not exist yet too. An empty name matches nothing.
inline bool is_same_file(const std::string& a, const std::string& b) {
  if (a.empty() || b.empty()) return false;
  std::error_code missing;
  return std::filesystem::equivalent(a, b, missing) ||
         std::filesystem::absolute(a).lexically_normal() == std::filesystem::absolute(b).lexically_normal();
}

/// `contents` names what `input` holds, as "the matrix".
inline void require_spared(const std::string& input, const std::string& contents, const std::string& output) {
  if (is_same_file(input, output)) throw InputError("writing " + output + " would replace " + contents);
}

}  // namespace headroom::cli
