// A computing warpgroup of the Hopper kernel, which owns 64 rows of each tile. The softmax of one block runs
// while the tensor cores multiply the last block's values, even where that block belongs to the tile before,
// and the two warpgroups take turns to start their products.
#pragma once

#include "attention/forward/cuda/sm90/epilogue.cuh"
#include "attention/forward/cuda/sm90/wgmma.cuh"

namespace headroom::attention::hopper {

template <class Element, int kDim, bool kCapped>
class Warpgroup {
 public:
  __device__ Warpgroup(const Task& task, Shared<kDim>& shared, int warp)
      : task_(task), shared_(shared), warp_(warp), group_(warp / 4) {}

  __device__ __forceinline__ void run() {
    if (group_ == 1) pass_turn();
    for (Tile tile = read_plan(0); tile.header.blocks >= 0;) {
      float sums[kDim / 2];
      clear(sums);
      shared_.query_ring.await_full(tile.turn);
      const Tile next = tile.header.blocks > 0 ? walk_tiles(tile, sums) : tile_after(tile);
      write(tile, sums);
      tile = next;
    }
    if (group_ == 0) await_turn();
    await_stores_read();
  }

 private:
  static constexpr int kTurnBarrier = 1;
  static constexpr int kGroupBarrier = kTurnBarrier + kGroups;

  struct Tile {
    unsigned turn;
    TileHeader header;
    Softmax softmax;
  };

  /// What passes from a block's scores to its values.
  struct Flight {
    float scores[kScores];
    std::uint32_t weights[kScores / 2];
    float shrink[2];
  };

  __device__ __forceinline__ Tile read_plan(unsigned turn) const {
    shared_.plan_ring.await_full(turn);
    const TilePlan& plan = shared_.plans[shared_.plan_ring.slot(turn)];
    const int row = warp_ * kWarpRows + lane_index() / 4;
    Tile tile{turn, plan.header, {plan.keys[row], plan.keys[row + 8]}};
    // So that the compiler knows it to be uniform.
    tile.header.blocks = __shfl_sync(kAllLanes, tile.header.blocks, 0);
    shared_.plan_ring.release(turn);
    return tile;
  }

  /// By now the output of the tile before has been read, as a rule, so its slot can go without a wait.
  __device__ __forceinline__ Tile tile_after(const Tile& tile) const {
    await_stores_read();
    if (tile.turn > 0) release(shared_.query_ring, tile.turn - 1);
    return read_plan(tile.turn + 1);
  }

  __device__ auto& queries_of(const Tile& tile) const {
    return shared_.queries[shared_.query_ring.slot(tile.turn)][group_];
  }

  __device__ __forceinline__ void write(const Tile& tile, const float (&sums)[kDim / 2]) const {
    meet(kGroupBarrier + group_, kGroupThreads);
    WarpOutput<Element, kDim>(task_, tile.header, warp_, queries_of(tile)).write(sums, tile.softmax);
    __syncwarp();
  }

  /// Goes on until a tile has no keys, and returns that one. The tile before it is left to be written.
  __device__ __forceinline__ Tile walk_tiles(Tile& tile, float (&sums)[kDim / 2]) {
    Flight flight;
    shared_.key_ring.await_full(block_);
    start_scores(tile, flight.scores);
    await_products<0>();
    weigh(tile, 0, flight);
    narrow(flight.scores, flight.weights);
    for (;;) {
#pragma unroll 1
      for (int block = 1; block < tile.header.blocks; ++block) {
        step(tile, block, flight, sums);
#pragma unroll
        for (int i = 0; i < kDim / 2; ++i) sums[i] *= flight.shrink[row_of_entry(i)];
        pin(sums);
        narrow(flight.scores, flight.weights);
      }
      Tile next = tile_after(tile);
      if (next.header.blocks <= 0) {
        start_values(block_, flight.weights, sums);
        finish_values(block_++, flight.weights, sums);
        return next;
      }
      shared_.query_ring.await_full(next.turn);
      shared_.key_ring.await_full(block_ + 1);
      step(next, 0, flight, sums);
      narrow(flight.scores, flight.weights);
      write(tile, sums);
      clear(sums);
      tile = next;
    }
  }

  /// Weighs a block whose keys have arrived, and adds the values of the one before.
  __device__ __forceinline__ void step(Tile& tile, int block, Flight& flight, float (&sums)[kDim / 2]) {
    ++block_;
    await_turn();
    start_scores(tile, flight.scores);
    start_values(block_ - 1, flight.weights, sums);
    pass_turn();
    await_products<1>();
    weigh(tile, block, flight);
    finish_values(block_ - 1, flight.weights, sums);
  }

  __device__ __forceinline__ void weigh(Tile& tile, int block, Flight& flight) const {
    pin(flight.scores);
    release(shared_.key_ring, block_);
    tile.softmax.template take<kCapped>(task_.job, key_block(tile.header.keys, block), flight.scores,
                                        flight.shrink);
    pin(flight.scores);
    // Without a branch here, the assembler waits for the values before the softmax.
    if (block + 1 < tile.header.blocks) shared_.key_ring.await_full(block_ + 1);
  }

  __device__ __forceinline__ static void clear(float (&sums)[kDim / 2]) {
#pragma unroll
    for (int i = 0; i < kDim / 2; ++i) sums[i] = 0;
    pin(sums);
  }

  __device__ __forceinline__ void start_scores(const Tile& tile, float (&scores)[kScores]) const {
    constexpr int kStepsPerBox = kBoxColumns / 16;
    const std::uint64_t queries = describe(address_of(queries_of(tile)));
    const std::uint64_t keys = describe(address_of(shared_.keys[shared_.key_ring.slot(block_)]));
    begin_products();
#pragma unroll
    for (int step = 0; step < kDim / 16; ++step) {
      const int box = step / kStepsPerBox;
      const int within = step % kStepsPerBox * 32;
      multiply_by_keys<Element>(scores, moved(queries, box * kGroupRows * kRowBytes + within),
                                moved(keys, box * kBlockKeys * kRowBytes + within), step);
    }
    commit_products();
  }

  __device__ __forceinline__ void start_values(unsigned block, std::uint32_t (&weights)[kScores / 2],
                                               float (&sums)[kDim / 2]) const {
    shared_.value_ring.await_full(block);
    const std::uint64_t values =
        describe(address_of(shared_.values[shared_.value_ring.slot(block)]), kBlockKeys * kRowBytes);
    begin_products();
#pragma unroll
    for (int step = 0; step < kBlockKeys / 16; ++step)
      multiply_by_values<Element>(sums, weights + 4 * step, moved(values, step * 16 * kRowBytes));
    commit_products();
  }

  __device__ __forceinline__ void finish_values(unsigned block, std::uint32_t (&weights)[kScores / 2],
                                                float (&sums)[kDim / 2]) const {
    await_products<0>();
    pin(sums);
    pin(weights);
    release(shared_.value_ring, block);
  }

  __device__ __forceinline__ static void narrow(const float (&scores)[kScores],
                                                std::uint32_t (&weights)[kScores / 2]) {
#pragma unroll
    for (int i = 0; i < kScores / 2; ++i) weights[i] = ptx::pack<Element>(scores[2 * i], scores[2 * i + 1]);
    pin(weights);
  }

  template <int kSlots>
  __device__ static void release(Ring<kSlots>& ring, unsigned turn) {
    if (lane_index() == 0) ring.release(turn);
  }

  __device__ void await_turn() const { meet(kTurnBarrier + group_, kGroups * kGroupThreads); }
  __device__ void pass_turn() const { pass(kTurnBarrier + 1 - group_, kGroups * kGroupThreads); }

  const Task& task_;
  Shared<kDim>& shared_;
  int warp_;
  int group_;
  unsigned block_ = 0;  ///< The turn of the rings of keys and values.
};

}  // namespace headroom::attention::hopper
