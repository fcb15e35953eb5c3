#include "io/bytes/libarchive.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <new>

#include "headroom/error.hpp"
#include "io/text/text.hpp"
#include "runtime/host_module.hpp"

namespace headroom::io {

const Libarchive& libarchive() {
  static const auto* const library = static_cast<const Libarchive*>(
      open_host_module({.file = "libheadroom_archive.so",
                        .library = "libarchive",
                        .need = "tar, zip, zstd, xz and bzip2 files need libarchive."}));
  return *library;
}

ArchiveHandle new_archive_handle() {
  ArchiveHandle handle(libarchive().read_new(), libarchive().read_free);
  if (!handle) throw std::bad_alloc();
  return handle;
}

std::string failure_of(archive* handle, const std::filesystem::path& path) {
  const char* text = libarchive().error_string(handle);
  std::string failure = lowercase(text == nullptr ? "" : text);
  // zstd reports a lack of memory only in its message.
  if (libarchive().error_number(handle) == ENOMEM || failure.ends_with("not enough memory"))
    throw MachineError(fmt::format("too little memory to unpack {}", path.string()));
  return failure;
}

}  // namespace headroom::io
