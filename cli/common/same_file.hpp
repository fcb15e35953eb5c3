// Checks the names of the files that a command writes.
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

/// Refuses a name that promises another format than `ending`, the one written. Any other name will do.
inline void require_fitting_name(const std::string& path, std::string_view ending,
                                 const std::string& reason) {
  for (const char* known : {".csv", ".json", ".html", ".parquet", ".feather", ".xlsx", ".npy", ".npz", ".pt",
                            ".pth", ".gz", ".zst", ".xz", ".bz2", ".zip"}) {
    if (known != ending && path.ends_with(known)) throw InputError("cannot write " + path + ": " + reason);
  }
}

}  // namespace headroom::cli
