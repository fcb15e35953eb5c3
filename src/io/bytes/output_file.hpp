#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

#include "io/bytes/destination.hpp"

namespace headroom::io {

/// Written under a temporary name and put in place by `commit`, so a failure leaves an earlier file whole.
/// Streams, such as pipes and /dev/stdout, are written directly.
class OutputFile {
 public:
  /// Throws InputError when the folder is missing, or the file may not be written.
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Throws MachineError when the disk is full.
  void write(std::string_view bytes);
  void commit();

 private:
  [[nodiscard]] int open_stream() const;
  int open_temporary();
  void put_in_place();
  void keep_temporary();
  [[noreturn]] void throw_write_failure(int error, std::string_view sequel = "") const;

  std::filesystem::path name_;
  Destination destination_;
  std::filesystem::path temporary_;
  std::FILE* file_ = nullptr;
};

/// Fails now, before a long job, if `path` could not be written after it.
void require_writable(const std::filesystem::path& path);

}  // namespace headroom::io
