#include "tools/unlock/survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "base/stopwatch.hpp"
#include "ceilings/measure.hpp"
#include "ceilings/rate_cap.hpp"
#include "headroom/error.hpp"
#include "io/text/text.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::tools {
namespace {

constexpr const char* kModule = "gpu_unlock";

constexpr std::array kRisks{
    "It is third-party kernel code that resets the card during boot. Neither NVIDIA nor Headroom supports "
    "it.",
    "A display card is blank until the driver loads. To boot without the module, delete the parameter in the "
    "boot menu.",
    "Hibernation, or a laptop powering its card down, silently brings the cap back: only a measurement "
    "proves the unlock.",
    "A card at its power limit gains less: users report 25% on an RTX 3090 held to 225 W.",
    "An OEM RTX 3080 Ti 20 GB stayed capped, GA103 is unreported, and RTX 20 is experimental."};

/// As the kernel reads them: a dash in a name is an underscore, and the last value counts.
void read_parameters(const io::SystemTree& system, UnlockSurvey& survey) {
  for (const std::string& parameter : system.boot_parameters()) {
    std::string name = parameter.substr(0, parameter.find('='));
    std::ranges::replace(name, '-', '_');
    if (name == "gpu_unlock.targets") {
      survey.targets = parameter.substr(std::min(name.size() + 1, parameter.size()));
    } else if (name == "gpu_unlock.resume") {
      if (parameter.ends_with("=0"))
        survey.findings.emplace_back("gpu_unlock.resume=0: suspending brings the cap back.");
    } else if (io::lowercase(name).starts_with(kModule)) {
      survey.findings.push_back(
          fmt::format("The kernel was given {}: is gpu_unlock.targets meant?", io::excerpt(parameter)));
    }
  }
}

std::string why_ignored(const std::string& target, const std::vector<SurveyedCard>& cards) {
  if (target == "all") return "it counts only when it stands alone";
  for (const SurveyedCard& card : cards) {
    if (card.pci.address == target) return fmt::format("that card is {}", to_string(card.chip.eligibility));
    if (card.pci.address.ends_with(':' + target))
      return fmt::format("write it in full, as {}", card.pci.address);
  }
  return "no NVIDIA card has that address";
}

void aim(const std::string& targets, UnlockSurvey& survey) {
  std::istringstream list(targets);
  for (std::string written; std::getline(list, written, ',');) {
    const std::string target = io::lowercase(written);
    bool hit = targets == "all";
    for (SurveyedCard& card : survey.cards) {
      if (card.chip.can_be_unlocked() && (targets == "all" || card.pci.address == target))
        card.targeted = hit = true;
    }
    if (!hit) {
      survey.findings.push_back(fmt::format("The target {} is ignored: {}.", io::excerpt(written),
                                            why_ignored(target, survey.cards)));
    }
  }
}

std::string targets_line(const std::vector<SurveyedCard>& cards) {
  std::string line;
  for (const SurveyedCard& card : cards) {
    if (card.chip.can_be_unlocked()) line += (line.empty() ? "gpu_unlock.targets=" : ",") + card.pci.address;
  }
  return line;
}

void list_what_is_missing(const io::SystemTree& system, UnlockSurvey& survey) {
  const auto note = [&](bool holds, std::string text) {
    if (holds) survey.findings.push_back(std::move(text));
  };
  note(!survey.kernel_headers,
       "The running kernel's headers are missing, and the module is built against them.");
  note(survey.initramfs_tool.empty(),
       "None of mkinitcpio, dracut and initramfs-tools is installed, and the module needs one.");
  note(!survey.installed, "The module is not installed for the running kernel.");
  note(!survey.loaded && system.is_locked_down(),
       "The kernel is locked down, as under Secure Boot, and loads only a signed module.");
  if (survey.installed) {
    note(!survey.in_initramfs.has_value(), "The initramfs could not be listed; that often takes root.");
    note(!survey.in_initramfs.value_or(true),
         "The module is not in the initramfs, so the driver takes the card first: rebuild the image.");
    note(!survey.loaded, "The module is not loaded. It acts only during boot.");
  }
  for (const SurveyedCard& card : survey.cards) {
    note(card.chip.can_be_unlocked() && !card.targeted,
         fmt::format("The kernel command line does not aim at {}.", card.pci.address));
  }
}

void measure_rate_cap(SurveyedCard& card) {
  card.evidence = "not measured, since CUDA does not list this card";
  try {
    for (int device = 0; device < std::ssize(gpu_runtime().devices()); ++device) {
      if (ceilings::pci_address(device) != card.pci.address) continue;
      const IssueRates rates = ceilings::measure_issue_rates(device);
      card.rate_cap = ceilings::judge_rate_cap(rates);
      card.evidence = ceilings::explain_rate_cap(rates);
      return;
    }
  } catch (const MachineError& error) {
    card.evidence = fmt::format("not measured: {}", error.what());
  }
}

}  // namespace

UnlockSurvey survey_unlock(const std::filesystem::path& root) {
  const Stopwatch stopwatch;
  const io::SystemTree system(root);
  UnlockSurvey survey{.installed = system.is_installed(kModule),
                      .loaded = system.is_loaded(kModule),
                      .kernel = system.kernel(),
                      .kernel_headers = system.has_kernel_headers(),
                      .initramfs_tool = system.initramfs_tool()};
  for (const io::PciCard& card : system.nvidia_cards())
    survey.cards.push_back({card, chip_of(card.device_id)});
  survey.targets_line = targets_line(survey.cards);
  read_parameters(system, survey);
  if (survey.targets) aim(*survey.targets, survey);
  // Listing an image takes seconds.
  if (survey.installed || !survey.targets_line.empty()) survey.in_initramfs = system.is_in_initramfs(kModule);
  if (survey.targets_line.empty()) {
    survey.findings.emplace_back(survey.cards.empty() ? "There is no NVIDIA card on the PCI bus."
                                                      : "The module is meant for none of these cards.");
  } else {
    list_what_is_missing(system, survey);
    survey.risks.assign(kRisks.begin(), kRisks.end());
  }
  if (std::filesystem::equivalent(root, "/")) std::ranges::for_each(survey.cards, measure_rate_cap);
  if (std::ranges::count(survey.cards, RateCap::kCapped, &SurveyedCard::rate_cap) > 0)
    survey.findings.push_back(fmt::format("{}.", ceilings::kFullRateAdvice));
  survey.seconds = stopwatch.seconds();
  return survey;
}

}  // namespace headroom::tools
