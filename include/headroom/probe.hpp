// What this machine can do. Rates are operations or bytes a second; a figure that was not measured is 0.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/device.hpp"

namespace headroom {

/// The operands of a matrix product. FP16, BF16, TF32 and FP8 are summed in FP32, and INT8 in INT32.
enum class ProductType : std::uint8_t { kFp64, kFp32, kTf32, kFp16, kBf16, kFp8, kInt8 };

/// Whether tensor instructions that sum in FP32 issue at a reduced rate.
enum class RateCap : std::uint8_t { kUnknown, kCapped, kFull };

std::string_view to_string(ProductType type);
std::string_view to_string(RateCap verdict);

/// A product of two seeded square matrices.
struct ProbeProduct {
  ProductType type = ProductType::kFp64;
  int order = 0;
  double flops = 0;                     ///< The median of five timings.
  double spread = 0;                    ///< Their range without the two extremes, as a share of the median.
  bool passed = true;                   ///< False when sampled entries disagree with FP64.
  std::string digest;                   ///< Of every bit of a GPU's answer.
  std::string reason;                   ///< Why there is no rate.
  double sm_clock_mhz = 0;              ///< Under this load.
  std::vector<std::string> throttling;  ///< Under this load: "power", "heat" or "hardware".
};

struct CpuProbe {
  std::string name;
  int threads = 0;
  std::string blas;             ///< The library and its kernels, where it tells.
  double memory_bandwidth = 0;  ///< Of a copy: bytes read and bytes written.
  std::vector<ProbeProduct> products;
};

/// What mma.sync issues from registers, in multiply-adds a clock on one SM.
struct IssueRates {
  double fp16_into_fp16 = 0;
  double fp16_into_fp32 = 0;
  double bf16_into_fp32 = 0;
  double tf32_into_fp32 = 0;
  double spread = 0;  ///< The widest of the four.
};

struct GpuProbe {
  int index = 0;
  std::string name;
  std::string pci_address;     ///< As `lspci -D` prints it.
  int compute_capability = 0;  ///< 90 for 9.0.
  int sm_count = 0;
  double memory_bytes = 0;

  double memory_bandwidth = 0;  ///< Of a copy: bytes read and bytes written.
  double upload_bandwidth = 0;  ///< From pinned memory.
  double download_bandwidth = 0;
  double pageable_upload_bandwidth = 0;  ///< From ordinary memory, as the engines do it.
  double launch_seconds = 0;             ///< To launch an empty kernel and wait for it.
  std::vector<ProbeProduct> products;

  RateCap rate_cap = RateCap::kUnknown;
  IssueRates issue_rates;
  std::string attention_digest;  ///< Of every bit of `attend`'s answer to a seeded batch.

  // From NVML, where it is installed.
  std::string driver;
  double power_limit_watts = 0;
  double max_sm_clock_mhz = 0;
  double memory_clock_mhz = 0;

  std::vector<std::string> failures;  ///< The steps that could not run, each with its cause.

  // As the driver states them. A file of release 0.1 has neither.
  int fp64_ratio = 0;  ///< How many times faster FP32 is than FP64.
  int memory_bus_bits = 0;

  // full_rate_linear on the BF16 product's matrices. The errors are against FP64, in the 2-norm of a sample.
  double full_rate_flops = 0;
  double full_rate_error = 0;
  double bf16_error = 0;  ///< Of the plain product.
};

struct Probe {
  std::string version;  ///< Of Headroom.
  double seconds = 0;
  bool passed = true;  ///< Every answer passed its check.
  CpuProbe cpu;
  std::vector<GpuProbe> gpus;
  std::vector<std::string> notes;  ///< Why a GPU is not listed.
};

struct ProbeOptions {
  Device device;  ///< The CPU is always measured. With it: every GPU (auto), none (cpu), or that one.
  int threads = 0;
  std::vector<ProductType> types;  ///< The GPUs' products. Empty is all.
  Progress progress;
};

/// Takes some seconds, and all of the machine.
Probe probe(const ProbeOptions& options = {});

/// One figure in two runs.
struct ProbeGain {
  std::string figure;  ///< A product's type, "memory", "upload" or "download".
  double before = 0;
  double after = 0;
  double gain = 0;                ///< After over before.
  bool within_noise = false;      ///< The timings' spread could explain it.
  std::optional<bool> identical;  ///< In every bit. Empty unless both runs made the same product.
};

struct GpuComparison {
  int index = 0;  ///< In the later run.
  std::string name;
  RateCap rate_cap_before = RateCap::kUnknown;
  RateCap rate_cap_after = RateCap::kUnknown;
  std::vector<ProbeGain> gains;
  std::optional<bool> attention_identical;
};

struct ProbeComparison {
  std::vector<ProbeGain> cpu;
  std::vector<GpuComparison> gpus;
  std::vector<std::string> warnings;  ///< What else changed, and could explain a gain or a different bit.
};

ProbeComparison compare_probes(const Probe& before, const Probe& after);

/// The JSON of `headroom probe --save`. A failure to write leaves an earlier file whole.
void write_probe(const std::filesystem::path& path, const Probe& probe);
Probe read_probe(const std::filesystem::path& path);

}  // namespace headroom
