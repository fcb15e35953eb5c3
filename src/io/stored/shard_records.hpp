// The bytes of a shard: records with a length and a checksum, made of little-endian numbers and lists.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace headroom::io {

static_assert(std::endian::native == std::endian::little);

class RecordWriter {
 public:
  template <class T>
  RecordWriter& value(const T& plain) {
    bytes_.append(reinterpret_cast<const char*>(&plain), sizeof plain);
    return *this;
  }

  template <class List>
  RecordWriter& list(const List& items) {
    const auto bytes = std::as_bytes(std::span(items));
    value<std::uint64_t>(items.size());
    if (!bytes.empty()) bytes_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return *this;
  }

  [[nodiscard]] const std::string& contents() const { return bytes_; }
  /// The contents, after their length and checksum.
  [[nodiscard]] std::string sealed() const;

 private:
  std::string bytes_;
};

/// Reading past the end throws InputError, with the file's name.
class RecordReader {
 public:
  RecordReader(std::string_view bytes, std::string name) : rest_(bytes), name_(std::move(name)) {}

  template <class T>
  T value() {
    T plain{};
    std::memcpy(&plain, take(1, sizeof plain).data(), sizeof plain);
    return plain;
  }

  template <class T>
  std::vector<T> list() {
    const std::string_view bytes = take(value<std::uint64_t>(), sizeof(T));
    std::vector<T> items(bytes.size() / sizeof(T));
    if (!items.empty()) std::memcpy(items.data(), bytes.data(), bytes.size());
    return items;
  }

  /// An enumeration of one byte.
  template <class T>
  T choice(T last) {
    const auto number = value<std::uint8_t>();
    if (number > static_cast<std::uint8_t>(last)) throw_damaged();
    return static_cast<T>(number);
  }

  std::string text() { return std::string(take(value<std::uint64_t>(), 1)); }

  /// The sealed record that comes next. None, and nothing is consumed, where it is torn or damaged.
  std::optional<RecordReader> record();

  [[nodiscard]] std::size_t bytes_left() const { return rest_.size(); }
  [[noreturn]] void throw_damaged() const;

 private:
  std::string_view take(std::uint64_t count, std::size_t size);

  std::string_view rest_;
  std::string name_;
};

}  // namespace headroom::io
