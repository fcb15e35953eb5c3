// What a name for an output stands for.
#pragma once

#include <filesystem>
#include <optional>

namespace headroom::io {

struct Destination {
  /// The path with its symbolic links followed, even if the last one dangles.
  std::filesystem::path path;
  /// A device, a pipe, or a file that a process holds open. It is added to, and never replaced.
  bool is_stream = false;
  /// Set if the name is one of this process's descriptors, as /dev/stdout and /dev/fd/3 are.
  std::optional<int> descriptor;

  [[nodiscard]] bool is_standard_output() const;
};

Destination destination_of(const std::filesystem::path& name);

/// Throws InputError where something has this name and may not be written: a folder, a read-only file, or
/// another user's that grants no such right.
void require_permission(const std::filesystem::path& name);

/// Throws MachineError for a full disk, and InputError for any other `errno`.
[[noreturn]] void refuse_output(const std::filesystem::path& name, int error);

}  // namespace headroom::io
