// A fit's matrix on the CPU. It is read a band of rows at a time, and each band stays in the cache for all
// that is done with it.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "linear/dense/cpu/square.hpp"
#include "linear/least_squares/tall.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::linear::least_squares {

template <class T>
class HostTall final : public Tall<T> {
 public:
  using Tall<T>::Tall;
  using Tall<T>::columns;
  using Tall<T>::rows;

  [[nodiscard]] bool is_worth(Gram gram, Index sides) const override;
  [[nodiscard]] std::optional<Triangle<T>> factor_gram(Gram gram, const Execution& execution) override;
  [[nodiscard]] std::unique_ptr<Reflections<T>> reflect(const Execution& execution) const override;

  /// Stores rows from `top` on. As everywhere in BLAS's views, a target that is not column-major holds the
  /// conjugates.
  template <class U>
  void copy(Index top, MatrixView<U> to) const {
    const bool by_columns = to.row_stride == 1;
    const Index own = std::clamp<Index>(a_.rows - top, 0, to.rows);
    const AnyView band = a_.block(std::min(top, a_.rows), 0, own, columns());
    const AnyView from = by_columns ? band : band.adjoint();
    const MatrixView<U> target = part(to, 0, 0, own, columns());
    from.visit([&]<class From>(MatrixView<const From> typed) {
      if constexpr (kIsComplex<T> || !kIsComplex<From>)
        convert(typed, from.conjugated, by_columns, by_columns ? target : transposed(target));
    });
    for (Index i = own; i < to.rows; ++i) {
      for (Index j = 0; j < columns(); ++j)
        to(i, j) = static_cast<U>(j == top + i - a_.rows ? this->parts().root_of_ridge * scales_[j] : 0);
    }
  }

  /// Calls work(share, top, band) on all bands, with a thread for each share of the rows.
  template <class U>
  void for_bands(Index height, int shares, const Execution& execution, const auto& work) const {
    height = std::min(height, ceil_div(rows(), shares));
    share_tasks(shares, shares, execution, [&](std::size_t share, int, const Checkpoint& checkpoint) {
      const bool by_columns = std::abs(a_.row_stride) <= std::abs(a_.column_stride);
      const Index stride = cpu::padded_stride(by_columns ? height : columns());
      const HostBuffer<U> memory(stride * (by_columns ? columns() : height), "a band of the matrix");
      const Index end = rows() * (static_cast<Index>(share) + 1) / shares;
      for (Index top = rows() * static_cast<Index>(share) / shares; top < end; top += height) {
        const MatrixView<U> band{memory.data(), std::min(height, end - top), columns(),
                                 by_columns ? 1 : stride, by_columns ? stride : 1};
        copy(top, band);
        work(share, top, MatrixView<const U>(band));
        checkpoint();
      }
    });
  }

  BasicMatrix<T> pass(MatrixView<T> v, MatrixView<const T> y, bool updates, std::vector<double>& norms,
                      const Execution& execution) const override {
    constexpr Index kCachedBytes = 256 << 10;
    const Index height = std::max(
        {kCachedBytes / (columns() * Index{sizeof(T)}), Index{16}, std::min<Index>(4 * y.columns, 512)});
    const int shares = static_cast<int>(std::min<Index>(execution.threads, ceil_div(rows(), 4 * height)));
    struct Share {
      BasicMatrix<T> product;
      BasicMatrix<T> rows;
      std::vector<double> squares;
    };
    std::vector<Share> all;
    for (int share = 0; share < shares; ++share)
      all.push_back(
          {{columns(), y.columns}, {std::min(height, rows()), y.columns}, std::vector<double>(y.columns)});
    for_bands<T>(height, shares, execution, [&](std::size_t share, Index top, MatrixView<const T> band) {
      Share& own = all[share];
      const MatrixView<T> w = part(own.rows.view(), 0, 0, band.rows, y.columns);
      for (Index k = 0; k < y.columns; ++k) {
        k < v.columns ? std::copy_n(&v(top, k), band.rows, &w(0, k)) : std::fill_n(&w(0, k), band.rows, T{});
      }
      cpu::add_product<T>(-1, band, y, w);
      cpu::add_product<T>(1, transposed(band), w, own.product.view());
      for (Index k = 0; k < y.columns; ++k) {
        for (Index i = 0; i < band.rows; ++i) own.squares[k] += std::norm(w(i, k));
        if (updates && k < v.columns) std::copy_n(&w(0, k), band.rows, &v(top, k));
      }
    });
    for (int share = 1; share < shares; ++share) {
      std::ranges::transform(all[0].product.values(), all[share].product.values(), all[0].product.data(),
                             std::plus());
      std::ranges::transform(all[0].squares, all[share].squares, all[0].squares.begin(), std::plus());
    }
    norms = std::move(all[0].squares);
    for (double& norm : norms) norm = std::sqrt(norm);
    return std::move(all[0].product);
  }

 private:
  /// `to` is column-major.
  template <class From, class U>
  void convert(MatrixView<const From> from, bool conjugates, bool scales_columns, MatrixView<U> to) const {
    for (Index j = 0; j < from.columns; ++j) {
      const auto fill = [&](auto scale_at) {
        for (Index i = 0; i < from.rows; ++i) {
          cpu::Fp64<From> entry = from(i, j);
          if constexpr (kIsComplex<From>) entry = conjugates ? std::conj(entry) : entry;
          to.data[j * to.column_stride + i] = static_cast<U>(entry * scale_at(i));
        }
      };
      if (scales_columns) {
        fill([scale = scales_[j]](Index /*i*/) { return scale; });
      } else {
        fill([&](Index i) { return scales_[i]; });
      }
    }
  }

  const AnyView& a_ = this->parts().a;
  const std::vector<double>& scales_ = this->scales();
};

}  // namespace headroom::linear::least_squares
