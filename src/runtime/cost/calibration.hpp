// The costs that `headroom payoff` measured on this machine, kept in the user's cache folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/cost/cost_model.hpp"

namespace headroom {

/// What a calibration is valid for. All of it is known without starting CUDA.
struct CalibrationKey {
  std::string engine;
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

CalibrationKey calibration_key(std::string_view engine, int threads);

/// In HEADROOM_CACHE_DIR, XDG_CACHE_HOME/headroom or ~/.cache/headroom. Empty when none of them is set.
std::filesystem::path calibration_path(const CalibrationKey& key);

std::string calibration_text(const Calibration& calibration);

/// Empty for a file that is missing, damaged, of another format or made for another key.
std::optional<Calibration> read_calibration(const std::filesystem::path& path, const CalibrationKey& key);

/// This machine's calibration. The file is read once and then remembered.
std::optional<Calibration> cached_calibration(std::string_view engine, int threads);

/// Makes the next call read the files again.
void forget_calibrations();

}  // namespace headroom
