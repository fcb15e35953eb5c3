// Computes the series of series_math-inl.hpp. A SIMD lane owns one run (256 bars) of one series, and a vector
// up to 8 neighbouring runs (see tile.hpp).
#include <array>
#include <cmath>
#include <cstdint>

#include "backtest/signals/cpu/vector_kernels.hpp"
#include "backtest/signals/logarithm.hpp"

// The vectors of these targets have no fixed size, so they cannot be members of a class.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backtest/signals/cpu/vector_series.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headroom::backtest::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::CappedTag<double, kRunAlignment>;
using Vector = hn::Vec<Doubles>;
constexpr int kSimdLanes = hn::MaxLanes(Doubles());
constexpr int kLoadsInFlight = 1;

Vector all(double value) { return hn::Set(Doubles(), value); }
Vector load(const double* from) { return hn::LoadU(Doubles(), from); }
void store(Vector value, double* to) { hn::StoreU(value, Doubles(), to); }
Vector where(hn::Mask<Doubles> mask, Vector yes, Vector no) { return hn::IfThenElse(mask, yes, no); }
Vector abs_of(Vector value) { return hn::Abs(value); }
Vector sqrt_of(Vector value) { return hn::Sqrt(value); }
Vector simd_lane_ids() { return hn::Iota(Doubles(), 0); }

Vector log_of(Vector value) {
  std::array<double, kSimdLanes> lanes{};
  store(value, lanes.data());
  for (double& lane : lanes) lane = logarithm(lane);
  return load(lanes.data());
}

Vector gather(const double* from, const double* offsets) {
  return hn::GatherIndex(Doubles(), from, hn::BitCast(hn::RebindToSigned<Doubles>(), load(offsets)));
}

/// A CPU gains nothing from FP32 here, so it rounds as a GPU does and stores a double.
void store_fp32(Vector value, double* slot, std::ptrdiff_t offset) {
  store(hn::PromoteTo(Doubles(), hn::DemoteTo(hn::Rebind<float, Doubles>(), value)), slot + offset);
}

#include "backtest/signals/series_math-inl.hpp"

HWY_FLATTEN void compute_runs(const Series& series, const SeriesTile& tile) {
  const int runs = round_up(tile.tile.runs, kRunAlignment);
  if (series.kind == Series::Kind::kSmooth) {
    for (int run = 0; run < runs; run += kSimdLanes) summarize_run(series, tile, run);
    tile.chain_runs(series);
  }
  for (int run = 0; run < runs; run += kSimdLanes) compute_run(series, tile, run);
}

}  // namespace
}  // namespace headroom::backtest::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::backtest::cpu {

HWY_EXPORT(compute_runs);

void compute_runs(const Series& series, const SeriesTile& tile) {
  HWY_DYNAMIC_DISPATCH(compute_runs)(series, tile);
}

}  // namespace headroom::backtest::cpu
#endif
