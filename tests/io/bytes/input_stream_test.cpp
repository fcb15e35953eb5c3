#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>

#include "io/bytes/archives.hpp"
#include "io/bytes/input_file.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

std::string digits(std::size_t size) {
  std::string text;
  while (text.size() < size) text += std::to_string(text.size());
  text.resize(size);
  return text;
}

class Compressed : public testing::TestWithParam<const char*> {
 protected:
  static std::string pack(const std::string& text) { return test::compressed(GetParam(), text); }

  [[nodiscard]] std::string read(const std::string& bytes) const {
    return std::string(io::InputFile(scratch_.file("a", bytes)).bytes());
  }

 private:
  test::Scratch scratch_;
};

TEST_P(Compressed, JoinsItsParts) {
  for (const std::size_t size : {0, 1, 65535, 65536, 65537, 2 * 65536 + 1, 400'000})
    EXPECT_TRUE(read(pack(digits(size)) + pack("!")) == digits(size) + '!') << size;
  EXPECT_ERROR(read(pack("")), InputError, "a: the file is empty");
}

TEST_P(Compressed, ComesThroughAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const std::string bytes = pack(digits(1000));
  ASSERT_EQ(write(ends[1], bytes.data(), bytes.size()), std::ssize(bytes));
  close(ends[1]);
  EXPECT_EQ(io::InputFile(fmt::format("/dev/fd/{}", ends[0])).bytes(), digits(1000));
  close(ends[0]);
}

TEST_P(Compressed, IsRefusedWhereverItIsCut) {
  const std::string part = pack(digits(100));
  const std::string cause = fmt::format("a: the {} archive is truncated", GetParam());
  for (std::size_t size = 1; size < part.size(); ++size) {
    if (size >= 5) {
      EXPECT_ERROR(read(part.substr(0, size)), InputError, cause) << size;
    }
    EXPECT_ERROR(read(part + part.substr(0, size)), InputError, cause) << size;
  }
}

TEST_P(Compressed, IsRefusedWithADamagedLaterPart) {
  std::string later = pack(digits(100));
  later[0] ^= 1;
  EXPECT_ERROR(read(pack("first") + later), InputError, "archive is damaged");
}

INSTANTIATE_TEST_SUITE_P(Formats, Compressed, testing::ValuesIn(test::kCompressions));

// zstd's checksum is optional, and libarchive writes none.
TEST(InputStream, DamageIsRefusedOrHarmless) {
  const test::Scratch scratch;
  for (const char* format : {"gzip", "xz", "bzip2"}) {
    const std::string part = test::compressed(format, digits(200));
    std::size_t refused = 0;
    for (std::size_t at = 5; at < 2 * part.size(); ++at) {
      std::string bytes = part + part;
      bytes[at] ^= 0x01;
      try {
        EXPECT_EQ(io::InputFile(scratch.file("a", bytes)).bytes(), digits(200) + digits(200)) << format << at;
      } catch (const InputError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, part.size()) << format;
  }
}

TEST(InputStream, GzipMayBePaddedWithZeros) {
  const std::string bytes = test::compressed("gzip", "text") + std::string(100'000, '\0');
  EXPECT_EQ(io::InputFile(test::Scratch().file("a", bytes)).bytes(), "text");
}

TEST(InputStream, RefusesWhatIsCompressedTwice) {
  const std::string bytes = test::compressed("xz", test::compressed("xz", "text"));
  EXPECT_ERROR(io::InputFile(test::Scratch().file("a", bytes)), InputError, "compressed twice");
}

}  // namespace
}  // namespace headroom
