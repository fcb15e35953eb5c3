// What a Linux system says of its NVIDIA cards and of one kernel module. Nothing here writes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace headroom::io {

struct PciCard {
  std::string address;  ///< As `lspci -D` prints it.
  unsigned device_id = 0;
  std::string driver;  ///< Empty while none is bound.
};

class SystemTree {
 public:
  /// Throws InputError unless `root` is a folder.
  explicit SystemTree(const std::filesystem::path& root);

  [[nodiscard]] std::vector<PciCard> nvidia_cards() const;
  [[nodiscard]] const std::string& kernel() const { return kernel_; }
  [[nodiscard]] bool has_kernel_headers() const;
  /// A locked-down kernel, as under Secure Boot, loads signed modules only.
  [[nodiscard]] bool is_locked_down() const;
  /// The kernel's own parameters, without their quotes.
  [[nodiscard]] std::vector<std::string> boot_parameters() const;
  /// Empty where there is none.
  [[nodiscard]] std::string initramfs_tool() const;

  [[nodiscard]] bool is_installed(const std::string& module) const;
  [[nodiscard]] bool is_loaded(const std::string& module) const;
  /// Asks the tool's own lister. Unknown without one, or without an image that this user may read.
  [[nodiscard]] std::optional<bool> is_in_initramfs(const std::string& module) const;

 private:
  [[nodiscard]] bool has(const std::filesystem::path& relative) const;
  [[nodiscard]] std::optional<std::filesystem::path> initramfs_image() const;

  std::filesystem::path root_;
  std::string kernel_;
  std::filesystem::path modules_;  ///< The running kernel's folder, relative to the root.
};

}  // namespace headroom::io
