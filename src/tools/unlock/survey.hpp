// How far a system is set up for the third-party gpu-unlock module, and what is left to do.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "headroom/probe.hpp"
#include "io/system/system_tree.hpp"
#include "tools/unlock/chips.hpp"

namespace headroom::tools {

struct SurveyedCard {
  io::PciCard pci;
  Chip chip;
  bool targeted = false;
  RateCap rate_cap = RateCap::kUnknown;
  std::string evidence = "not measured, since this is not the running system";
};

struct UnlockSurvey {
  std::vector<SurveyedCard> cards;
  bool installed = false;
  bool loaded = false;
  std::optional<bool> in_initramfs;
  std::optional<std::string> targets;  ///< As the running kernel was given them.
  std::string kernel;
  bool kernel_headers = false;
  std::string initramfs_tool;
  /// The kernel parameter that aims the module at every card it is meant for. Empty without such a card.
  std::string targets_line;
  std::vector<std::string> findings;
  std::vector<std::string> risks;
  double seconds = 0;
};

/// Reads the system whose files lie under `root`. If that is the running one, it measures each card's rate
/// cap.
UnlockSurvey survey_unlock(const std::filesystem::path& root);

}  // namespace headroom::tools
