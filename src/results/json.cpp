#include "results/json.hpp"

#include "runtime/execution.hpp"

namespace headroom::results {

Json result_json(Device device, double seconds, Json check) {
  return {{"format_version", 1},
          {"device", device.is_gpu() ? "gpu" : "cpu"},
          {"device_name", device_name(device)},
          {"seconds", seconds},
          {"check", std::move(check)}};
}

std::string json_text(const Json& object) {
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace headroom::results
