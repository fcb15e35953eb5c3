// The sweep's kernels. Every pointer is to GPU memory, and the queue's device must be current.
#pragma once

#include <span>

#include "backtest/accounts/stops.hpp"
#include "backtest/signals/logic.hpp"
#include "backtest/signals/series_tile.hpp"
#include "headroom/sweep.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::backtest::gpu {

inline constexpr int kWarpThreads = 32;

void carry_histories(const GpuQueue& queue, std::span<const Series> series, const SeriesTile& to);
void load_inputs(const GpuQueue& queue, std::span<const Series> series, const SeriesTile& to);
void compute_stage(const GpuQueue& queue, std::span<const Series> series, bool has_smoothing,
                   const SeriesTile& to);

void compare_blocks(const GpuQueue& queue, const Plan& plan, std::span<const Block> blocks,
                    const TileValues& from, Word* planes);

void carry_planes(const GpuQueue& queue, const TileLogic& logic);
void evaluate_rules(const GpuQueue& queue, const TileLogic& logic, std::size_t combinations);

void open_histories(const GpuQueue& queue, std::span<Stretch> histories);
void tabulate_tile(const GpuQueue& queue, const Market& market, const Tile& tile, int tables,
                   Extremes* extremes);
void walk_tile(const GpuQueue& queue, const TileWalk& walk);
void walk_tile_with_stops(const GpuQueue& queue, const TileWalk& walk, Watch* watches);
void compute_metrics(const GpuQueue& queue, std::span<const Stretch> histories, const Market& market,
                     Metrics* rows);

}  // namespace headroom::backtest::gpu
