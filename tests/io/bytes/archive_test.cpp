#include "io/bytes/archive.hpp"

#include <gtest/gtest.h>

#include "headroom/io.hpp"
#include "io/bytes/archives.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using test::tar_of;
using test::zip_of;

const std::string kSeven = "%%MatrixMarket matrix array real general\n1 1\n7\n";

double read(const std::string& bytes, const char* name = "a") {
  return read_matrix(test::Scratch().file(name, bytes))(0, 0);
}

TEST(Archive, FindsTheMatrixOfASuiteSparseDownload) {
  const std::vector<test::Packed> files{{"m/", "", '5'},
                                        {"m/m_b.mtx", "1\n"},
                                        {"m/._m.mtx", "fork"},
                                        {"m/m.mtx", kSeven},
                                        {"m/m_notes.txt", "x"}};
  EXPECT_EQ(read(tar_of(files), "m.tar.gz"), 7);
  EXPECT_EQ(read(zip_of(files)), 7);
  EXPECT_EQ(read(zip_of({{"__MACOSX/x", ""}, {"any.csv", "8\n"}})), 8);
}

TEST(Archive, MayBeCompressedButNotNested) {
  for (const char* format : test::kCompressions) {
    EXPECT_EQ(read(test::compressed(format, tar_of({{"m", kSeven}}))), 7) << format;
    EXPECT_EQ(read(test::compressed(format, zip_of({{"m", kSeven}}))), 7) << format;
    EXPECT_ERROR(read(tar_of({{"m", test::compressed(format, kSeven)}})), InputError, "inside an archive");
  }
  EXPECT_ERROR(read(zip_of({{"m", zip_of({{"m", kSeven}})}})), InputError, "inside an archive");
}

TEST(Archive, OpensItsMembersInAnyOrder) {
  const std::vector<test::Packed> files{{"a", "first"}, {"b", std::string(1'000'000, 'b')}, {"c", "last"}};
  for (const std::string& bytes : {tar_of(files), zip_of(files)}) {
    const std::vector<io::Member> members = io::list_archive(bytes, "a");
    std::string storage;
    for (const std::size_t i : {2, 0, 1, 1, 2})
      EXPECT_TRUE(members.at(i).open(storage) == files[i].contents) << i;
  }
}

TEST(Archive, ReadsLongNamesInTar) {
  const std::string name = std::string(80, 'n') + "/" + std::string(80, 'n') + ".mtx";
  EXPECT_EQ(read(tar_of({{"@LongLink", name + '\0', 'L'}, {name, kSeven}, {"b", "1"}})), 7);
  EXPECT_EQ(read(tar_of({{"pax", "175 path=" + name + "\n", 'x'}, {name, kSeven}, {"b", "1"}})), 7);
}

TEST(Archive, NamesTheMemberAtFault) {
  EXPECT_ERROR(read(tar_of({{"m/m.csv", "1,2\n3\n"}})), InputError, "a:m/m.csv, line 2: expected 2 values");
  EXPECT_ERROR(read(zip_of({{"m\x1b.csv", ""}})), InputError, "a:m?.csv: the file is empty");
  EXPECT_ERROR(read(zip_of({{"a.npy", ""}, {"b.npy", ""}})), InputError,
               "2 files holds the matrix ('a.npy', 'b.npy')");
  EXPECT_ERROR(read(tar_of({{"m/", "", '5'}})), InputError, "holds no file");
  EXPECT_ERROR(read(zip_of({{"[Content_Types].xml", ""}})), InputError, "workbook");
}

TEST(Archive, RefusesATruncatedOrDamagedTar) {
  std::string tar = tar_of({{"m/m.mtx", kSeven}, {"m/m_b.mtx", kSeven}});
  for (const std::size_t size : {512, 520, 1024, 1100, 1540}) {
    EXPECT_ERROR(read(tar.substr(0, size)), InputError, "the tar archive is truncated") << size;
  }
  tar[1024] = 'x';
  EXPECT_ERROR(read(tar), InputError, "the tar archive is damaged");
}

TEST(Archive, ADamagedZipIsRefusedOrReadsRight) {
  const std::string zip = zip_of({{"m", kSeven}});
  int refused = 0;
  for (std::size_t at = 4; at < zip.size(); ++at) {
    std::string damaged = zip;
    damaged[at] ^= 0x41;
    for (const std::string& bytes : {damaged, zip.substr(0, at)}) {
      try {
        EXPECT_EQ(read(bytes), 7) << at;
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, zip.size());
}

}  // namespace
}  // namespace headroom
