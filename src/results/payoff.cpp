#include "results/tools.hpp"

#include <cmath>

#include "runtime/execution.hpp"

namespace headroom::results {
namespace {

Json whole(double size) { return size < 0x1p63 ? Json(std::llround(size)) : Json(size); }

Json time_json(const PayoffTime& time) {
  if (time.seconds == 0) return {};
  return {{"seconds", time.seconds},
          {"low", time.low},
          {"high", time.high},
          {"runs", time.runs},
          {"extrapolated", time.runs == 0},
          {"passed", time.runs == 0 ? Json() : Json(time.passed)},
          {"fitted", time.fitted},
          {"left_out", value_or_null(time.left_out)}};
}

Json point_json(const PayoffPoint& point) {
  return {{"size", whole(point.size)},
          {"generated", point.generated},
          {"naive", time_json(point.naive)},
          {"cpu", time_json(point.cpu)},
          {"gpu", time_json(point.gpu)},
          {"speedup", point.gpu.seconds > 0 ? Json(point.cpu.seconds / point.gpu.seconds) : Json()}};
}

Json curve_json(const PayoffPoint& point) {
  return {{"size", point.size},
          {"naive", point.naive.seconds},
          {"cpu", point.cpu.seconds},
          {"gpu", point.gpu.seconds > 0 ? Json(point.gpu.seconds) : Json()}};
}

Json fit_json(const PayoffFit& fit) {
  Json terms = Json::object();
  for (const auto& [name, seconds] : fit.terms) terms[name] = seconds;
  return {{"terms", terms},
          {"median_error", value_or_null(fit.median_error)},
          {"worst_error", value_or_null(fit.worst_error)}};
}

Json roofline_json(const RooflinePlace& place) {
  return {{"device", place.device.is_gpu() ? "gpu" : "cpu"},
          {"type", to_string(place.type)},
          {"intensity", place.intensity},
          {"flops", place.flops},
          {"peak_flops", place.peak_flops},
          {"memory_bandwidth", place.memory_bandwidth},
          {"bound", place.bound}};
}

Json list_of(const auto& items, const auto& as_json) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(as_json(item));
  return list;
}

void set_factor(Json& object, const char* name, const PayoffFactor& factor) {
  object[name] = factor.value;
  object["spread"][name] = {factor.low, factor.high};
  if (factor.extrapolated) object["extrapolated"].push_back(name);
}

void set_gpu(Json& object, const PayoffGpu& gpu) {
  const auto size = [&](const char* name, const std::optional<PayoffEstimate>& estimate) {
    if (estimate && estimate->extrapolated) object["extrapolated"].push_back(name);
    return estimate ? whole(estimate->value) : Json();
  };
  set_factor(object, "hardware_factor", gpu.warm.factor);
  set_factor(object, "total_factor", gpu.total_factor);
  if (gpu.limit_factor) object["extrapolated"].push_back("limit_factor");
  if (gpu.cold.factor.extrapolated) object["extrapolated"].push_back("cold.hardware_factor");
  object.update({{"gpu_name", gpu.name},
                 {"predicted", gpu.predicted},
                 {"overhead_seconds", gpu.overhead_seconds},
                 {"break_even", size("break_even", gpu.warm.break_even)},
                 {"half_speed_batch", size("half_speed_batch", gpu.warm.half_speed_batch)},
                 {"limit_factor", value_or_null(gpu.limit_factor)},
                 {"cold",
                  {{"start_seconds", gpu.start_seconds},
                   {"start_measured", gpu.start_measured},
                   {"hardware_factor", gpu.cold.factor.value},
                   {"break_even", size("cold.break_even", gpu.cold.break_even)},
                   {"half_speed_batch", size("cold.half_speed_batch", gpu.cold.half_speed_batch)}}}});
  object["fits"]["gpu"] = fit_json(gpu.fit);
}

}  // namespace

Json payoff_json(const Payoff& payoff) {
  Json object{{"format_version", 1},
              {"device", payoff.device.is_gpu() ? "gpu" : "cpu"},
              {"device_name", payoff.device.is_gpu() ? payoff.gpu->name : device_name(Device::cpu())},
              {"seconds", payoff.seconds},
              {"check", {{"passed", payoff.passed}}},
              {"engine", payoff.engine},
              {"job", payoff.job},
              {"size", whole(payoff.size)},
              {"unit", payoff.unit},
              {"cpu_name", device_name(Device::cpu())},
              {"threads", payoff.threads},
              {"gpu_name", nullptr},
              {"predicted", false}};
  for (const char* name : {"algorithm_factor", "hardware_factor", "total_factor"}) {
    object[name] = nullptr;
    object["spread"][name] = nullptr;
  }
  for (const char* name : {"overhead_seconds", "break_even", "half_speed_batch", "limit_factor", "cold"})
    object[name] = nullptr;
  object.update(
      {{"extrapolated", Json::array()},
       {"points", list_of(payoff.points, point_json)},
       {"fits", {{"naive", fit_json(payoff.naive_fit)}, {"cpu", fit_json(payoff.cpu_fit)}, {"gpu", nullptr}}},
       {"curve", list_of(payoff.curve, curve_json)},
       {"roofline", list_of(payoff.roofline, roofline_json)},
       {"verdict", payoff.verdict},
       {"notes", payoff.notes},
       {"calibration", text_or_null(payoff.calibration.string())}});
  set_factor(object, "algorithm_factor", payoff.algorithm_factor);
  if (payoff.gpu) set_gpu(object, *payoff.gpu);
  return object;
}

}  // namespace headroom::results
