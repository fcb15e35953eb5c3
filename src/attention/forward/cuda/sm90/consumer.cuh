// A consumer warpgroup of the Hopper kernel, which owns 64 rows of each tile. The softmax of one block runs
// while the tensor cores multiply the last block's values, even where that block belongs to the tile before.
// The two warpgroups take turns to issue their wgmma, which is FlashAttention-3's ping-pong schedule.
#pragma once

#include "attention/forward/cuda/sm90/epilogue.cuh"
#include "device/wgmma.cuh"

namespace headroom::attention::sm90 {

template <class Element, int kDim, bool kCapped>
class Warpgroup {
 public:
  __device__ Warpgroup(const Task& task, Shared<kDim>& shared, int warp)
      : task_(task), shared_(shared), warp_(warp), group_(warp / 4) {}

  __device__ __forceinline__ void run() {
    if (group_ == 1) pass_turn();
    for (Tile tile = read_plan(0); tile.header.blocks >= 0;) {
      float out[kDim / 2];
      clear(out);
      shared_.query_pipeline.consumer_wait(tile.turn);
      const Tile next = tile.header.blocks > 0 ? walk_tiles(tile, out) : tile_after(tile);
      write(tile, out);
      tile = next;
    }
    if (group_ == 0) await_turn();
    tma_store_wait_read();
  }

 private:
  static constexpr int kTurnBarrier = 1;
  static constexpr int kGroupBarrier = kTurnBarrier + kGroups;

  struct Tile {
    unsigned turn;
    TileHeader header;
    Softmax softmax;
  };

  /// The registers that pass from a block's Q K' to its P V.
  struct InFlight {
    float scores[kScores];
    std::uint32_t weights[kScores / 2];
    RowPair rescale;
  };

  __device__ __forceinline__ Tile read_plan(unsigned turn) const {
    shared_.plan_pipeline.consumer_wait(turn);
    const TilePlan& plan = shared_.plans[shared_.plan_pipeline.stage(turn)];
    const int row = warp_ * kWarpRows + lane_id() / 4;
    Tile tile{turn, plan.header, {plan.keys[row], plan.keys[row + 8]}};
    // So that the compiler knows it to be uniform.
    tile.header.blocks = __shfl_sync(kFullMask, tile.header.blocks, 0);
    shared_.plan_pipeline.consumer_release(turn);
    return tile;
  }

  /// By now the output of the tile before has been read, as a rule, so its slot can go without a wait.
  __device__ __forceinline__ Tile tile_after(const Tile& tile) const {
    tma_store_wait_read();
    if (tile.turn > 0) release(shared_.query_pipeline, tile.turn - 1);
    return read_plan(tile.turn + 1);
  }

  __device__ auto& queries_of(const Tile& tile) const {
    return shared_.queries[shared_.query_pipeline.stage(tile.turn)][group_];
  }

  __device__ __forceinline__ void write(const Tile& tile, const float (&out)[kDim / 2]) const {
    named_barrier_sync(kGroupBarrier + group_, kGroupThreads);
    WarpOutput<Element, kDim>(task_, tile.header, warp_, queries_of(tile)).write(out, tile.softmax);
    __syncwarp();
  }

  /// Goes on until a tile has no keys, and returns that one. The tile before it is left to be written.
  __device__ __forceinline__ Tile walk_tiles(Tile& tile, float (&out)[kDim / 2]) {
    InFlight flight;
    shared_.key_pipeline.consumer_wait(block_);
    issue_qk(tile, flight.scores);
    wgmma_wait<0>();
    softmax_step(tile, 0, flight);
    convert(flight.scores, flight.weights);
    for (;;) {
#pragma unroll 1
      for (int block = 1; block < tile.header.blocks; ++block) {
        step(tile, block, flight, out);
        scale_rows(out, flight.rescale);
        fence_operands(out);
        convert(flight.scores, flight.weights);
      }
      Tile next = tile_after(tile);
      if (next.header.blocks <= 0) {
        issue_pv(block_, flight.weights, out);
        finish_pv(block_++, flight.weights, out);
        return next;
      }
      shared_.query_pipeline.consumer_wait(next.turn);
      shared_.key_pipeline.consumer_wait(block_ + 1);
      step(next, 0, flight, out);
      convert(flight.scores, flight.weights);
      write(tile, out);
      clear(out);
      tile = next;
    }
  }

  /// Takes the softmax of a block whose keys have full, and adds the values of the one before.
  __device__ __forceinline__ void step(Tile& tile, int block, InFlight& flight, float (&out)[kDim / 2]) {
    ++block_;
    await_turn();
    issue_qk(tile, flight.scores);
    issue_pv(block_ - 1, flight.weights, out);
    pass_turn();
    wgmma_wait<1>();
    softmax_step(tile, block, flight);
    finish_pv(block_ - 1, flight.weights, out);
  }

  __device__ __forceinline__ void softmax_step(Tile& tile, int block, InFlight& flight) const {
    fence_operands(flight.scores);
    release(shared_.key_pipeline, block_);
    flight.rescale = tile.softmax.template step<kCapped>(task_.job.scores, key_block(tile.header.keys, block),
                                                         flight.scores);
    fence_operands(flight.scores);
    // Without a branch here, the assembler waits for the values before the softmax.
    if (block + 1 < tile.header.blocks) shared_.key_pipeline.consumer_wait(block_ + 1);
  }

  __device__ __forceinline__ static void clear(float (&out)[kDim / 2]) {
#pragma unroll
    for (int i = 0; i < kDim / 2; ++i) out[i] = 0;
    fence_operands(out);
  }

  __device__ __forceinline__ void issue_qk(const Tile& tile, float (&scores)[kScores]) const {
    constexpr int kStepsPerBox = kBoxColumns / 16;
    const std::uint64_t queries = matrix_descriptor(shared_address(queries_of(tile)));
    const std::uint64_t keys =
        matrix_descriptor(shared_address(shared_.keys[shared_.key_pipeline.stage(block_)]));
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kDim / 16; ++step) {
      const int box = step / kStepsPerBox;
      const int within = step % kStepsPerBox * 32;
      wgmma_ss<Element>(scores, advanced(queries, box * kGroupRows * kRowBytes + within),
                        advanced(keys, box * kBlockKeys * kRowBytes + within), step);
    }
    wgmma_commit();
  }

  __device__ __forceinline__ void issue_pv(unsigned block, std::uint32_t (&weights)[kScores / 2],
                                           float (&out)[kDim / 2]) const {
    shared_.value_pipeline.consumer_wait(block);
    const std::uint64_t values = matrix_descriptor(
        shared_address(shared_.values[shared_.value_pipeline.stage(block)]), kBlockKeys * kRowBytes);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kBlockKeys / 16; ++step)
      wgmma_rs<Element>(out, weights + 4 * step, advanced(values, step * 16 * kRowBytes));
    wgmma_commit();
  }

  __device__ __forceinline__ void finish_pv(unsigned block, std::uint32_t (&weights)[kScores / 2],
                                            float (&out)[kDim / 2]) const {
    wgmma_wait<0>();
    fence_operands(out);
    fence_operands(weights);
    release(shared_.value_pipeline, block);
  }

  __device__ __forceinline__ static void convert(const float (&scores)[kScores],
                                                 std::uint32_t (&weights)[kScores / 2]) {
#pragma unroll
    for (int i = 0; i < kScores / 2; ++i) weights[i] = pack<Element>(scores[2 * i], scores[2 * i + 1]);
    fence_operands(weights);
  }

  template <int kStages>
  __device__ static void release(Pipeline<kStages>& pipeline, unsigned turn) {
    if (lane_id() == 0) pipeline.consumer_release(turn);
  }

  __device__ void await_turn() const { named_barrier_sync(kTurnBarrier + group_, kGroups * kGroupThreads); }
  __device__ void pass_turn() const {
    named_barrier_arrive(kTurnBarrier + 1 - group_, kGroups * kGroupThreads);
  }

  const Task& task_;
  Shared<kDim>& shared_;
  int warp_;
  int group_;
  unsigned block_ = 0;  ///< The turn of the pipelines of keys and values.
};

}  // namespace headroom::attention::sm90
