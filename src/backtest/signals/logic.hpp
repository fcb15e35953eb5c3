// Runs the gates of a plan: from the planes of the comparisons to one plane for each rule and combination.
#pragma once

#include "backtest/signals/plan.hpp"
#include "base/host_device.hpp"

namespace headroom::backtest {

struct TileLogic {
  const Gate* gates = nullptr;
  const int* wiring = nullptr;
  Word* planes = nullptr;
  TileShape shape;
  Tile tile;
  int pairs = 0;
  int rules = 0;
  int compared_planes = 0;
  int first_bar = 0;

  /// Keeps a compared plane's last word for the next tile. It must run before that tile is compared.
  HEADROOM_HOST_DEVICE void carry(int plane) const {
    Word* words = planes + shape.plane_start(plane);
    words[-kRowPlanes] =
        tile.first_run == 0 ? 0 : words[(std::ptrdiff_t{shape.runs} * kRunWords - 1) * kRowPlanes];
  }

  /// Evaluates a combination's rules over one run, whose words go through each gate together.
  HEADROOM_HOST_DEVICE void evaluate(int combination, int run) const {
    const int* wires = wiring + std::ptrdiff_t{combination} * 2 * pairs;
    Word* run_planes = planes + std::ptrdiff_t{run} * kRunWords * kRowPlanes;
    const Gate* gate = gates;
    for (int rule = 0; rule < rules; rule += 2) {
      const Words longs = next_rule(gate, wires, run_planes, tile.first_bar(run));
      const Words shorts = next_rule(gate, wires, run_planes, tile.first_bar(run));
      Word* out = run_planes + shape.plane_start(compared_planes + combination * rules + rule);
      for (int i = 0; i < kRunWords; ++i) store_pair(out + i * kRowPlanes, longs[i], shorts[i]);
    }
  }

 private:
  using Words = std::array<Word, kRunWords>;

  /// Runs the gates up to the next end. The top of the stack is a variable, so it stays in registers.
  HEADROOM_HOST_DEVICE Words next_rule(const Gate*& gate, const int* wires, const Word* run_planes,
                                       int run_bar) const {
    std::array<Words, kDeepestStack> under;
    Words top{};
    for (int depth = 0;;) {
      const Gate step = *gate++;
      if (step.code == Gate::Code::kEnd) break;
      if (step.code == Gate::Code::kAnd || step.code == Gate::Code::kOr) {
        const Words& other = under[--depth - 1];
        for (int i = 0; i < kRunWords; ++i)
          top[i] = step.code == Gate::Code::kAnd ? top[i] & other[i] : top[i] | other[i];
      } else {
        if (depth++ > 0) under[depth - 2] = top;
        const int* wire = wires + std::ptrdiff_t{2} * step.index;
        top = read(run_planes + shape.plane_start(wire[0] + (step.below ? 1 : 0)), step.code);
        for (Word& word : top) word ^= step.negated ? kAllBars : 0;
        const int first = greater(wire[1] + (step.code == Gate::Code::kReadEarlier ? 1 : 0), first_bar);
        if (first <= run_bar) continue;
        for (int i = 0; i < kRunWords; ++i) top[i] &= ~first_bars(first - run_bar - i * kWordBars);
      }
    }
    return top;
  }

  HEADROOM_HOST_DEVICE static Words read(const Word* plane, Gate::Code code) {
    Words words;
    for (int i = 0; i < kRunWords; ++i) words[i] = plane[i * kRowPlanes];
    if (code == Gate::Code::kRead) return words;
    for (int i = kRunWords - 1; i >= 0; --i)
      words[i] = delayed(words[i], has_bar(i > 0 ? words[i - 1] : plane[-kRowPlanes], kWordBars - 1));
    return words;
  }

  HEADROOM_HOST_DEVICE static void store_pair(Word* to, Word first, Word second) {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<ulonglong2*>(to) = {first, second};
#else
    to[0] = first;
    to[1] = second;
#endif
  }
};

inline TileLogic plan_logic(const SignalPlan& plan, const Tile& tile, const Gate* gates, const int* wiring,
                            Word* planes) {
  const Logic& logic = plan.logic;
  return {gates,          wiring,      planes,      plan.shape(),
          tile,           logic.pairs, logic.rules, plan.compared_planes(),
          logic.first_bar};
}

}  // namespace headroom::backtest
