#include "ceilings/text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/table.hpp"
#include "base/units.hpp"
#include "ceilings/rate_cap.hpp"
#include "ceilings/types.hpp"

namespace headroom::ceilings {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// Empty for a figure that was not measured.
std::string show(double figure, fmt::format_string<double&> pattern) {
  return figure > 0 ? fmt::format(pattern, figure) : "";
}

std::string show_bandwidth(double rate) { return rate > 0 ? format_bytes(rate) + "/s" : "not measured"; }

std::string show_rate(std::string_view figure, double rate) {
  if (std::ranges::none_of(kProductTypes, [&](ProductType type) { return to_string(type) == figure; })) {
    return show_bandwidth(rate);
  }
  const bool tera = rate >= 1e12;
  const double number = rate / (tera ? 1e12 : 1e9);
  return fmt::format("{:.{}f} {}{}/s", number, number < 99.95 ? 1 : 0, tera ? 'T' : 'G',
                     figure == "int8" ? "OP" : "FLOP");
}

std::string format_products(const std::vector<ProbeProduct>& products, double memory_bandwidth) {
  Rows rows{{"product", "order", "rate", "spread", "ridge point"}};
  if (std::ranges::any_of(products, [](const ProbeProduct& product) { return product.sm_clock_mhz > 0; })) {
    rows.front().insert(rows.front().end(), {"SM clock", "throttled by"});
  }
  std::string missing;
  for (const ProbeProduct& product : products) {
    const std::string_view name = to_string(product.type);
    if (product.flops == 0) {
      missing += fmt::format("no {}: {}\n", name, product.reason);
      continue;
    }
    rows.push_back({std::string(name), std::to_string(product.order), show_rate(name, product.flops),
                    fmt::format("{:.1f}%", 100 * product.spread),
                    show(ridge_point(product.flops, memory_bandwidth), "{:.1f} op/byte"),
                    show(product.sm_clock_mhz, "{:.0f} MHz"),
                    fmt::format("{}", fmt::join(product.throttling, ", "))});
  }
  return (rows.size() > 1 ? format_table(rows) : "") + missing;
}

std::string format_cpu(const CpuProbe& cpu) {
  return format_table(
             {{"cpu", fmt::format("{}, {} thread{}", cpu.name, cpu.threads, cpu.threads == 1 ? "" : "s")},
              {"BLAS", cpu.blas},
              {"memory", show_bandwidth(cpu.memory_bandwidth)}}) +
         '\n' + format_products(cpu.products, cpu.memory_bandwidth);
}

std::string describe_settings(const GpuProbe& gpu) {
  std::vector<std::string> parts{gpu.driver.empty() ? "" : "driver " + gpu.driver,
                                 show(gpu.power_limit_watts, "power limit {:.0f} W"),
                                 show(gpu.max_sm_clock_mhz, "SM clock up to {:.0f} MHz"),
                                 show(gpu.memory_clock_mhz, "memory clock {:.0f} MHz")};
  std::erase(parts, "");
  return parts.empty() ? "unknown, since NVML did not answer" : fmt::format("{}", fmt::join(parts, ", "));
}

void add_rate_cap(Rows& rows, const GpuProbe& gpu) {
  rows.push_back({"rate cap", std::string(to_string(gpu.rate_cap))});
  rows.push_back({"evidence", explain_rate_cap(gpu.issue_rates)});
  const std::vector<Slowdown> slowed = slowed_by_cap(gpu.issue_rates);
  for (const std::string_view engine : {"solve", "attend"}) {
    std::vector<std::string> types;
    for (const Slowdown& one : slowed) {
      if (one.engine == engine) types.push_back(fmt::format("{:.1f}x in {}", one.at_most, one.type));
    }
    if (!types.empty())
      rows.push_back({"slows", fmt::format("{} by at most {}", engine, fmt::join(types, ", "))});
  }
  if (gpu.rate_cap == RateCap::kCapped) {
    rows.push_back({"spares", "sweep, and solve in fp32 and fp64"});
    rows.push_back({"remedy", kFullRateAdvice});
  }
  if (gpu.rate_cap == RateCap::kFull) rows.push_back({"slows", "nothing"});
  const auto plain = std::ranges::find(gpu.products, ProductType::kBf16, &ProbeProduct::type);
  if (gpu.full_rate_flops == 0 || plain == gpu.products.end()) return;
  rows.push_back(
      {"full rate",
       fmt::format("bf16 with FP16 sums makes {} at an error of {:.1e}, and plain bf16 {} at {:.1e}",
                   show_rate("bf16", gpu.full_rate_flops), gpu.full_rate_error,
                   show_rate("bf16", plain->flops), gpu.bf16_error)});
}

std::string format_gpu(const GpuProbe& gpu) {
  Rows rows{
      {to_string(Device::gpu(gpu.index)),
       fmt::format("{} at {}, {} SMs, compute capability {:.1f}", gpu.name, gpu.pci_address, gpu.sm_count,
                   gpu.compute_capability / 10.0)},
      {"settings", describe_settings(gpu)},
      {"memory", fmt::format("{}, {}", format_bytes(gpu.memory_bytes), show_bandwidth(gpu.memory_bandwidth))},
      {"host link", fmt::format("{} up and {} down when pinned, {} up from ordinary memory",
                                show_bandwidth(gpu.upload_bandwidth), show_bandwidth(gpu.download_bandwidth),
                                show_bandwidth(gpu.pageable_upload_bandwidth))},
      {"launch",
       gpu.launch_seconds > 0 ? format_seconds(gpu.launch_seconds) + " with the wait" : "not measured"}};
  add_rate_cap(rows, gpu);
  for (const std::string& failure : gpu.failures) rows.push_back({"FAILED", failure});
  return format_table(rows) + '\n' + format_products(gpu.products, gpu.memory_bandwidth);
}

std::string show_bits(std::optional<bool> identical) {
  if (!identical) return "";
  return *identical ? "identical" : "DIFFERENT";
}

Rows gain_rows(std::string device, const std::vector<ProbeGain>& gains) {
  Rows rows{{std::move(device), "before", "after", "gain"}};
  for (const ProbeGain& gain : gains) {
    rows.push_back({gain.figure, show_rate(gain.figure, gain.before), show_rate(gain.figure, gain.after),
                    fmt::format("{:.2f}x", gain.gain), gain.within_noise ? "within noise" : "",
                    show_bits(gain.identical)});
  }
  return rows;
}

}  // namespace

std::string format_probe(const Probe& probe) {
  std::string text = format_cpu(probe.cpu);
  for (const GpuProbe& gpu : probe.gpus) text += '\n' + format_gpu(gpu);
  text += '\n';
  for (const std::string& note : probe.notes) text += note + '\n';
  text += probe.passed ? "check passed" : "check FAILED";
  return text + (probe.seconds > 0 ? "; the probe took " + format_seconds(probe.seconds) : "") + '\n';
}

std::string format_comparison(const ProbeComparison& comparison) {
  std::string text = format_table(gain_rows("cpu", comparison.cpu));
  for (const GpuComparison& gpu : comparison.gpus) {
    const std::string device = to_string(Device::gpu(gpu.index));
    Rows rows = gain_rows(device, gpu.gains);
    rows.front().insert(rows.front().end(), {"", "bits"});
    rows.push_back({"attention", "", "", "", "",
                    gpu.attention_identical ? show_bits(gpu.attention_identical) : "not compared"});
    text += fmt::format("\n{}the rate cap of {} was {} and is {}\n", format_table(rows), device,
                        to_string(gpu.rate_cap_before), to_string(gpu.rate_cap_after));
  }
  return text;
}

}  // namespace headroom::ceilings
