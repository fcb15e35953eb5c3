#include <fmt/format.h>

#include "base/table.hpp"
#include "common/command.hpp"
#include "results/tools.hpp"

namespace headroom::cli {
namespace {

using tools::UnlockSurvey;

struct Flags {
  CommonFlags common;
  std::string root = "/";
};

std::string yes_or_no(bool holds) { return holds ? "yes" : "no"; }

std::string cards_text(const UnlockSurvey& survey) {
  if (survey.cards.empty()) return {};
  std::vector<std::vector<std::string>> cells{{"card", "chip", "eligibility", "targeted", "rate cap"}};
  std::string evidence;
  for (const auto& [pci, chip, targeted, rate_cap, measured] : survey.cards) {
    cells.push_back({pci.address, fmt::format("{} (10de:{:04x})", chip.name, pci.device_id),
                     std::string(to_string(chip.eligibility)), yes_or_no(targeted),
                     std::string(to_string(rate_cap))});
    evidence += fmt::format("{}: {}\n", pci.address, measured);
  }
  return fmt::format("{}\nEligibility goes by the list of gpu-unlock {}.\n{}\n", format_table(cells),
                     tools::kUnlockListVersion, evidence);
}

std::string list_text(std::string_view title, const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format("\n{}\n- {}\n", title, fmt::join(items, "\n- "));
}

std::string as_text(const UnlockSurvey& survey) {
  std::string text = cards_text(survey);
  text += format_table(
      {{"gpu-unlock installed", yes_or_no(survey.installed)},
       {"loaded", yes_or_no(survey.loaded)},
       {"in the initramfs", survey.in_initramfs ? yes_or_no(*survey.in_initramfs) : "unknown"},
       {"kernel headers", fmt::format("{}, for {}", yes_or_no(survey.kernel_headers), survey.kernel)},
       {"initramfs tool", survey.initramfs_tool.empty() ? "none" : survey.initramfs_tool}});
  if (!survey.targets_line.empty())
    text += fmt::format("\nFor the kernel command line:\n    {}\n", survey.targets_line);
  return text + list_text("Findings", survey.findings) + list_text("Known risks", survey.risks);
}

void run_unlock(const Flags& flags) {
  const UnlockSurvey survey = tools::survey_unlock(flags.root);
  flags.common.show("unlock", results::unlock_json(survey), as_text(survey));
}

void define_unlock(CLI::App& command) {
  const auto flags = std::make_shared<Flags>();
  command.add_option("--root", flags->root, "Read a copy of a system's files, and measure nothing");
  command.add_flag("--json", flags->common.json, "Print one JSON object");
  command.add_flag("--quiet", flags->common.quiet, "Print no warnings");
  flags->common.add_report_to(command);
  command.callback([flags] { run_unlock(*flags); });
}

const Command kUnlock("unlock",
                      "Say whether a GeForce card's tensor rate cap is lifted, or could be; changes nothing",
                      define_unlock);

}  // namespace
}  // namespace headroom::cli
