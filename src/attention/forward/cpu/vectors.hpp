// Vector routines of the CPU kernels: the exponential, conversions and transposition. Highway includes this
// file once for each instruction set, hence the guard that toggles.
#if defined(HEADROOM_ATTEND_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADROOM_ATTEND_VECTORS
#undef HEADROOM_ATTEND_VECTORS
#else
#define HEADROOM_ATTEND_VECTORS
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "attention/common/scores.hpp"
#include "base/element.hpp"

HWY_BEFORE_NAMESPACE();
namespace headroom::attention::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
using Integers = hn::Vec<hn::RebindToSigned<Floats>>;
using Index = std::ptrdiff_t;

constexpr Floats kFloats;
constexpr hn::RebindToSigned<Floats> kIntegers;
constexpr Index kSimdLanes = hn::MaxLanes(kFloats);

/// 2^x for x <= 0. Tiny results become zero, as subnormals would slow the products; NaN stays.
HWY_INLINE Vector exp2_nonpositive(Vector x) {
  constexpr double kLn2 = std::numbers::ln2;
  constexpr int kDegree = 7;
  const auto negligible = hn::Lt(x, hn::Set(kFloats, -80.0F));
  const Vector safe = hn::IfThenZeroElse(negligible, x);
  // The sum keeps the nearest integer in its low bits, already biased as an exponent is.
  const Vector rounder = hn::Set(kFloats, 0x1.8p23F + 127);
  const Vector whole = hn::Add(safe, rounder);
  const Vector fraction = hn::Sub(safe, hn::Sub(whole, rounder));
  static constexpr auto kTaylor = [] {
    std::array<double, kDegree + 1> terms{1};
    for (std::size_t k = 1; k < terms.size(); ++k) {
      terms[k] = terms[k - 1] * kLn2 / static_cast<double>(k);
    }
    return terms;
  }();
  Vector series = hn::Set(kFloats, static_cast<float>(kTaylor[kDegree]));
#pragma GCC unroll 8
  for (int k = kDegree - 1; k >= 0; --k) {
    series = hn::MulAdd(series, fraction, hn::Set(kFloats, static_cast<float>(kTaylor[k])));
  }
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), whole));
  return hn::IfThenZeroElse(negligible, hn::Mul(series, hn::BitCast(kFloats, exponent)));
}

/// Leaves out the last factor, which is the cap itself.
HWY_INLINE Vector capped(Vector product, const ScoreOptions& options) {
  // Highway's tanh converts its argument to an integer, which is undefined for NaN.
  const auto is_number = hn::Eq(product, product);
  const Vector argument =
      hn::IfThenElseZero(is_number, hn::Mul(product, hn::Set(kFloats, options.cap_slope())));
  return hn::IfThenElse(is_number, hn::Tanh(kFloats, argument), product);
}

template <class Element>
void widen_vectors(const void* source, Index count, float* target) {
  const hn::Rebind<Element, Floats> narrow;
  for (Index i = 0; i < count; i += kSimdLanes) {
    const auto elements = hn::LoadU(narrow, static_cast<const Element*>(source) + i);
    hn::StoreU(hn::PromoteTo(kFloats, elements), kFloats, target + i);
  }
}

/// Highway's FP16 conversion loses infinities and NaN where it is not one instruction.
constexpr bool kHasFloat16 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

inline void widen(ElementType type, const void* source, Index count, float* target) {
  Index done = 0;
  if (type == ElementType::kFloat32) {
    for (; done + kSimdLanes <= count; done += kSimdLanes) {
      hn::StoreU(hn::LoadU(kFloats, static_cast<const float*>(source) + done), kFloats, target + done);
    }
  } else if (type == ElementType::kBFloat16) {
    widen_vectors<hwy::bfloat16_t>(source, done = count / kSimdLanes * kSimdLanes, target);
  } else if (type == ElementType::kFloat16 && kHasFloat16) {
    widen_vectors<hwy::float16_t>(source, done = count / kSimdLanes * kSimdLanes, target);
  }
  for (Index i = done; i < count; ++i) {
    target[i] = load_element(type, source, i);
  }
}

inline void narrow(ElementType type, const float* source, Index count, void* target) {
  if (type == ElementType::kBFloat16) {
#pragma omp simd
    for (Index i = 0; i < count; ++i) {
      static_cast<std::uint16_t*>(target)[i] = to_bfloat16(source[i]);
    }
    return;
  }
  if (type == ElementType::kFloat32) {
    std::copy_n(source, count, static_cast<float*>(target));
    return;
  }
  Index done = 0;
  if (type == ElementType::kFloat16 && kHasFloat16) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    for (; done + kSimdLanes <= count; done += kSimdLanes) {
      hn::StoreU(hn::DemoteTo(halves, hn::LoadU(kFloats, source + done)), halves,
                 static_cast<hwy::float16_t*>(target) + done);
    }
  }
  for (Index i = done; i < count; ++i) {
    store_element(type, target, i, source[i]);
  }
}

/// Works in whole vectors, so the values must be aligned and have room for those.
HWY_INLINE void scale_vectors(float* values, Index count, float factor) {
  for (Index i = 0; i < count; i += kSimdLanes)
    hn::Store(hn::Mul(hn::Load(kFloats, values + i), hn::Set(kFloats, factor)), kFloats, values + i);
}

/// Each round parts the even elements from the odd, which turns the bits of an element's place by one.
HWY_INLINE void transpose_square(const float* source, Index source_pitch, float* target, Index target_pitch) {
  Vector rows[kSimdLanes];
#pragma GCC unroll 16
  for (Index i = 0; i < kSimdLanes; ++i) rows[i] = hn::Load(kFloats, source + i * source_pitch);
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (Index round = 1; round < kSimdLanes; round *= 2) {
    Vector parted[kSimdLanes];
#pragma GCC unroll 8
    for (Index i = 0; i < kSimdLanes / 2; ++i) {
      parted[i] = hn::ConcatEven(kFloats, rows[2 * i + 1], rows[2 * i]);
      parted[i + kSimdLanes / 2] = hn::ConcatOdd(kFloats, rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (Index i = 0; i < kSimdLanes; ++i) rows[i] = parted[i];
  }
#endif
#pragma GCC unroll 16
  for (Index i = 0; i < kSimdLanes; ++i) hn::Store(rows[i], kFloats, target + i * target_pitch);
}

/// Works in squares of whole vectors, so both sides must be aligned and have room for those.
inline void transpose(const float* source, Index source_pitch, Index rows, Index columns, float* target,
                      Index target_pitch) {
  for (Index row = 0; row < rows; row += kSimdLanes) {
    for (Index column = 0; column < columns; column += kSimdLanes) {
      transpose_square(source + row * source_pitch + column, source_pitch,
                       target + column * target_pitch + row, target_pitch);
    }
  }
}

}  // namespace headroom::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
