// The signal kernels. Every pointer is to GPU memory, and the queue's device must be current.
#pragma once

#include <span>

#include "backtest/signals/kernels.hpp"
#include "backtest/signals/logic.hpp"
#include "backtest/signals/series_tile.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::backtest::gpu {

void carry_histories(const GpuQueue& queue, std::span<const Series> series, const SeriesTile& to);
void load_inputs(const GpuQueue& queue, std::span<const Series> series, const SeriesTile& to);
void compute_stage(const GpuQueue& queue, std::span<const Series> series, bool has_smoothing,
                   const SeriesTile& to);

void compare_blocks(const GpuQueue& queue, const SignalPlan& plan, const Block* blocks, const Band* bands,
                    const TileValues& from, Word* planes);

void carry_planes(const GpuQueue& queue, const TileLogic& logic);
void run_gates(const GpuQueue& queue, const TileLogic& logic, std::size_t combinations);

}  // namespace headroom::backtest::gpu
