#include "io/system/system_tree.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "io/system/program_output.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kNvidia = 0x10de;
constexpr unsigned kDisplayClass = 0x03;

struct InitramfsTool {
  const char* name;
  const char* program;
  const char* lister;
};

constexpr std::array kTools{InitramfsTool{"mkinitcpio", "mkinitcpio", "lsinitcpio"},
                            InitramfsTool{"dracut", "dracut", "lsinitrd"},
                            InitramfsTool{"initramfs-tools", "mkinitramfs", "lsinitramfs"}};

// Files under /proc and /sys state no true size, so they cannot be mapped. A missing one reads as empty.
std::string text_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return std::move(text).str();
}

std::string line_of(const fs::path& path) {
  const std::string text = text_of(path);
  return printable(trim(std::string_view(text).substr(0, text.find_first_of("\r\n"))));
}

unsigned number_in(const fs::path& path) { return std::strtoul(line_of(path).c_str(), nullptr, 16); }

bool lists_module(const std::string& listing, const std::string& module) {
  return listing.find('/' + module + ".ko") != std::string::npos;
}

}  // namespace

SystemTree::SystemTree(const fs::path& root) {
  std::error_code unreadable;
  if (!fs::is_directory(root, unreadable)) refuse(root, "it is not a folder");
  root_ = fs::absolute(root);
  kernel_ = line_of(root_ / "proc/sys/kernel/osrelease");
  modules_ = (has("lib/modules") ? "lib/modules/" : "usr/lib/modules/") + kernel_;
}

bool SystemTree::has(const fs::path& relative) const {
  std::error_code unreadable;
  return fs::exists(root_ / relative, unreadable);
}

std::vector<PciCard> SystemTree::nvidia_cards() const {
  std::vector<PciCard> cards;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(root_ / "sys/bus/pci/devices", missing)) {
    const fs::path& device = entry.path();
    if (number_in(device / "vendor") != kNvidia || number_in(device / "class") >> 16 != kDisplayClass)
      continue;
    cards.push_back({.address = printable(device.filename().string()),
                     .device_id = number_in(device / "device"),
                     .driver = printable(fs::read_symlink(device / "driver", missing).filename().string())});
  }
  std::ranges::sort(cards, {}, &PciCard::address);
  return cards;
}

bool SystemTree::has_kernel_headers() const { return has(modules_ / "build/Makefile"); }

bool SystemTree::is_locked_down() const {
  const std::string modes = line_of(root_ / "sys/kernel/security/lockdown");
  return !modes.empty() && modes.find("[none]") == std::string::npos;
}

std::vector<std::string> SystemTree::boot_parameters() const {
  std::vector<std::string> parameters{""};
  bool quoted = false;
  for (const char c : line_of(root_ / "proc/cmdline")) {
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted || !is_blank(c)) {
      parameters.back() += c;
    } else {
      parameters.emplace_back();
    }
  }
  parameters.erase(std::ranges::find(parameters, "--"), parameters.end());  // The rest is for init.
  std::erase(parameters, "");
  return parameters;
}

std::string SystemTree::initramfs_tool() const {
  for (const InitramfsTool& tool : kTools) {
    for (const fs::path folder : {"usr/bin", "usr/sbin", "sbin"}) {
      if (has(folder / tool.program)) return tool.name;
    }
  }
  return {};
}

bool SystemTree::is_installed(const std::string& module) const {
  return lists_module(text_of(root_ / modules_ / "modules.dep"), module);
}

bool SystemTree::is_loaded(const std::string& module) const { return has("sys/module/" + module); }

std::optional<fs::path> SystemTree::initramfs_image() const {
  // Arch names an image after the kernel's package.
  for (const std::string& name :
       {"initrd.img-" + kernel_, "initramfs-" + kernel_ + ".img", "initrd-" + kernel_,
        "initramfs-" + line_of(root_ / modules_ / "pkgbase") + ".img"}) {
    if (has("boot/" + name)) return root_ / "boot" / name;
  }
  return std::nullopt;
}

std::optional<bool> SystemTree::is_in_initramfs(const std::string& module) const {
  const auto* const tool = std::ranges::find(kTools, initramfs_tool(), &InitramfsTool::name);
  const auto image = initramfs_image();
  if (tool == kTools.end() || !image) return std::nullopt;
  const auto listing = output_of({tool->lister, image->string()});
  if (!listing || listing->empty()) return std::nullopt;
  return lists_module(*listing, module);
}

}  // namespace headroom::io
