#include "results/tools.hpp"

namespace headroom::results {
namespace {

Json latency_json(const tools::Latency& latency) {
  return {{"median", latency.median},
          {"p99", latency.p99},
          {"worst", latency.worst},
          {"percentiles", latency.percentiles}};
}

}  // namespace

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

}  // namespace headroom::results
