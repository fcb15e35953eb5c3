// The costs that `headroom payoff` measured on this machine, kept in the user's cache folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/cost/cost_model.hpp"

namespace headroom {

/// All of it is known without starting CUDA.
struct CalibrationKey {
  Engine engine = Engine::kSolve;
  int threads = 0;
  std::string version;
  std::string processor;
  std::string cards;  ///< The NVIDIA driver's PCI devices, and which of them are visible.

  bool operator==(const CalibrationKey&) const = default;
};

struct Calibration {
  CalibrationKey key;
  std::string gpu;  ///< Its name, which can be compared only once CUDA has started.
  Costs costs;
};

CalibrationKey calibration_key(Engine engine, int threads);

/// In HEADROOM_CACHE_DIR, XDG_CACHE_HOME/headroom or ~/.cache/headroom. Empty when none of them is set.
std::filesystem::path calibration_path(const CalibrationKey& key);

std::string calibration_text(const Calibration& calibration);

/// Nothing for a file that is missing, damaged, of another format or made for another key.
std::optional<Calibration> read_calibration(const std::filesystem::path& path, const CalibrationKey& key);

/// This machine's, read once and then remembered.
std::optional<Calibration> cached_calibration(Engine engine, int threads);

/// Has them read again.
void forget_calibrations();

}  // namespace headroom
