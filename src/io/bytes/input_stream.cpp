#include "io/bytes/input_stream.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <system_error>
#include <utility>

#include "io/bytes/libarchive.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

constexpr std::size_t kPieceBytes = 1U << 16U;

}  // namespace

/// The bytes as they are stored, a piece at a time.
class InputStream::Source {
 public:
  explicit Source(const std::filesystem::path& path)
      : path_(path), file_(fopen(path.c_str(), "rbe"), fclose) {
    if (!file_) refuse(path_, std::generic_category().message(errno));
  }

  /// Empty at the end.
  std::string_view peek() {
    if (piece_.empty() && !exhausted_) {
      piece_ = {buffer_.data(), fread(buffer_.data(), 1, buffer_.size(), file_.get())};
      if (ferror(file_.get()) != 0) refuse(path_, std::generic_category().message(errno));
      exhausted_ = piece_.empty();
    }
    return piece_;
  }

  void skip(std::size_t bytes) {
    piece_.remove_prefix(bytes);
    position_ += bytes;
  }

  /// Valid until the next.
  std::string_view take() {
    const std::string_view piece = peek();
    skip(piece.size());
    return piece;
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }
  [[nodiscard]] std::size_t position() const { return position_; }

  /// A decoder that asked for more than there is has met a truncated file.
  [[noreturn]] void refuse_as(Compression compression) const {
    refuse(path_,
           fmt::format("the {} archive is {}", name_of(compression), exhausted_ ? "truncated" : "damaged"));
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::string buffer_ = std::string(kPieceBytes, '\0');
  std::string_view piece_;
  std::size_t position_ = 0;
  bool exhausted_ = false;
};

class InputStream::Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// The next inflated bytes, valid until the next. Empty at the end.
  virtual std::string_view take() = 0;
};

namespace {

/// libarchive's gzip filter compares neither the checksum nor the length, so a damaged file would pass.
class ZlibDecoder final : public InputStream::Decoder {
 public:
  explicit ZlibDecoder(InputStream::Source& source) : source_(source) {
    constexpr int kGzipOnly = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
  }
  ~ZlibDecoder() override { inflateEnd(&stream_); }

  std::string_view take() override {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer_.data());
    stream_.avail_out = kPieceBytes;
    while (stream_.avail_out > 0 && (in_member_ || find_member())) {
      const std::string_view packed = source_.peek();
      stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
      stream_.avail_in = packed.size();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      source_.skip(packed.size() - stream_.avail_in);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && status != Z_STREAM_END) source_.refuse_as(Compression::kGzip);
      in_member_ = status == Z_OK;
    }
    return {buffer_.data(), kPieceBytes - stream_.avail_out};
  }

 private:
  /// Only zeros, with which tar pads its blocks, may follow a member without being another.
  bool find_member() {
    while (source_.peek().starts_with('\0')) source_.skip(1);
    inflateReset(&stream_);
    return !source_.peek().empty();
  }

  InputStream::Source& source_;
  z_stream stream_{};
  std::string buffer_ = std::string(kPieceBytes, '\0');
  bool in_member_ = false;
};

class LibarchiveDecoder final : public InputStream::Decoder {
 public:
  LibarchiveDecoder(InputStream::Source& source, Compression compression)
      : source_(source), compression_(compression) {
    support_filter();
    library_.support_raw(handle_.get());
    library_.support_empty(handle_.get());
    require(library_.read_open(handle_.get(), this, nullptr, supply, nullptr) == ARCHIVE_OK);
    const int layers = library_.filter_count(handle_.get()) - 1;
    if (layers > 1) refuse(source_.path(), "the file is compressed twice; unpack it once");
    require(layers == 1);
    archive_entry* entry = nullptr;
    const int status = library_.read_next_header(handle_.get(), &entry);
    require(status == ARCHIVE_OK || status == ARCHIVE_EOF);
    empty_ = status == ARCHIVE_EOF;
  }

  std::string_view take() override {
    const void* data = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    const int status = empty_ ? ARCHIVE_EOF : library_.read_data_block(handle_.get(), &data, &size, &offset);
    if (status == ARCHIVE_OK) return {static_cast<const char*>(data), size};
    require(status == ARCHIVE_EOF);
    // The bzip2 filter stops without a word at a later stream whose start is cut or damaged.
    require(std::cmp_equal(library_.filter_bytes(handle_.get(), -1), source_.position()) &&
            source_.peek().empty());
    return {};
  }

 private:
  /// A libarchive that was built without a format's library answers with a warning, and would run a program.
  void support_filter() {
    auto support = library_.support_zstd;
    if (compression_ == Compression::kXz) support = library_.support_xz;
    if (compression_ == Compression::kBzip2) support = library_.support_bzip2;
    if (support(handle_.get()) == ARCHIVE_OK) return;
    refuse(source_.path(), fmt::format("this system's libarchive was built without {}; unpack the file first",
                                       name_of(compression_)));
  }

  static la_ssize_t supply(archive* /*handle*/, void* decoder, const void** data) noexcept {
    auto& self = *static_cast<LibarchiveDecoder*>(decoder);
    try {
      const std::string_view piece = self.source_.take();
      *data = piece.data();
      return std::ssize(piece);
    } catch (...) {
      self.read_error_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  void require(bool sound) const {
    if (read_error_) std::rethrow_exception(read_error_);
    if (sound) return;
    if (failure_of(handle_.get(), source_.path()).find("too much memory") != std::string::npos)
      refuse(source_.path(), "the zstd archive has a window of more than 128 MiB (--long); unpack it first");
    source_.refuse_as(compression_);
  }

  const Libarchive& library_ = libarchive();
  InputStream::Source& source_;
  Compression compression_;
  std::exception_ptr read_error_;
  ArchiveHandle handle_ = new_archive_handle();
  bool empty_ = false;
};

}  // namespace

InputStream::InputStream(const std::filesystem::path& path)
    : source_(std::make_unique<Source>(path)), compression_(compression_of(source_->peek())) {
  if (compression_ == Compression::kGzip) {
    decoder_ = std::make_unique<ZlibDecoder>(*source_);
  } else if (compression_ != Compression::kNone) {
    decoder_ = std::make_unique<LibarchiveDecoder>(*source_, compression_);
  }
}

InputStream::~InputStream() = default;

int InputStream::descriptor() const { return source_->descriptor(); }

std::size_t InputStream::fill(std::span<char> block) {
  std::size_t size = 0;
  while (size < block.size() && !ended_) {
    if (pending_.empty()) pending_ = decoder_ ? decoder_->take() : source_->take();
    ended_ = pending_.empty();
    const std::size_t count = pending_.copy(&block[size], block.size() - size);
    pending_.remove_prefix(count);
    size += count;
  }
  return size;
}

}  // namespace headroom::io
