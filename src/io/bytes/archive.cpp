#include "io/bytes/archive.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <memory>

#include "io/bytes/archive_reader.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

constexpr std::size_t kMostNamesShown = 5;

bool is_zip(std::string_view bytes) { return bytes.starts_with("PK\x03\x04"); }

/// Old tars have no signature but their first header's checksum. Asking libarchive would load it every time.
bool is_tar(std::string_view bytes) {
  constexpr std::size_t kBlock = 512;
  constexpr std::size_t kChecksum = 148;
  constexpr std::size_t kChecksumBytes = 8;
  std::string header(bytes.substr(0, kBlock));
  if (header.size() < kBlock || header.find('\0') == std::string::npos) return false;
  header.replace(kChecksum, kChecksumBytes, kChecksumBytes, ' ');
  unsigned sum = 0;
  for (const unsigned char byte : header) sum += byte;
  const std::string_view digits = trim(bytes.substr(kChecksum, kChecksumBytes));
  unsigned stated = 0;
  std::from_chars(digits.begin(), digits.end(), stated, 8);
  return stated == sum;
}

bool is_clutter(const Member& member) {
  const std::string file = std::filesystem::path(member.name).filename();
  return file.empty() || file.starts_with('.') || member.name.starts_with("__MACOSX/");
}

bool marks_a_workbook(const Member& member) {
  return member.name == "[Content_Types].xml" || member.name == "META-INF/manifest.xml";
}

}  // namespace

std::filesystem::path Member::path_in(const std::filesystem::path& archive) const {
  return fmt::format("{}:{}", archive.string(), printable(name));
}

bool is_archive(std::string_view bytes) { return is_zip(bytes) || is_tar(bytes); }

std::vector<Member> list_archive(std::string_view bytes, const std::filesystem::path& path) {
  using Format = ArchiveReader::Format;
  const auto reader =
      std::make_shared<ArchiveReader>(bytes, is_zip(bytes) ? Format::kZip : Format::kTar, path);
  std::vector<Member> members;
  for (const ArchiveReader::Entry& entry : reader->entries()) {
    members.push_back({.name = entry.name, .open = [reader, entry](std::string& storage) {
                         return reader->contents(entry, storage);
                       }});
  }
  std::erase_if(members, is_clutter);
  if (members.empty()) refuse(path, "the archive holds no file");
  if (std::ranges::any_of(members, marks_a_workbook)) {
    refuse(path, "this is a workbook (.xlsx or .ods); export its data as CSV");
  }
  return members;
}

void refuse_archive(const std::filesystem::path& path, std::span<const Member> members,
                    std::string_view wanted) {
  std::string names;
  for (const Member& member : members.first(std::min(members.size(), kMostNamesShown))) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", excerpt(member.name));
  }
  refuse(path,
         fmt::format("cannot tell which of the archive's {} files holds {} ({}{}); unpack it and name one",
                     members.size(), wanted, names, members.size() > kMostNamesShown ? ", ..." : ""));
}

}  // namespace headroom::io
