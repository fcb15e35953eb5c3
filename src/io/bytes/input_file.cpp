#include "io/bytes/input_file.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "headroom/error.hpp"
#include "io/bytes/input_stream.hpp"
#include "io/bytes/mapped_file.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::io {
namespace {

constexpr std::size_t kLeastMappedBytes = 1U << 16U;

[[noreturn]] void throw_unreadable(const std::string& name, int error) {
  throw InputError(fmt::format("{}: {}", name, std::generic_category().message(error)));
}

struct Inflated {
  HostBuffer<char> memory;
  std::size_t size = 0;
};

// What the file did not announce goes into further blocks, since growing one would copy it again and again.
Inflated read_stream(InputStream& stream, std::size_t announced, const std::string& name) {
  constexpr std::size_t kChunk = 1U << 16U;
  constexpr std::size_t kLargestLaterBlock = 32U << 20U;
  const char* place = stream.compression() == Compression::kGzip ? "gzip trailer" : "header";
  std::vector<HostBuffer<char>> blocks{
      {announced + kChunk, fmt::format("{}, at the size that its {} gives,", name, place)}};
  std::size_t size = stream.fill(blocks.back().span());
  for (std::size_t room = blocks.back().size(); size == room; room += blocks.back().size()) {
    require_host_memory(static_cast<double>(size), name);  // Joining the blocks takes as much again.
    size += stream.fill(blocks.emplace_back(std::min(size, kLargestLaterBlock), name).span());
  }
  if (blocks.size() == 1) return {blocks.front(), size};
  Inflated whole{.memory{size, name}};
  for (HostBuffer<char>& block : blocks) {
    const std::size_t count = std::min(block.size(), size - whole.size);
    std::copy_n(block.data(), count, whole.memory.data() + whole.size);
    whole.size += count;
    block = {};
  }
  return whole;
}

/// The block has the file's very size, so that a sanitizer sees any read past its end.
std::string_view read_small(int descriptor, std::vector<char>& block, const std::string& name) {
  const ssize_t count = pread(descriptor, block.data(), block.size(), 0);
  if (count < 0) throw_unreadable(name, errno);
  return {block.data(), static_cast<std::size_t>(count)};
}

}  // namespace

InputFile::InputFile(const std::filesystem::path& path) : name_(path.string()) {
  InputStream stream(path);
  const int descriptor = stream.descriptor();
  struct stat status{};
  fstat(descriptor, &status);
  const auto size = static_cast<std::size_t>(status.st_size);
  const bool regular = S_ISREG(status.st_mode) && size > 0;
  const bool plain = regular && stream.compression() == Compression::kNone;
  const bool small = size < kLeastMappedBytes;
  const auto mapped = plain && !small ? std::make_shared<MappedFile>(descriptor, status, name_) : nullptr;
  if (plain && small) {
    const auto block = std::make_shared<std::vector<char>>(size);
    memory_ = block;
    bytes_ = read_small(descriptor, *block, name_);
  } else if (mapped && !mapped->bytes().empty()) {
    memory_ = mapped;
    mapped_ = mapped.get();
    bytes_ = mapped->bytes();
  } else {
    const std::size_t announced = regular ? announced_size(stream.compression(), descriptor, size) : 0;
    const auto text = std::make_shared<Inflated>(read_stream(stream, announced, name_));
    memory_ = text;
    bytes_ = {text->memory.data(), text->size};
  }
  if (bytes_.empty()) throw InputError(fmt::format("{}: the file is empty", name_));
}

void InputFile::require_unchanged() const {
  if (mapped_ != nullptr) mapped_->require_unchanged();
}

}  // namespace headroom::io
