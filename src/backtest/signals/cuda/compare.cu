// Compares series into bit planes, with register tiling as in a matrix multiplication: 4 left by 4 right
// series. A thread owns one 64-bar word of one run for such a block, and the 32 warp lanes take 32
// neighbouring runs, so loads are coalesced. A thread block has 16 warps on neighbouring blocks, which share
// series through L1.
#include <cstdint>

#include <algorithm>

#include "backtest/signals/cuda/launchers.hpp"
#include "device/warp.hpp"
#include "runtime/cuda/calls.hpp"

namespace headroom::backtest::gpu {
namespace {

constexpr int kHalfBars = kWordBars / 2;

template <Block::Kind kKind>
constexpr int kRows = kKind == Block::Kind::kBands ? 1 : kBlockSide;

/// Half a word of each plane of a block, since a register has 32 bits.
struct HalfWords {
  std::uint32_t above[kBlockSide][kBlockSide] = {};
  std::uint32_t below[kBlockSide][kBlockSide] = {};
};

/// This is PTX because the compiler would compare, select and combine: three instructions instead of two.
__device__ void set_bit_if_less(std::uint32_t& word, std::uint32_t bit, double a, double b) {
  asm("{ .reg .pred p; setp.lt.f64 p, %2, %3; @p or.b32 %0, %0, %1; }"
      : "+r"(word)
      : "r"(bit), "d"(a), "d"(b));
}

__device__ void set_bit_if_less(std::uint32_t& word, std::uint32_t bit, float a, float b) {
  asm("{ .reg .pred p; setp.lt.f32 p, %2, %3; @p or.b32 %0, %0, %1; }"
      : "+r"(word)
      : "r"(bit), "f"(a), "f"(b));
}

/// `first` is the offset of the first bar within a series.
template <class Real, Block::Kind kKind>
__device__ HalfWords compare_half(const Block& block, const Band* bands, const TileValues& from, int first) {
  const auto start = [&](int series) {
    return reinterpret_cast<const Real*>(from.values + series * from.shape.series_size()) + first;
  };
  const Real* left[kBlockSide];
  const Real* upper[kBlockSide];
  const Real* right[kBlockSide];
  Band own[kBlockSide];
  for (int i = 0; i < kBlockSide; ++i) {
    left[i] = start(block.left[i]);
    if constexpr (kKind == Block::Kind::kBands) own[i] = bands[block.right[i]];
    upper[i] = start(kKind == Block::Kind::kBands ? own[i][1].series : block.upper[i]);
    right[i] = start(kKind == Block::Kind::kBands ? own[i][0].series : block.right[i]);
  }
  HalfWords bits;
#pragma unroll 2
  for (int bar = 0; bar < kHalfBars; ++bar) {
    const int at = bar * from.shape.pitch();
    Real others[kBlockSide];
    for (int j = 0; j < kBlockSide; ++j) {
      others[j] = __ldg(right[j] + at);
      // Unfused, as a stored series would be.
      if constexpr (kKind == Block::Kind::kBands)
        others[j] =
            __dmul_rn(own[j][0].weight, others[j]) + __dmul_rn(own[j][1].weight, __ldg(upper[j] + at));
    }
    for (int i = 0; i < kRows<kKind>; ++i) {
      Real low = __ldg(left[i] + at);
      Real high = 0;
      if constexpr (kKind == Block::Kind::kEdges) {
        high = __ldg(upper[i] + at);
      } else {
        const double band = __dmul_rn(fabs(low), kTieBand);
        high = low + band;
        low -= band;
      }
      for (int j = 0; j < kBlockSide; ++j) {
        set_bit_if_less(bits.above[i][j], 1U << bar, others[j], low);
        set_bit_if_less(bits.below[i][j], 1U << bar, high, others[j]);
      }
    }
  }
  return bits;
}

template <class Real, Block::Kind kKind>
__global__ void __launch_bounds__(device::kWarpSize* kNeighbourBlocks, 1)
    compare_words(const Block* blocks, int block_count, const Band* bands,
                  const __grid_constant__ TileValues from, Word* planes) {
  const int index = static_cast<int>(blockIdx.x * kNeighbourBlocks + threadIdx.y);
  const int run = static_cast<int>(blockIdx.z * device::kWarpSize + threadIdx.x);
  const int word = static_cast<int>(blockIdx.y);
  if (index >= block_count || run >= from.tile.runs) return;
  const Block& block = blocks[index];
  const TileShape& shape = from.shape;
  const int first = shape.halo + run + shape.offset(word * kWordBars);
  const HalfWords early = compare_half<Real, kKind>(block, bands, from, first);
  const HalfWords late = compare_half<Real, kKind>(block, bands, from, first + shape.offset(kHalfBars));
  for (int i = 0; i < kRows<kKind>; ++i) {
    auto* pairs = reinterpret_cast<uint4*>(planes + shape.row_start(block.index, i, run * kRunWords + word));
    for (int j = 0; j < kBlockSide; ++j) {
      pairs[j] = make_uint4(early.above[i][j], late.above[i][j], early.below[i][j], late.below[i][j]);
    }
  }
}

template <class Real, Block::Kind kKind>
void launch(const GpuQueue& queue, const SignalPlan& plan, const Block* blocks, const Band* bands,
            const TileValues& from, Word* planes) {
  const auto own = std::ranges::equal_range(plan.blocks, kKind, {}, &Block::kind);
  if (own.empty()) return;
  const int count = static_cast<int>(own.size());
  const dim3 grid(ceil_div(count, kNeighbourBlocks), kRunWords, ceil_div(from.tile.runs, device::kWarpSize));
  const dim3 threads(device::kWarpSize, kNeighbourBlocks);
  compare_words<Real, kKind><<<grid, threads, 0, cuda::stream_of(queue)>>>(
      blocks + (own.begin() - plan.blocks.begin()), count, bands, from, planes);
  cuda::check_launch("comparing series");
}

}  // namespace

void compare_blocks(const GpuQueue& queue, const SignalPlan& plan, const Block* blocks, const Band* bands,
                    const TileValues& from, Word* planes) {
  if (plan.fp32) return launch<float, Block::Kind::kEdges>(queue, plan, blocks, bands, from, planes);
  launch<double, Block::Kind::kPlain>(queue, plan, blocks, bands, from, planes);
  launch<double, Block::Kind::kEdges>(queue, plan, blocks, bands, from, planes);
  launch<double, Block::Kind::kBands>(queue, plan, blocks, bands, from, planes);
}

}  // namespace headroom::backtest::gpu
