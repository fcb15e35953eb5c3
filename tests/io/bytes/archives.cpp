#include "io/bytes/archives.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <memory>
#include <stdexcept>

namespace headroom::test {
namespace {

std::string written(const char* format, const char* filter, const std::vector<Packed>& files) {
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const auto require = [](bool done) {
    if (!done) throw std::runtime_error("libarchive cannot write the test's input");
  };
  const auto append = [](archive*, void* to, const void* data, std::size_t size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  require(archive_write_set_format_by_name(writer.get(), format) == ARCHIVE_OK);
  require(filter == nullptr || archive_write_add_filter_by_name(writer.get(), filter) == ARCHIVE_OK);
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  require(archive_write_open(writer.get(), &bytes, nullptr, append, nullptr) == ARCHIVE_OK);
  for (const Packed& file : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), file.name.c_str());
    archive_entry_set_filetype(entry.get(), file.name.ends_with('/') ? AE_IFDIR : AE_IFREG);
    archive_entry_set_size(entry.get(), std::ssize(file.contents));
    require(archive_write_header(writer.get(), entry.get()) == ARCHIVE_OK);
    if (!file.contents.empty()) archive_write_data(writer.get(), file.contents.data(), file.contents.size());
  }
  require(archive_write_close(writer.get()) == ARCHIVE_OK);
  return bytes;
}

}  // namespace

std::string tar_of(const std::vector<Packed>& files) {
  constexpr std::size_t kBlock = 512;
  std::string archive;
  for (const auto& [name, contents, type] : files) {
    std::string header(kBlock, '\0');
    name.copy(header.data(), 100);
    fmt::format_to(&header[124], "{:011o}", contents.size());
    fmt::format_to(&header[148], "{:8}{}", "", type);
    fmt::format_to(&header[257], "ustar{}00", '\0');
    unsigned sum = 0;
    for (const unsigned char byte : header) sum += byte;
    fmt::format_to(&header[148], "{:06o}{}", sum, '\0');
    archive += header + contents + std::string((kBlock - contents.size() % kBlock) % kBlock, '\0');
  }
  return archive + std::string(2 * kBlock, '\0');
}

std::string zip_of(const std::vector<Packed>& files) { return written("zip", nullptr, files); }

std::string compressed(const std::string& format, const std::string& contents) {
  return written("raw", format.c_str(), {{"", contents}});
}

}  // namespace headroom::test
