#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

namespace headroom::io {

/// A file in memory. Where another program cuts it short, the lost part reads as zeros, where the kernel
/// would end the process with SIGBUS.
class MappedFile {
 public:
  /// `status` is the descriptor's, which may be closed afterwards.
  MappedFile(int descriptor, const struct stat& status, const std::string& name);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  /// Empty where the file cannot be mapped.
  [[nodiscard]] std::string_view bytes() const { return bytes_; }

  /// Throws InputError if it was cut short or rewritten since. It may have grown, or lost its name.
  void require_unchanged() const;

  struct Watch;

 private:
  std::string name_;
  struct stat status_;
  std::string_view bytes_;
  Watch* watch_ = nullptr;
};

}  // namespace headroom::io
