// Compares series into bit planes, one left against four right series at a time. A SIMD lane owns one 64-bar
// word of one run, and a vector up to 8 neighbouring runs (see tile.hpp).
#include "backtest/signals/cpu/vector_kernels.hpp"

#include <array>
#include <cstddef>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backtest/signals/cpu/vector_compare.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headroom::backtest::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::CappedTag<double, kRunAlignment>;
using Words = hn::RebindToUnsigned<Doubles>;
using DoubleVector = hn::Vec<Doubles>;
using WordVector = hn::Vec<Words>;

/// Sets `bit` in the SIMD lanes where a < b.
HWY_INLINE WordVector with_bit_where_less(WordVector word, WordVector bit, DoubleVector a, DoubleVector b) {
  const auto less = hn::RebindMask(Words(), hn::Lt(a, b));
#if HWY_TARGET <= HWY_AVX3
  return hn::IfThenElse(less, hn::Or(word, bit), word);  // One masked instruction.
#else
  return hn::Or(word, hn::IfThenElseZero(less, bit));
#endif
}

/// Stores the word of each SIMD lane into that lane's run.
HWY_INLINE void store_words(WordVector words, Word* plane) {
  std::array<Word, kRunAlignment> lanes{};
  hn::StoreU(words, Words(), lanes.data());
  for (std::size_t lane = 0; lane < hn::Lanes(Words()); ++lane)
    plane[lane * kRunWords * kRowPlanes] = lanes[lane];
}

HWY_INLINE void compare_pair(DoubleVector low, DoubleVector high, DoubleVector value, WordVector bit,
                             WordVector& above, WordVector& below) {
  above = with_bit_where_less(above, bit, value, low);
  below = with_bit_where_less(below, bit, high, value);
}

/// One left series against four right(index, offset), over one word. Vectors cannot form arrays on every
/// target.
template <bool kHasEdges>
void compare_row(const double* left, const double* upper, const auto& right, std::ptrdiff_t pitch,
                 Word* planes) {
  static_assert(kBlockSide == 4);
  const Doubles d;
  WordVector bit = hn::Set(Words(), 1);
  WordVector above0 = hn::Zero(Words());
  WordVector above1 = above0;
  WordVector above2 = above0;
  WordVector above3 = above0;
  WordVector below0 = above0;
  WordVector below1 = above0;
  WordVector below2 = above0;
  WordVector below3 = above0;
  for (std::ptrdiff_t at = 0; at < kWordBars * pitch; at += pitch) {
    const DoubleVector value = hn::LoadU(d, left + at);
    const DoubleVector band = hn::Mul(hn::Abs(value), hn::Set(d, kTieBand));
    const DoubleVector low = kHasEdges ? value : hn::Sub(value, band);
    const DoubleVector high = kHasEdges ? hn::LoadU(d, upper + at) : hn::Add(value, band);
    compare_pair(low, high, right(0, at), bit, above0, below0);
    compare_pair(low, high, right(1, at), bit, above1, below1);
    compare_pair(low, high, right(2, at), bit, above2, below2);
    compare_pair(low, high, right(3, at), bit, above3, below3);
    bit = hn::Add(bit, bit);
  }
  store_words(above0, planes);
  store_words(below0, planes + 1);
  store_words(above1, planes + 2);
  store_words(below1, planes + 3);
  store_words(above2, planes + 4);
  store_words(below2, planes + 5);
  store_words(above3, planes + 6);
  store_words(below3, planes + 7);
}

void compare_vector(const Block& block, const Band* bands, const TileShape& shape, int run, int word,
                    const double* values, Word* planes) {
  const double* first_step = values + shape.offset(word * kWordBars);
  const auto start = [&](int series) { return first_step + shape.run_start(series, run); };
  const auto row_of = [&](int row) {
    return planes + shape.row_start(block.index, row, run * kRunWords + word);
  };
  std::array<const double*, kBlockSide> right{};
  const auto stored = [&](int i, std::ptrdiff_t at) { return hn::LoadU(Doubles(), right[i] + at); };
  if (block.kind == Block::Kind::kBands) {
    std::array<const double*, kBlockSide> second{};
    for (int i = 0; i < kBlockSide; ++i) {
      right[i] = start(bands[block.right[i]][0].series);
      second[i] = start(bands[block.right[i]][1].series);
    }
    const auto summed = [&](int i, std::ptrdiff_t at) {
      const Band& band = bands[block.right[i]];
      return hn::Add(hn::Mul(hn::Set(Doubles(), band[0].weight), stored(i, at)),
                     hn::Mul(hn::Set(Doubles(), band[1].weight), hn::LoadU(Doubles(), second[i] + at)));
    };
    return compare_row<false>(start(block.left[0]), start(block.left[0]), summed, shape.pitch(), row_of(0));
  }
  for (int i = 0; i < kBlockSide; ++i) right[i] = start(block.right[i]);
  for (int row = 0; row < kBlockSide; ++row) {
    if (block.kind == Block::Kind::kEdges) {
      compare_row<true>(start(block.left[row]), start(block.upper[row]), stored, shape.pitch(), row_of(row));
    } else {
      compare_row<false>(start(block.left[row]), start(block.upper[row]), stored, shape.pitch(), row_of(row));
    }
  }
}

int simd_lanes() { return static_cast<int>(hn::Lanes(Doubles())); }

void compare_runs(std::span<const Block> blocks, const Band* bands, const TileShape& shape, int first_run,
                  const double* values, Word* planes) {
  for (int word = 0; word < kRunWords; ++word) {
    for (const Block& block : blocks) {
      for (int run = first_run; run < first_run + kRunAlignment; run += simd_lanes()) {
        compare_vector(block, bands, shape, run, word, values, planes);
      }
    }
  }
}

}  // namespace
}  // namespace headroom::backtest::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::backtest::cpu {

HWY_EXPORT(compare_runs);

void compare_runs(std::span<const Block> blocks, const Band* bands, const TileShape& shape, int first_run,
                  const double* values, Word* planes) {
  HWY_DYNAMIC_DISPATCH(compare_runs)(blocks, bands, shape, first_run, values, planes);
}

}  // namespace headroom::backtest::cpu
#endif
