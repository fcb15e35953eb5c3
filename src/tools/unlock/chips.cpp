#include "tools/unlock/chips.hpp"

#include <algorithm>
#include <array>

namespace headroom::tools {
namespace {

using enum Eligibility;

struct IdRange {
  unsigned first;
  unsigned last;
  std::string_view chip;
};

constexpr auto kRanges = std::to_array<IdRange>({
    {0x1e00, 0x1e7f, "TU102"}, {0x1e80, 0x1eff, "TU104"}, {0x1f00, 0x1f7f, "TU106"},
    {0x2080, 0x20ff, "GA100"}, {0x2200, 0x223f, "GA102"}, {0x2300, 0x237f, "GH100"},
    {0x2400, 0x247f, "GA103"}, {0x2480, 0x24ff, "GA104"}, {0x2500, 0x257f, "GA106"},
    {0x2580, 0x25ff, "GA107"}, {0x2680, 0x26ff, "AD102"}, {0x2700, 0x277f, "AD103"},
    {0x2780, 0x27ff, "AD104"}, {0x2800, 0x287f, "AD106"}, {0x2880, 0x28ff, "AD107"},
    {0x2900, 0x297f, "GB100"}, {0x2b80, 0x2bff, "GB202"}, {0x2c00, 0x2c7f, "GB203"},
    {0x2d00, 0x2d7f, "GB206"}, {0x2d80, 0x2dff, "GB207"}, {0x2f00, 0x2f7f, "GB205"},
});

// The ids that the module unlocks, as kUnlockListVersion has them in kernel/gpu_unlock/recipes.c. It also
// lists an A100, 20b5, but only to manage its memory's clock.
constexpr auto kStableIds = std::to_array<unsigned>({
    0x2082, 0x20c2, 0x2200, 0x2203, 0x2204, 0x2205, 0x2206, 0x2207, 0x2208, 0x220a, 0x220d, 0x2216,
    0x222b, 0x222f, 0x2414, 0x2480, 0x2482, 0x2483, 0x2484, 0x2486, 0x2487, 0x2488, 0x2489, 0x248a,
    0x248c, 0x248d, 0x248e, 0x249c, 0x249d, 0x249f, 0x24a0, 0x24a4, 0x24ac, 0x24ad, 0x24af, 0x24bf,
    0x24c0, 0x24c7, 0x24c8, 0x24c9, 0x24dc, 0x24dd, 0x24df, 0x24e0, 0x2501, 0x2503, 0x2504, 0x2505,
    0x2507, 0x2508, 0x2509, 0x252f, 0x2544, 0x2684, 0x2685, 0x2689, 0x2702, 0x2704, 0x2705, 0x2709,
    0x2757, 0x2782, 0x2783, 0x2786, 0x2803, 0x2805, 0x2882, 0x28a0, 0x28e0, 0x28e1,
});
constexpr auto kExperimentalIds = std::to_array<unsigned>({
    0x1e03, 0x1e04, 0x1e07, 0x1e2d, 0x1e2e, 0x1e81, 0x1e82, 0x1e84, 0x1e87, 0x1e89,
    0x1ec2, 0x1ec7, 0x1f02, 0x1f03, 0x1f06, 0x1f07, 0x1f08, 0x1f42, 0x1f47,
});

/// Within a chip's range, professional boards have both these bits set: 2230, 24b0, 2571.
constexpr unsigned kProfessionalBits = 0x30;

Eligibility eligibility_of(unsigned id, std::string_view chip) {
  if (std::ranges::count(kStableIds, id) > 0) return kEligible;
  if (std::ranges::count(kExperimentalIds, id) > 0) return kExperimental;
  const bool is_for_data_centres = chip.ends_with("100");
  return is_for_data_centres || (id & kProfessionalBits) == kProfessionalBits ? kProfessional : kUnsupported;
}

}  // namespace

Chip chip_of(unsigned pci_device_id) {
  const auto* const range = std::ranges::find_if(
      kRanges, [&](const IdRange& ids) { return ids.first <= pci_device_id && pci_device_id <= ids.last; });
  if (range == kRanges.end()) return {};
  return {range->chip, eligibility_of(pci_device_id, range->chip)};
}

std::string_view to_string(Eligibility eligibility) {
  constexpr std::array kNames{"eligible", "experimental", "professional", "unsupported"};
  return kNames.at(static_cast<std::size_t>(eligibility));
}

}  // namespace headroom::tools
