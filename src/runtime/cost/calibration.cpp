#include "runtime/cost/calibration.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "base/forks.hpp"
#include "base/json_size.hpp"
#include "runtime/execution.hpp"

namespace headroom {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr std::uintmax_t kMostBytes = 1 << 16;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path cache_folder() {
  if (fs::path own = environment("HEADROOM_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path cache = environment("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "headroom";
  const fs::path home = environment("HOME");
  return home.empty() ? home : home / ".cache/headroom";
}

std::string nvidia_cards() {
  std::multiset<std::string> models;
  std::error_code error;
  for (fs::directory_iterator card("/sys/bus/pci/drivers/nvidia", error), end; card != end;
       card.increment(error)) {
    if (std::string model; std::ifstream(card->path() / "device") >> model) models.insert(model);
  }
  std::string cards;
  for (const std::string& model : models) cards += model + ' ';
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return cards + "visible:" + (visible == nullptr ? "all" : visible);
}

Json key_json(const CalibrationKey& key) {
  return {{"engine", key.engine},
          {"threads", key.threads},
          {"version", key.version},
          {"processor", key.processor},
          {"cards", key.cards}};
}

std::string text_of(const Json& object) {
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

bool is_plausible(const Costs& costs) {
  constexpr double kMostSeconds = 600;
  const auto is_cost = [](double seconds) { return seconds >= 0 && seconds < kMostSeconds; };
  return std::ranges::all_of(costs.cpu, is_cost) && std::ranges::all_of(costs.gpu, is_cost) &&
         is_cost(costs.start_seconds) && costs.cpu[kHighOrder] > 0 && costs.gpu[kHighOrder] > 0;
}

struct Known {
  ProcessMutex mutex;
  std::map<std::pair<std::string, int>, std::optional<Calibration>> by_engine_and_threads;
};

// Never destroyed: a caller's static object may run a job as the process ends.
Known& known() {
  static auto* const kept = new Known();
  return *kept;
}

}  // namespace

CalibrationKey calibration_key(std::string_view engine, int threads) {
  // The release that defined the cost terms, so that a calibration lasts as long as they do.
  constexpr const char* kTermsVersion = "0.1.0";
  return {std::string(engine), threads, kTermsVersion, device_name(Device::cpu()), nvidia_cards()};
}

fs::path calibration_path(const CalibrationKey& key) {
  const fs::path folder = cache_folder();
  // Machines that share a home folder keep a file each.
  const std::size_t hash = std::hash<std::string>()(text_of(key_json(key)));
  return folder.empty() ? folder : folder / fmt::format("{}-{:016x}.json", key.engine, hash);
}

std::string calibration_text(const Calibration& calibration) {
  return text_of({{"format_version", kFormatVersion},
                  {"key", key_json(calibration.key)},
                  {"gpu", calibration.gpu},
                  {"start_seconds", calibration.costs.start_seconds},
                  {"cpu_costs", calibration.costs.cpu},
                  {"gpu_costs", calibration.costs.gpu}});
}

std::optional<Calibration> read_calibration(const fs::path& path, const CalibrationKey& key) {
  std::error_code error;
  if (fs::file_size(path, error) > kMostBytes || error) return std::nullopt;
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  if (measure_json(text.view()).depth > kDeepestJson) return std::nullopt;
  try {
    const Json file = Json::parse(text.view());
    if (file.at("format_version") != kFormatVersion || file.at("key") != key_json(key)) return std::nullopt;
    const Costs costs{.cpu = file.at("cpu_costs").get<CostTerms>(),
                      .gpu = file.at("gpu_costs").get<CostTerms>(),
                      .start_seconds = file.at("start_seconds").get<double>()};
    if (!is_plausible(costs)) return std::nullopt;
    return Calibration{.key = key, .gpu = file.at("gpu").get<std::string>(), .costs = costs};
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::optional<Calibration> cached_calibration(std::string_view engine, int threads) {
  const std::scoped_lock lock(known().mutex);
  const auto [entry, is_new] = known().by_engine_and_threads.try_emplace({std::string(engine), threads});
  if (is_new) {
    const CalibrationKey key = calibration_key(engine, threads);
    entry->second = read_calibration(calibration_path(key), key);
  }
  return entry->second;
}

void forget_calibrations() {
  const std::scoped_lock lock(known().mutex);
  known().by_engine_and_threads.clear();
}

}  // namespace headroom
