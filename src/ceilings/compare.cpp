// Two probes side by side.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ceilings/types.hpp"
#include "headroom/probe.hpp"

namespace headroom {
namespace {

using Warnings = std::vector<std::string>;

// Runs minutes apart differ by this much, however steady each was.
constexpr double kLeastNoise = 0.03;
constexpr double kNoisySpread = 0.1;
constexpr double kSettingTolerance = 0.005;
constexpr double kLoadedClockTolerance = 0.05;

bool differ(double before, double after, double tolerance) {
  return before > 0 && after > 0 && std::abs(after / before - 1) > tolerance;
}

std::optional<bool> same_digest(const std::string& before, const std::string& after) {
  if (before.empty() || after.empty()) return std::nullopt;
  return before == after;
}

void add_gain(std::vector<ProbeGain>& gains, ProbeGain gain, double spread = 0) {
  if (gain.before <= 0 || gain.after <= 0) return;
  gain.gain = gain.after / gain.before;
  gain.within_noise = !differ(gain.before, gain.after, std::max(spread, kLeastNoise));
  gains.push_back(std::move(gain));
}

// The types for which something holds, in one warning.
struct Finding {
  std::string_view text;
  std::vector<std::string> types;

  void note(bool holds, std::string type) {
    if (holds) types.push_back(std::move(type));
  }
};

std::vector<ProbeGain> compare_products(std::span<const ProbeProduct> earlier,
                                        std::span<const ProbeProduct> later, std::string_view device,
                                        Warnings& warnings) {
  Finding lone{"only one run measured"};
  Finding resized{"the matrices' order differs for"};
  Finding changed{"the answer's bits differ for"};
  Finding noisy{"timings vary by over 10% for"};
  Finding clocks{"the SM clock under load differs for"};
  Finding throttled{"throttling held the later run back, and may hide a gain, for"};
  Finding freed{"throttling held only the earlier run back, and may explain a gain, for"};
  std::vector<ProbeGain> gains;
  for (const ProductType type : ceilings::kProductTypes) {
    const ProbeProduct* before = ceilings::find_product(earlier, type);
    const ProbeProduct* after = ceilings::find_product(later, type);
    const std::string name(to_string(type));
    lone.note((before == nullptr) != (after == nullptr), name);
    if (before == nullptr || after == nullptr) continue;
    const bool same_order = before->order == after->order;
    const auto identical = same_order ? same_digest(before->digest, after->digest) : std::nullopt;
    add_gain(gains, {.figure = name, .before = before->flops, .after = after->flops, .identical = identical},
             before->spread + after->spread);
    resized.note(!same_order, name);
    changed.note(identical == false, name);
    noisy.note(std::max(before->spread, after->spread) > kNoisySpread, name);
    clocks.note(differ(before->sm_clock_mhz, after->sm_clock_mhz, kLoadedClockTolerance),
                fmt::format("{} ({:.0f} to {:.0f} MHz)", name, before->sm_clock_mhz, after->sm_clock_mhz));
    throttled.note(!after->throttling.empty(),
                   fmt::format("{} ({})", name, fmt::join(after->throttling, ", ")));
    freed.note(after->throttling.empty() && !before->throttling.empty(), name);
  }
  for (const Finding& finding : {changed, lone, resized, noisy, clocks, throttled, freed}) {
    if (finding.types.empty()) continue;
    warnings.push_back(fmt::format("{}: {} {}", device, finding.text, fmt::join(finding.types, ", ")));
  }
  return gains;
}

// Warns of what both runs know, and know differently.
struct Settings {
  std::string device;
  Warnings* warnings;

  void compare(std::string_view what, const std::string& before, const std::string& after) const {
    if (before.empty() || after.empty() || before == after) return;
    warnings->push_back(fmt::format("{}: the {} changed from {} to {}", device, what, before, after));
  }

  void compare(std::string_view what, double before, double after, std::string_view unit) const {
    if (!differ(before, after, kSettingTolerance)) return;
    compare(what, fmt::format("{:g}", before), fmt::format("{:g}{}", after, unit));
  }
};

std::vector<ProbeGain> compare_cpus(const CpuProbe& before, const CpuProbe& after, Warnings& warnings) {
  const Settings settings{"cpu", &warnings};
  settings.compare("model", before.name, after.name);
  settings.compare("number of threads", before.threads, after.threads, "");
  settings.compare("BLAS", before.blas, after.blas);
  std::vector<ProbeGain> gains = compare_products(before.products, after.products, "cpu", warnings);
  add_gain(gains, {"memory", before.memory_bandwidth, after.memory_bandwidth});
  return gains;
}

GpuComparison compare_gpus(const GpuProbe& before, const GpuProbe& after, Warnings& warnings) {
  const Settings settings{to_string(Device::gpu(after.index)), &warnings};
  settings.compare("model", before.name, after.name);
  settings.compare("PCI address", before.pci_address, after.pci_address);
  settings.compare("driver", before.driver, after.driver);
  settings.compare("power limit", before.power_limit_watts, after.power_limit_watts, " W");
  settings.compare("highest SM clock", before.max_sm_clock_mhz, after.max_sm_clock_mhz, " MHz");
  settings.compare("memory clock", before.memory_clock_mhz, after.memory_clock_mhz, " MHz");
  if (before.driver.empty() || after.driver.empty()) {
    warnings.push_back(settings.device +
                       ": a run had no NVML, so power limit, clocks and driver were not compared");
  }
  GpuComparison comparison{
      .index = after.index,
      .name = after.name,
      .rate_cap_before = before.rate_cap,
      .rate_cap_after = after.rate_cap,
      .gains = compare_products(before.products, after.products, settings.device, warnings),
      .attention_identical = same_digest(before.attention_digest, after.attention_digest)};
  if (comparison.attention_identical == false)
    warnings.push_back(settings.device + ": the bits of attention's answer differ");
  add_gain(comparison.gains, {"memory", before.memory_bandwidth, after.memory_bandwidth});
  add_gain(comparison.gains, {"upload", before.upload_bandwidth, after.upload_bandwidth});
  add_gain(comparison.gains, {"download", before.download_bandwidth, after.download_bandwidth});
  return comparison;
}

// Pairs each later GPU with an earlier one: the same card and slot, else the same model, else the only card.
std::vector<const GpuProbe*> match(const std::vector<GpuProbe>& earlier, const std::vector<GpuProbe>& later) {
  std::vector<const GpuProbe*> partners(later.size());
  for (const bool same_slot : {true, false}) {
    for (std::size_t i = 0; i < later.size(); ++i) {
      for (const GpuProbe& gpu : earlier) {
        const bool alike =
            gpu.name == later[i].name && (!same_slot || gpu.pci_address == later[i].pci_address);
        if (alike && partners[i] == nullptr && std::ranges::count(partners, &gpu) == 0) partners[i] = &gpu;
      }
    }
  }
  if (earlier.size() == 1 && later.size() == 1) partners.front() = earlier.data();
  return partners;
}

}  // namespace

ProbeComparison compare_probes(const Probe& before, const Probe& after) {
  ProbeComparison comparison;
  Warnings& warnings = comparison.warnings;
  if (!before.passed) warnings.emplace_back("an answer failed its check in the earlier run");
  if (!after.passed) warnings.emplace_back("an answer failed its check in the later run");
  Settings{"Headroom", &warnings}.compare("version", before.version, after.version);
  comparison.cpu = compare_cpus(before.cpu, after.cpu, warnings);
  const auto warn_of_lone = [&](const GpuProbe& gpu, std::string_view run) {
    warnings.push_back(fmt::format("gpu:{} ({}) is only in the {} run", gpu.index, gpu.name, run));
  };
  const std::vector<const GpuProbe*> partners = match(before.gpus, after.gpus);
  for (std::size_t i = 0; i < partners.size(); ++i) {
    if (partners[i] == nullptr) {
      warn_of_lone(after.gpus[i], "later");
    } else {
      comparison.gpus.push_back(compare_gpus(*partners[i], after.gpus[i], warnings));
    }
  }
  for (const GpuProbe& gpu : before.gpus) {
    if (std::ranges::count(partners, &gpu) == 0) warn_of_lone(gpu, "earlier");
  }
  return comparison;
}

}  // namespace headroom
