#include "results/tools.hpp"

#include <fmt/format.h>

namespace headroom::results {
namespace {

Json ceilings_json(const tools::DemoCeilings& ceilings) {
  Json flops = Json::object();
  for (const ProbeProduct& product : ceilings.products) {
    if (product.passed && product.flops > 0) flops[std::string(to_string(product.type))] = product.flops;
  }
  return {{"memory_bandwidth", ceilings.memory_bandwidth > 0 ? Json(ceilings.memory_bandwidth) : Json()},
          {"flops", flops},
          {"failure", text_or_null(ceilings.failure)}};
}

Json latency_json(const tools::Latency& latency) {
  return {{"median", latency.median},
          {"p99", latency.p99},
          {"worst", latency.worst},
          {"percentiles", latency.percentiles}};
}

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

Json demo_json(const tools::Demo& demo) {
  Json engines = Json::array();
  double seconds = 0;
  for (const auto& row : demo.rows) {
    seconds += row.seconds;
    engines.push_back({{"engine", row.engine},
                       {"problem", row.problem},
                       {"seconds", row.seconds},
                       {"passed", row.passed},
                       {"baseline", row.baseline},
                       {"baseline_seconds", row.baseline_seconds},
                       {"speedup", row.baseline_seconds / row.seconds},
                       {"type", to_string(row.type)},
                       {"operations", row.operations},
                       {"bytes", row.bytes}});
  }
  Json object = result_json(demo.device, seconds, {{"passed", demo.passed}});
  object["engines"] = engines;
  object["ceilings"] = ceilings_json(demo.ceilings);
  return object;
}

Json lanes_json(const tools::LaneStudy& study) {
  Json object = result_json(study.device, study.seconds, {{"passed", study.passed}});
  object.update({{"critical", study.critical},
                 {"bulk", study.bulk},
                 {"critical_sms", study.critical_sms},
                 {"bulk_sms", study.bulk_sms}});
  if (study.target_met) object["target_met"] = *study.target_met;
  for (const int permille : tools::kPermilles) object["percents"].push_back(permille / 10.0);
  for (const auto& row : study.arrangements) {
    object["arrangements"].push_back({{"name", row.name},
                                      {"samples", row.samples},
                                      {"on_device", latency_json(row.on_device)},
                                      {"launch_to_sync", latency_json(row.launch_to_sync)},
                                      {"bulk_loss", value_or_null(row.bulk_loss)}});
  }
  return object;
}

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
