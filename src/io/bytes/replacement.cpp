#include "io/bytes/replacement.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>

#include "io/bytes/unfinished_files.hpp"

namespace headroom::io {
namespace {

bool copy_attributes(int file, const char* earlier) {
  // The folder may have given the new file an access list that the earlier file lacks.
  fremovexattr(file, "system.posix_acl_access");
  std::string names(XATTR_LIST_MAX, '\0');
  const ssize_t length = listxattr(earlier, names.data(), names.size());
  if (length < 0) return errno == ENOTSUP;
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const char* name = names.data(); name < names.data() + length; name += std::strlen(name) + 1) {
    const ssize_t size = getxattr(earlier, name, value.data(), value.size());
    if (size < 0 || fsetxattr(file, name, value.data(), size, 0) != 0) return false;
  }
  return true;
}

Overwritten copy_over(int from, int to) {
  const off_t size = lseek(from, 0, SEEK_END);
  if (size > 0 && fallocate(to, FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP)
    return {.error = errno};
  const Uninterrupted copying;
  for (off_t done = 0; done < size;) {
    const ssize_t count = sendfile(to, from, &done, size - done);
    if (count <= 0) return {.error = count < 0 ? errno : EIO, .is_damaged = done > 0};
  }
  if (ftruncate(to, size) != 0 || fsync(to) != 0) return {.error = errno, .is_damaged = true};
  return {};
}

}  // namespace

bool take_on_identity(int file, const std::filesystem::path& earlier) {
  struct stat status{};
  return stat(earlier.c_str(), &status) == 0 && status.st_nlink == 1 &&
         fchown(file, status.st_uid, status.st_gid) == 0 && copy_attributes(file, earlier.c_str()) &&
         fchmod(file, status.st_mode & ACCESSPERMS) == 0;
}

Overwritten overwrite_with(int file, const std::filesystem::path& earlier) {
  const int target = open(earlier.c_str(), O_WRONLY | O_CLOEXEC);
  if (target < 0) return {.error = errno};
  const Overwritten outcome = copy_over(file, target);
  close(target);
  return outcome;
}

}  // namespace headroom::io
