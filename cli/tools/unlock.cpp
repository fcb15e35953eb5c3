#include <fmt/format.h>

#include "base/stopwatch.hpp"
#include "base/table.hpp"
#include "ceilings/measure.hpp"
#include "ceilings/rate_cap.hpp"
#include "common/command.hpp"
#include "common/output.hpp"
#include "headroom/error.hpp"
#include "runtime/gpu_runtime.hpp"
#include "tools/unlock/survey.hpp"

namespace headroom::cli {
namespace {

using tools::UnlockSurvey;

struct Flags {
  CommonFlags common;
  std::string root = "/";
};

struct Verdict {
  RateCap rate_cap = RateCap::kUnknown;
  std::string evidence;
};

Verdict measure_card(const std::string& address) {
  try {
    for (int device = 0; device < std::ssize(gpu_runtime().devices()); ++device) {
      if (ceilings::pci_address(device) != address) continue;
      const IssueRates rates = ceilings::measure_issue_rates(device);
      return {ceilings::judge_rate_cap(rates), ceilings::explain_rate_cap(rates)};
    }
    return {.evidence = "not measured, since CUDA does not list this card"};
  } catch (const MachineError& error) {
    return {.evidence = fmt::format("not measured: {}", error.what())};
  }
}

Json card_json(const tools::SurveyedCard& card, const Verdict& verdict) {
  return {{"address", card.pci.address},
          {"pci_id", fmt::format("10de:{:04x}", card.pci.device_id)},
          {"chip", card.chip.name},
          {"eligibility", to_string(card.chip.eligibility)},
          {"driver", card.pci.driver},
          {"targeted", card.targeted},
          {"rate_cap", to_string(verdict.rate_cap)},
          {"evidence", verdict.evidence}};
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json as_json(const UnlockSurvey& survey, const std::vector<Verdict>& verdicts, double seconds) {
  Json object = result_json(Device::cpu(), seconds, {{"passed", true}});
  object["cards"] = Json::array();
  for (std::size_t i = 0; i < verdicts.size(); ++i)
    object["cards"].push_back(card_json(survey.cards[i], verdicts[i]));
  object["module"] = {{"installed", survey.installed},
                      {"loaded", survey.loaded},
                      {"in_initramfs", survey.in_initramfs ? Json(*survey.in_initramfs) : Json()},
                      {"targets", survey.targets ? Json(*survey.targets) : Json()}};
  object["list_version"] = tools::kUnlockListVersion;
  object["kernel"] = survey.kernel;
  object["kernel_headers"] = survey.kernel_headers;
  object["initramfs_tool"] = text_or_null(survey.initramfs_tool);
  object["targets_line"] = text_or_null(survey.targets_line);
  object["findings"] = survey.findings;
  object["risks"] = survey.risks;
  return object;
}

std::string yes_or_no(bool holds) { return holds ? "yes" : "no"; }

std::string cards_text(const UnlockSurvey& survey, const std::vector<Verdict>& verdicts) {
  if (survey.cards.empty()) return {};
  std::vector<std::vector<std::string>> cells{{"card", "chip", "eligibility", "targeted", "rate cap"}};
  std::string evidence;
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    const auto& [pci, chip, targeted] = survey.cards[i];
    cells.push_back({pci.address, fmt::format("{} (10de:{:04x})", chip.name, pci.device_id),
                     std::string(to_string(chip.eligibility)), yes_or_no(targeted),
                     std::string(to_string(verdicts[i].rate_cap))});
    evidence += fmt::format("{}: {}\n", pci.address, verdicts[i].evidence);
  }
  return fmt::format("{}\nEligibility goes by the list of gpu-unlock {}.\n{}\n", format_table(cells),
                     tools::kUnlockListVersion, evidence);
}

std::string list_text(std::string_view title, const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format("\n{}\n- {}\n", title, fmt::join(items, "\n- "));
}

std::string as_text(const UnlockSurvey& survey, const std::vector<Verdict>& verdicts) {
  std::string text = cards_text(survey, verdicts);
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
  const Stopwatch stopwatch;
  const UnlockSurvey survey = tools::survey_unlock(io::SystemTree(flags.root));
  std::vector<Verdict> verdicts(survey.cards.size(),
                                {.evidence = "not measured, since this is not the running system"});
  for (std::size_t i = 0; i < verdicts.size() && std::filesystem::equivalent(flags.root, "/"); ++i)
    verdicts[i] = measure_card(survey.cards[i].pci.address);
  const Json object = as_json(survey, verdicts, stopwatch.seconds());
  flags.common.json ? print_json(object) : print(as_text(survey, verdicts));
  flags.common.write_report("unlock", object);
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
