// Which NVIDIA chip a PCI id names, and whether the gpu-unlock module is meant for it.
#pragma once

#include <cstdint>
#include <string_view>

namespace headroom::tools {

/// The release of the module whose list of cards decides.
inline constexpr std::string_view kUnlockListVersion = "3.0.0";

enum class Eligibility : std::uint8_t { kEligible, kExperimental, kProfessional, kUnsupported };

struct Chip {
  std::string_view name = "unknown";
  Eligibility eligibility = Eligibility::kUnsupported;

  [[nodiscard]] bool can_be_unlocked() const { return eligibility <= Eligibility::kExperimental; }
};

Chip chip_of(unsigned pci_device_id);

std::string_view to_string(Eligibility eligibility);

}  // namespace headroom::tools
