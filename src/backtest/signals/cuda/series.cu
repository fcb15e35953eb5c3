// Computes the series of series_math-inl.hpp, a launch for each stage of their graph. A thread owns one run
// (256 bars) of one series, and the 32 warp lanes take neighbouring runs, so memory access is coalesced (see
// tile.hpp). The file is compiled without fused multiply-adds.
#include <cmath>

#include "backtest/cuda/each.cuh"
#include "backtest/signals/cuda/launchers.hpp"
#include "backtest/signals/logarithm.hpp"
#include "device/warp.hpp"

namespace headroom::backtest::gpu {
namespace {

using Vector = double;
constexpr int kLoadsInFlight = 4;

HEADROOM_HOST_DEVICE double all(double value) { return value; }
HEADROOM_HOST_DEVICE double load(const double* from) { return *from; }
HEADROOM_HOST_DEVICE void store(double value, double* to) { *to = value; }
HEADROOM_HOST_DEVICE double where(bool mask, double yes, double no) { return mask ? yes : no; }
HEADROOM_HOST_DEVICE double abs_of(double value) { return fabs(value); }
HEADROOM_HOST_DEVICE double sqrt_of(double value) { return sqrt(value); }
HEADROOM_HOST_DEVICE double log_of(double value) { return logarithm(value); }
HEADROOM_HOST_DEVICE double simd_lane_ids() { return 0; }

HEADROOM_HOST_DEVICE double gather(const double* from, const double* offset) {
  return from[*reinterpret_cast<const std::int64_t*>(offset)];
}

/// FP32 values are packed into the first half of the series' memory.
HEADROOM_HOST_DEVICE void store_fp32(double value, double* slot, std::ptrdiff_t offset) {
  reinterpret_cast<float*>(slot)[offset] = static_cast<float>(value);
}

#include "backtest/signals/series_math-inl.hpp"

struct CarryRow {
  static constexpr int kResidentBlocks = 8;
  const Series* series;
  SeriesTile to;

  __device__ void operator()(int task) const {
    to.carry_history(series[task / (kRunBars + 1)], task % (kRunBars + 1));
  }
};

struct LoadInput {
  static constexpr int kResidentBlocks = 8;
  const Series* series;
  SeriesTile to;

  __device__ void operator()(int task) const {
    to.load_input(series[task / to.tile.runs / kRunBars], task % to.tile.runs,
                  task / to.tile.runs % kRunBars);
  }
};

enum class Pass : std::uint8_t { kSummarize, kCompute };

template <Pass kPass>
struct EachRun {
  static constexpr int kResidentBlocks = 6;
  const Series* series;
  SeriesTile to;

  __device__ void operator()(int task) const {
    const int warp_runs = round_up(to.tile.runs, device::kWarpSize);  // A warp stays within one series.
    const int run = task % warp_runs;
    if (run >= to.tile.runs) return;
    const Series& mine = series[task / warp_runs];
    if constexpr (kPass == Pass::kCompute) {
      compute_run(mine, to, run);
    } else if (mine.kind == Series::Kind::kSmooth) {
      summarize_run(mine, to, run);
    }
  }
};

struct ChainRuns {
  static constexpr int kResidentBlocks = 8;
  const Series* series;
  SeriesTile to;

  __device__ void operator()(int task) const {
    if (series[task].kind == Series::Kind::kSmooth) to.chain_runs(series[task]);
  }
};

}  // namespace

void carry_histories(const GpuQueue& queue, std::span<const Series> series, const SeriesTile& to) {
  launch_each(queue, series.size() * (kRunBars + 1), CarryRow{series.data(), to});
}

void load_inputs(const GpuQueue& queue, std::span<const Series> series, const SeriesTile& to) {
  launch_each(queue, series.size() * kRunBars * to.tile.runs, LoadInput{series.data(), to});
}

void compute_stage(const GpuQueue& queue, std::span<const Series> series, bool has_smoothing,
                   const SeriesTile& to) {
  const std::size_t runs = series.size() * round_up(to.tile.runs, device::kWarpSize);
  if (has_smoothing) {
    launch_each(queue, runs, EachRun<Pass::kSummarize>{series.data(), to});
    launch_each(queue, series.size(), ChainRuns{series.data(), to});
  }
  launch_each(queue, runs, EachRun<Pass::kCompute>{series.data(), to});
}

}  // namespace headroom::backtest::gpu
