// How far a system is set up for the third-party gpu-unlock module, and what is left to do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/system/system_tree.hpp"
#include "tools/unlock/chips.hpp"

namespace headroom::tools {

struct SurveyedCard {
  io::PciCard pci;
  Chip chip;
  bool targeted = false;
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
};

UnlockSurvey survey_unlock(const io::SystemTree& system);

}  // namespace headroom::tools
