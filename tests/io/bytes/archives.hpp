// Archives made in memory.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace headroom::test {

struct Packed {
  std::string name;
  std::string contents;
  char tar_type = '0';
};

std::string tar_of(const std::vector<Packed>& files);
std::string zip_of(const std::vector<Packed>& files);

/// `format` is one of kCompressions.
std::string compressed(const std::string& format, const std::string& contents);

inline constexpr std::array kCompressions{"gzip", "zstd", "xz", "bzip2"};

}  // namespace headroom::test
