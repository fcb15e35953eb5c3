// Plain loops, which Highway has the compiler vectorise for each instruction set.
#include "linear/dense/cpu/streamed.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linear/dense/cpu/streamed.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headroom::linear::cpu::HWY_NAMESPACE {
namespace {

template <class T, class Entry, bool kWithSizes>
class Pass {
 public:
  explicit Pass(const StreamedProduct& product)
      : alpha_(static_cast<T>(product.alpha)),
        a_(product.a.as<Entry>()),
        x_(product.x.as<T>()),
        y_(product.y.as<T>()),
        sizes_(product.sizes.as<T>()) {}

  void run(bool by_columns) const {
    if (by_columns) {
      // Sums are made in groups, which also keeps their rounding small.
      constexpr Index kGroup = 8;
      Index j = 0;
      for (; j + kGroup <= a_.columns; j += kGroup) add_columns<kGroup>(j);
      for (; j < a_.columns; ++j) add_columns<1>(j);
    } else {
      for (Index i = 0; i < a_.rows; ++i) add_row(i);
    }
  }

 private:
  template <Index kGroup>
  void add_columns(Index left) const {
    constexpr Index kHeight = 256;
    const Entry* columns = &a_(0, left);
    const Index stride = a_.column_stride;
    for (Index first = 0; first < a_.rows; first += kHeight) {
      const Index end = std::min(first + kHeight, a_.rows);
      for (Index k = 0; k < x_.columns; ++k) {
        std::array<T, kGroup> weights{};
        for (Index g = 0; g < kGroup; ++g) weights[g] = alpha_ * x_(left + g, k);
        T* out = &y_(0, k);
        T* sizes = kWithSizes ? &sizes_(0, k) : nullptr;
#pragma omp simd
        for (Index i = first; i < end; ++i) {
          T sum = 0;
          T size = 0;
          for (Index g = 0; g < kGroup; ++g) {
            const T term = columns[i + g * stride] * weights[g];
            sum += term;
            size += std::abs(term);
          }
          out[i] += sum;
          if constexpr (kWithSizes) sizes[i] += size;
        }
      }
    }
  }

  void add_row(Index i) const {
    constexpr Index kSums = 16;
    const Entry* row = &a_(i, 0);
    for (Index k = 0; k < x_.columns; ++k) {
      const T* column = &x_(0, k);
      std::array<T, kSums> sums{};
      std::array<T, kSums> sizes{};
      const auto add = [&](Index first, Index count) HWY_ATTR {
#pragma omp simd
        for (Index j = 0; j < count; ++j) {
          const T term = row[first + j] * column[first + j];
          sums[j] += term;
          if constexpr (kWithSizes) sizes[j] += std::abs(term);
        }
      };
      const Index whole = a_.columns / kSums * kSums;
      for (Index first = 0; first < whole; first += kSums) add(first, kSums);
      add(whole, a_.columns - whole);
      y_(i, k) += alpha_ * total(sums);
      if constexpr (kWithSizes) sizes_(i, k) += std::abs(alpha_) * total(sizes);
    }
  }

  template <std::size_t kCount>
  static T total(std::array<T, kCount> sums) {
    for (std::size_t half = kCount / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) sums[i] += sums[i + half];
    }
    return sums[0];
  }

  T alpha_;
  MatrixView<const Entry> a_;
  MatrixView<const T> x_;
  MatrixView<T> y_;
  MatrixView<T> sizes_;
};

template <class Entry>
void stream_in_fp64(const StreamedProduct& product) {
  product.sizes.data == nullptr ? Pass<double, Entry, false>(product).run(product.by_columns)
                                : Pass<double, Entry, true>(product).run(product.by_columns);
}

void stream(const StreamedProduct& product) {
  if (!product.a.type.is_single) return stream_in_fp64<double>(product);
  if (!product.x.type.is_single) return stream_in_fp64<float>(product);
  Pass<float, float, false>(product).run(product.by_columns);
}

}  // namespace
}  // namespace headroom::linear::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headroom::linear::cpu {

HWY_EXPORT(stream);

void stream(const StreamedProduct& product) { HWY_DYNAMIC_DISPATCH(stream)(product); }

}  // namespace headroom::linear::cpu
#endif
