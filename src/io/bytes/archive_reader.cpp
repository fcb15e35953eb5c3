#include "io/bytes/archive_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <clocale>
#include <utility>

#include "io/bytes/compression.hpp"
#include "io/text/text.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::io {
namespace {

/// libarchive converts names to the thread's locale, and loses those that it cannot spell.
class Utf8Locale {
 public:
  Utf8Locale() : earlier_(uselocale(utf8())) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(earlier_); }

 private:
  static locale_t utf8() {
    static auto* const locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return locale;
  }

  locale_t earlier_;
};

}  // namespace

ArchiveReader::ArchiveReader(std::string_view bytes, Format format, std::filesystem::path path)
    : bytes_(bytes), format_(format), path_(std::move(path)) {}

void ArchiveReader::require(bool sound) const {
  if (sound) return;
  const bool truncated = failure_of(handle_.get(), path_).find("truncated") != std::string::npos;
  if (format_ == Format::kZip) refuse(path_, "the zip archive is truncated or damaged");
  refuse(path_, truncated ? "the tar archive is truncated" : "the tar archive is damaged");
}

void ArchiveReader::rewind() {
  handle_ = new_archive_handle();
  headers_read_ = 0;
  (format_ == Format::kZip ? library_.support_zip : library_.support_tar)(handle_.get());
  require(library_.read_open_memory(handle_.get(), bytes_.data(), bytes_.size()) == ARCHIVE_OK);
}

archive_entry* ArchiveReader::next_header() {
  archive_entry* header = nullptr;
  const int status = library_.read_next_header(handle_.get(), &header);
  if (status == ARCHIVE_EOF) return nullptr;
  // A warning is about a name or an attribute. The contents are checked as they are read.
  require(status == ARCHIVE_OK || status == ARCHIVE_WARN);
  ++headers_read_;
  return header;
}

std::size_t ArchiveReader::position() const { return library_.filter_bytes(handle_.get(), 0); }

ArchiveReader::Method ArchiveReader::method_of(archive_entry* header) const {
  if (format_ == Format::kTar)
    return library_.entry_sparse_count(header) == 0 ? Method::kStored : Method::kOther;
  const std::string_view name = library_.format_name(handle_.get());
  if (name.ends_with("(uncompressed)")) return Method::kStored;
  return name.ends_with("(deflation)") ? Method::kDeflated : Method::kOther;
}

ArchiveReader::Entry ArchiveReader::entry_of(archive_entry* header) const {
  const char* name = library_.entry_pathname(header);
  require(name != nullptr && library_.entry_size(header) >= 0);
  return {.name = name,
          .index = headers_read_ - 1,
          .size = static_cast<std::size_t>(library_.entry_size(header)),
          .start = position(),
          .limit = bytes_.size(),
          .encrypted = library_.entry_is_encrypted(header) != 0,
          .method = method_of(header)};
}

std::vector<ArchiveReader::Entry> ArchiveReader::entries() {
  const Utf8Locale locale;
  rewind();
  std::vector<Entry> found;
  std::size_t last_start = 0;
  while (archive_entry* header = next_header()) {
    const std::size_t start = position();
    require(start > last_start && start <= bytes_.size());
    last_start = start;
    if (!found.empty()) found.back().limit = std::min(found.back().limit, start);
    if (library_.entry_filetype(header) == AE_IFREG && library_.entry_hardlink(header) == nullptr)
      found.push_back(entry_of(header));
  }
  // libarchive does not ask for the zeros that end a tar, so one cut between two files would pass.
  if (format_ == Format::kTar &&
      std::cmp_greater_equal(library_.read_header_position(handle_.get()), bytes_.size())) {
    refuse(path_, "the tar archive is truncated");
  }
  return found;
}

std::string_view ArchiveReader::contents(const Entry& entry, std::string& storage) {
  if (entry.encrypted)
    refuse(path_, fmt::format("{} needs a password; unpack the zip archive first", excerpt(entry.name)));
  const std::size_t room = entry.limit - entry.start;
  require(entry.method != Method::kStored || entry.size <= room);
  require(entry.method != Method::kDeflated || entry.size <= kBestDeflateRatio * room);
  // A tar has no checksum to compare, so its files need no copy.
  if (format_ == Format::kTar && entry.method == Method::kStored)
    return bytes_.substr(entry.start, entry.size);
  require_host_memory(static_cast<double>(entry.size), path_.string());
  const Utf8Locale locale;
  if (entry.index < headers_read_) rewind();
  while (headers_read_ <= entry.index) require(next_header() != nullptr);
  inflate(entry, storage);
  return storage;
}

void ArchiveReader::inflate(const Entry& entry, std::string& storage) {
  storage.clear();
  storage.reserve(entry.size);
  for (int status = ARCHIVE_OK; status != ARCHIVE_EOF;) {
    const void* data = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    status = library_.read_data_block(handle_.get(), &data, &size, &offset);
    // A wrong checksum is only a warning to libarchive.
    const bool sound = status == ARCHIVE_OK || status == ARCHIVE_EOF;
    if (!sound && failure_of(handle_.get(), path_).starts_with("unsupported zip compression")) {
      refuse(path_,
             fmt::format("{} is compressed by a method that libarchive lacks; unpack the zip archive first",
                         excerpt(entry.name)));
    }
    require(sound && offset >= 0 && offset + size <= entry.size);
    // Entries that share their bytes could inflate without bound.
    require(position() <= entry.limit);
    // The holes of a sparse file are zeros.
    if (std::cmp_greater(offset, storage.size())) storage.resize(offset);
    if (size > 0) storage.append(static_cast<const char*>(data), size);
  }
  require(storage.size() == entry.size);
}

}  // namespace headroom::io
