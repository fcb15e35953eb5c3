#include "io/stored/checkpoint_file.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "headroom/error.hpp"
#include "io/bytes/destination.hpp"
#include "io/bytes/input_file.hpp"
#include "io/bytes/output_file.hpp"

namespace headroom::io {
namespace {

std::FILE* open_to_append(const std::filesystem::path& path) {
  std::error_code missing;
  if (std::filesystem::is_other(path, missing) || destination_of(path).is_standard_output())
    throw InputError(fmt::format("{} cannot be a checkpoint: it is not a plain file", path.string()));
  require_permission(path);
  return std::fopen(path.c_str(), "abe");
}

}  // namespace

CheckpointFile::CheckpointFile(const std::filesystem::path& path)
    : name_(path.string()), file_(open_to_append(path), std::fclose) {
  if (!file_) throw InputError(failure());
  // Some clusters' file systems have no locks, which is no reason to refuse them.
  if (flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw InputError(name_ + " is in use by another sweep");
}

std::optional<std::string> CheckpointFile::resume(const SweepCall& call, Shard shard, bool with_prices,
                                                  const std::function<void(const backtest::Piece&)>& take) {
  const std::string opening = shard_opening(call, shard, with_prices);
  const std::size_t size = std::filesystem::file_size(name_);
  if (size == 0) {
    write(opening);
    return std::nullopt;
  }
  const InputFile earlier(name_);
  if (earlier.bytes().size() != size)
    throw InputError(name_ + " is packed: a checkpoint must be a plain file");
  if (opening.starts_with(earlier.bytes())) {
    write(std::string_view(opening).substr(size));
    return std::nullopt;
  }

  std::string aside;  // Where a file of an earlier format is kept.
  const std::size_t torn = while_unchanged(earlier, [&] {
    ShardReader reader(earlier.bytes(), name_);
    reader.require_identity(identity_of(call), "this one");
    if (reader.shard() != shard) {
      throw InputError(fmt::format("{} holds shard {}/{}, not {}/{}", name_, reader.shard().index,
                                   reader.shard().count, shard.index, shard.count));
    }
    if (reader.is_outdated()) {
      aside = fmt::format("{}.format-{}", name_, reader.version());
      OutputFile copy(aside);
      copy.write(earlier.bytes());
      copy.commit();
      return size;
    }
    while (const auto piece = reader.next_piece()) take(*piece);
    return reader.bytes_left();
  });
  if (torn > 0) cut_to(size - torn);
  if (aside.empty()) return std::nullopt;
  write(opening);
  return fmt::format(
      "swept the rows of {} again, since an earlier version made them under other definitions; the old file "
      "is now {}",
      name_, aside);
}

void CheckpointFile::write(std::string_view bytes) {
  std::FILE* file = file_.get();
  if (std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() || std::fflush(file) != 0 ||
      fdatasync(fileno(file)) != 0) {
    throw MachineError(failure());
  }
}

void CheckpointFile::cut_to(std::size_t size) {
  if (ftruncate(fileno(file_.get()), static_cast<off_t>(size)) != 0) throw MachineError(failure());
}

std::string CheckpointFile::failure() const {
  return fmt::format("cannot write {}: {}", name_, std::generic_category().message(errno));
}

}  // namespace headroom::io
