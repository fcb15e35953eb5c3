#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headroom::io {

/// A file inside an archive, whose bytes must outlive it. Nothing is ever unpacked to disk.
struct Member {
  std::string name;
  /// The contents, kept in the given string where they have to be inflated.
  std::function<std::string_view(std::string& storage)> open;

  /// "ARCHIVE:NAME", for messages.
  [[nodiscard]] std::filesystem::path path_in(const std::filesystem::path& archive) const;
};

/// Whether the bytes are a zip or tar archive.
bool is_archive(std::string_view bytes);

/// Returns at least one file. Folders, hidden files and macOS's resource forks are left out.
std::vector<Member> list_archive(std::string_view bytes, const std::filesystem::path& path);

/// Refuses an archive in which no member stands out as `wanted`, and names its first few.
[[noreturn]] void refuse_archive(const std::filesystem::path& path, std::span<const Member> members,
                                 std::string_view wanted);

}  // namespace headroom::io
