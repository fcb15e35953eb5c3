#include "results/tools.hpp"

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

}  // namespace headroom::results
