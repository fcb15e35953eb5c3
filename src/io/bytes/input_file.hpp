#pragma once

#include <cstddef>
#include <exception>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace headroom::io {

class MappedFile;

/// A file's whole contents: mapped where it can be, and inflated when it is compressed.
class InputFile {
 public:
  /// Throws InputError when it is missing, unreadable, empty or a damaged archive.
  explicit InputFile(const std::filesystem::path& path);

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  /// The path as the user gave it, for messages.
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Throws InputError if another program has cut it short or rewritten it. What was read is then void.
  void require_unchanged() const;

 private:
  std::string name_;
  const MappedFile* mapped_ = nullptr;
  std::shared_ptr<const void> memory_;
  std::string_view bytes_;
};

/// Returns what `work` makes of a file. If that changed meanwhile, this is the error, whatever `work` threw.
template <class Work>
auto while_unchanged(const auto& file, const Work& work) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
      work();
      file.require_unchanged();
    } else {
      auto result = work();
      file.require_unchanged();
      return result;
    }
  } catch (const std::exception&) {
    file.require_unchanged();
    throw;
  }
}

}  // namespace headroom::io
