#include "io/stored/shard_records.hpp"

#include <zlib.h>

#include "headroom/error.hpp"

namespace headroom::io {
namespace {

std::uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace

std::string RecordWriter::sealed() const {
  return RecordWriter().value<std::uint64_t>(bytes_.size()).value(checksum(bytes_)).contents() + bytes_;
}

std::optional<RecordReader> RecordReader::record() {
  if (rest_.size() < sizeof(std::uint64_t) + sizeof(std::uint32_t)) return std::nullopt;
  RecordReader ahead = *this;
  const auto length = ahead.value<std::uint64_t>();
  const auto expected = ahead.value<std::uint32_t>();
  // After a power cut a file can end in zeros, which would pass for empty records.
  if (length == 0 || length > ahead.bytes_left()) return std::nullopt;
  const std::string_view contents = ahead.take(length, 1);
  if (checksum(contents) != expected) return std::nullopt;
  rest_ = ahead.rest_;
  return RecordReader(contents, name_);
}

void RecordReader::throw_damaged() const { throw InputError(name_ + ": the file is truncated or damaged"); }

std::string_view RecordReader::take(std::uint64_t count, std::size_t size) {
  if (count > rest_.size() / size) throw_damaged();
  const std::string_view taken = rest_.substr(0, count * size);
  rest_.remove_prefix(taken.size());
  return taken;
}

}  // namespace headroom::io
