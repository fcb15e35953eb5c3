#include "io/bytes/destination.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "headroom/error.hpp"
#include "io/text/numbers.hpp"

namespace headroom::io {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // The kernel's own limit.

/// The links in such a folder stand for open files, whatever their text says.
bool lists_descriptors(const fs::path& folder) {
  struct statfs system{};
  return folder.filename() == "fd" && statfs(folder.c_str(), &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC;
}

std::optional<int> own_descriptor(const fs::path& folder, const fs::path& name) {
  std::error_code ignored;
  if (folder != fs::canonical("/proc/self/fd", ignored) &&
      folder != fs::canonical("/proc/thread-self/fd", ignored)) {
    return std::nullopt;
  }
  const auto number = parse_integer(name.string());
  return number && std::in_range<int>(*number) ? static_cast<int>(*number) : -1;
}

[[noreturn]] void refuse_because(const fs::path& name, std::string_view cause) {
  throw InputError(fmt::format("cannot write {}: {}", name.string(), cause));
}

}  // namespace

bool Destination::is_standard_output() const {
  struct stat own{};
  struct stat standard{};
  return descriptor && fstat(*descriptor, &own) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
         own.st_dev == standard.st_dev && own.st_ino == standard.st_ino;
}

Destination destination_of(const fs::path& name) {
  std::error_code ignored;
  fs::path path = name;
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path folder = fs::canonical(path.has_parent_path() ? path.parent_path() : ".", ignored);
    if (lists_descriptors(folder))
      return {.path = path, .is_stream = true, .descriptor = own_descriptor(folder, path.filename())};
    if (!fs::is_symlink(path, ignored)) break;
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return {.path = path, .is_stream = fs::is_other(path, ignored)};
}

void require_permission(const fs::path& name) {
  if (name.empty()) throw InputError("cannot write a file whose name is empty");
  if (const std::optional<int> descriptor = destination_of(name).descriptor) {
    const int flags = fcntl(*descriptor, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) refuse_because(name, "it is not open for writing");
    return;
  }
  struct stat status{};
  if (stat(name.c_str(), &status) != 0) {
    if (errno == ENOENT) return;
    refuse_output(name, errno);
  }
  if (S_ISDIR(status.st_mode)) refuse_output(name, EISDIR);
  // The kernel would let root pass, but whoever took these rights away wanted the file kept.
  if ((status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0) refuse_because(name, "the file is read-only");
  if (faccessat(AT_FDCWD, name.c_str(), W_OK, AT_EACCESS) == 0) return;
  if (errno != EACCES) refuse_output(name, errno);
  refuse_because(name, status.st_uid == geteuid() ? "the file is read-only" : "the file is another user's");
}

void refuse_output(const fs::path& name, int error) {
  const std::string cause = std::generic_category().message(error);
  if (error == ENOSPC || error == EDQUOT)
    throw MachineError(fmt::format("cannot write {}: {}", name.string(), cause));
  refuse_because(name, cause);
}

}  // namespace headroom::io
