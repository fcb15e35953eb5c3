#include "io/tensors/safetensors.hpp"

#include <gmock/gmock.h>

#include <array>
#include <string>

#include "base/random.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom::io {
namespace {

std::string file_with(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string good_file() {
  return file_with(
      R"({"__metadata__":{"format":"pt"},"a":{"dtype":"I16","shape":[2,1],"data_offsets":[1,5]},)"
      R"("b":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}}  )",
      "xabcd");
}

void expect_refusal(const std::string& contents, const std::string& cause) {
  const test::Scratch scratch;
  const auto path = scratch.file("bad.safetensors", contents);
  EXPECT_ERROR(SafetensorsFile(path), InputError, "bad.safetensors: ");
  EXPECT_ERROR(SafetensorsFile(path), InputError, cause);
}

TEST(Safetensors, ReadsPastMetadataAndUnknownTypes) {
  const test::Scratch scratch;
  const SafetensorsFile file(scratch.file("good.safetensors", good_file()));
  const Tensor& tensor = file.at("a");
  EXPECT_EQ(tensor.dtype, "I16");
  EXPECT_THAT(tensor.shape, testing::ElementsAre(2, 1));
  EXPECT_EQ(std::string(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()), "abcd");
  EXPECT_ERROR(file.at("q"), InputError, R"(no tensor "q"; the file holds ["a", "b"])");
}

TEST(Safetensors, WritesAPaddedHeaderAndThenTheData) {
  const test::Scratch scratch;
  const std::array<char, 2> bytes{'h', 'i'};
  write_safetensors(scratch.path("out"),
                    {{"x", {.dtype = "U8", .shape = {2}, .bytes = std::as_bytes(std::span(bytes))}}});
  EXPECT_EQ(test::contents_of(scratch.path("out")),
            file_with(R"({"x":{"data_offsets":[0,2],"dtype":"U8","shape":[2]}}   )", "hi"));
}

TEST(Safetensors, RefusesEveryTruncation) {
  const std::string whole = good_file();
  for (std::size_t size = 1; size < whole.size(); ++size) expect_refusal(whole.substr(0, size), "truncated");
}

TEST(Safetensors, RefusesOtherFormats) {
  expect_refusal("time,open,close\n1,2,3\n", "not a safetensors file");
  expect_refusal("PK\x03\x04 and so on", "torch.save");
  expect_refusal(file_with("{oops", ""), "not valid JSON");
}

TEST(Safetensors, RefusesEntriesThatMakeNoSense) {
  const auto entry = [](const std::string& fields) { return file_with(R"({"a":)" + fields + "}", "abcd"); };
  expect_refusal(entry("7"), "no dtype");
  expect_refusal(entry(R"({"dtype":"U8","shape":[-4],"data_offsets":[0,4]})"), "whole numbers for its shape");
  expect_refusal(entry(R"({"dtype":"U8","shape":[4],"data_offsets":[4,0]})"), "not a start and an end");
  expect_refusal(entry(R"({"dtype":"F32","shape":[4],"data_offsets":[0,4]})"),
                 "needs 16 bytes, but it has 4");
  expect_refusal(entry(R"({"dtype":"F32","shape":[4611686018427387905],"data_offsets":[0,4]})"),
                 "but it has 4");
}

TEST(Safetensors, ReadsOrRefusesAnyDamagedByte) {
  const test::Scratch scratch;
  int refused = 0;
  for (int seed = 0; seed < 500; ++seed) {
    std::string contents = good_file();
    contents[random_bits(seed, 0) % contents.size()] = static_cast<char>(random_bits(seed, 1));
    try {
      const SafetensorsFile file(scratch.file("damaged", contents));
      for (const auto& [name, tensor] : file.tensors()) EXPECT_LE(tensor.bytes.size(), 5U);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 250);
}

}  // namespace
}  // namespace headroom::io
