#include "io/bytes/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "headroom/error.hpp"
#include "io/bytes/replacement.hpp"
#include "io/bytes/unfinished_files.hpp"

namespace headroom::io {

namespace fs = std::filesystem;

OutputFile::OutputFile(const fs::path& path) : name_(path), destination_(destination_of(path)) {
  require_permission(name_);
  const int descriptor = destination_.is_stream ? open_stream() : open_temporary();
  if (descriptor < 0) refuse_output(name_, errno);
  file_ = fdopen(descriptor, "wb");
  if (file_ == nullptr) {
    close(descriptor);
    unlink(temporary_.c_str());
    throw_write_failure(ENOMEM);
  }
  if (!temporary_.empty()) note_unfinished(temporary_.c_str());
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
  forget_unfinished(temporary_.c_str());
}

int OutputFile::open_stream() const {
  if (!destination_.descriptor) return open(name_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  // A duplicate descriptor shares its position with whoever writes there before and after us.
  std::fflush(stdout);
  return fcntl(*destination_.descriptor, F_DUPFD_CLOEXEC, 0);
}

int OutputFile::open_temporary() {
  std::error_code ignored;
  const bool replaces = fs::exists(destination_.path, ignored);
  const auto create_in = [&](const fs::path& folder) {
    temporary_ = folder / fmt::format(".headroom-{:08x}.tmp", std::random_device()());
    // The earlier file may be private.
    return open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  };
  const int descriptor = create_in(destination_.path.parent_path());
  const bool is_folder_closed = descriptor < 0 && (errno == EACCES || errno == EROFS);
  return replaces && is_folder_closed ? create_in(fs::temp_directory_path(ignored)) : descriptor;
}

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) throw_write_failure(errno);
}

void OutputFile::commit() {
  if (std::fflush(file_) != 0) throw_write_failure(errno);
  if (!destination_.is_stream) put_in_place();
  if (std::fclose(std::exchange(file_, nullptr)) != 0) throw_write_failure(errno);
}

void OutputFile::put_in_place() {
  const int file = fileno(file_);
  const fs::path& path = destination_.path;
  if (fsync(file) != 0) throw_write_failure(errno);
  std::error_code ignored;
  const bool replaces = fs::exists(path, ignored);
  if (replaces) require_permission(name_);
  if ((!replaces || take_on_identity(file, path)) && std::rename(temporary_.c_str(), path.c_str()) == 0)
    return keep_temporary();
  if (!replaces) throw_write_failure(errno);
  // This also serves a file that is mounted on its own, or lies in a folder that we may not change.
  const Overwritten outcome = overwrite_with(file, path);
  if (outcome.error == 0) return;
  if (!outcome.is_damaged) throw_write_failure(outcome.error);
  const std::string sequel = "; it is damaged, and the new contents are in " + temporary_.string();
  keep_temporary();
  throw_write_failure(outcome.error, sequel);
}

void OutputFile::keep_temporary() {
  forget_unfinished(temporary_.c_str());
  temporary_.clear();
}

void OutputFile::throw_write_failure(int error, std::string_view sequel) const {
  throw MachineError(
      fmt::format("cannot write {}: {}{}", name_.string(), std::generic_category().message(error), sequel));
}

void require_writable(const fs::path& path) {
  // To open a named pipe would wait for its reader, and to close it would end that reader's input.
  if (destination_of(path).is_stream) return require_permission(path);
  const OutputFile trial(path);
}

}  // namespace headroom::io
