#include "results/tools.hpp"

#include <fmt/format.h>

namespace headroom::results {
namespace {

Json card_json(const tools::SurveyedCard& card) {
  return {{"address", card.pci.address},
          {"pci_id", fmt::format("10de:{:04x}", card.pci.device_id)},
          {"chip", card.chip.name},
          {"eligibility", to_string(card.chip.eligibility)},
          {"driver", card.pci.driver},
          {"targeted", card.targeted},
          {"rate_cap", to_string(card.rate_cap)},
          {"evidence", card.evidence}};
}

}  // namespace

Json unlock_json(const tools::UnlockSurvey& survey) {
  Json object = result_json(Device::cpu(), survey.seconds, {{"passed", true}});
  object["cards"] = Json::array();
  for (const auto& card : survey.cards) object["cards"].push_back(card_json(card));
  object["module"] = {{"installed", survey.installed},
                      {"loaded", survey.loaded},
                      {"in_initramfs", value_or_null(survey.in_initramfs)},
                      {"targets", value_or_null(survey.targets)}};
  object["list_version"] = tools::kUnlockListVersion;
  object["kernel"] = survey.kernel;
  object["kernel_headers"] = survey.kernel_headers;
  object["initramfs_tool"] = text_or_null(survey.initramfs_tool);
  object["targets_line"] = text_or_null(survey.targets_line);
  object["findings"] = survey.findings;
  object["risks"] = survey.risks;
  return object;
}

}  // namespace headroom::results
