#include "linear/least_squares/host_tall.hpp"

#include "linear/dense/variants.hpp"

namespace headroom::linear::least_squares {
namespace {

using blas::for_lapack;
using blas::narrow;

constexpr Index kPanel = 64;

/// Adds the upper triangle of each band's Gram matrix, made in the precision U.
template <class T, class U>
BasicMatrix<T> gram_of(const HostTall<T>& tall, const Execution& execution) {
  constexpr Index kHeight = 1024;
  const Index n = tall.columns();
  // Their Gram matrices together stay smaller than the matrix.
  const int shares =
      static_cast<int>(std::clamp<Index>(tall.rows() / std::max(2 * n, kHeight), 1, execution.threads));
  std::vector<BasicMatrix<T>> sums;
  std::vector<BasicMatrix<U>> latest;
  for (int share = 0; share < shares; ++share) {
    sums.emplace_back(n, n);
    latest.emplace_back(n, n);
  }
  const auto add = [n](const auto& from, BasicMatrix<T>& to) {
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i <= j; ++i) to(i, j) += from(i, j);
    }
  };
  tall.template for_bands<U>(
      kHeight, shares, execution, [&](std::size_t share, Index, MatrixView<const U> band) {
        const bool by_columns = band.row_stride == 1;
        pick<U>(cblas_ssyrk, cblas_dsyrk, cblas_cherk, cblas_zherk)(
            CblasColMajor, CblasUpper, by_columns ? CblasConjTrans : CblasNoTrans, narrow(n),
            narrow(band.rows), 1, band.data, narrow(by_columns ? band.column_stride : band.row_stride), 0,
            latest[share].data(), narrow(n));
        add(latest[share], sums[share]);
      });
  for (int share = 1; share < shares; ++share) add(sums[share], sums[0]);
  return std::move(sums[0]);
}

template <class T>
class Householder final : public Reflections<T> {
 public:
  Householder(const HostTall<T>& tall, const Execution& execution);

  [[nodiscard]] Triangle<T> triangle() const override;
  void multiply(Side side, MatrixView<T> c) const override;

 private:
  void reflect(Index first, Side side, MatrixView<T> c) const;

  BasicMatrix<T> qr_;
  BasicMatrix<T> blocks_;  ///< LAPACK's T of each panel.
};

template <class T>
Householder<T>::Householder(const HostTall<T>& tall, const Execution& execution)
    : qr_(tall.rows(), tall.columns()), blocks_(kPanel, tall.columns()) {
  constexpr Index kHeight = 64;
  const Index m = qr_.rows();
  const Index n = qr_.columns();
#pragma omp parallel for if (m * n >= cpu::kSmallestParallelPass)
  for (Index top = 0; top < m; top += kHeight)
    tall.copy(top, part(qr_.view(), top, 0, std::min(kHeight, m - top), n));
  for (Index first = 0; first < n; first += kPanel) {
    execution.report(static_cast<double>(first) / static_cast<double>(n));
    const Index end = std::min(first + kPanel, n);
    by_type<T>(LAPACKE_dgeqrt3_work, LAPACKE_zgeqrt3_work)(
        LAPACK_COL_MAJOR, narrow(m - first), narrow(end - first), for_lapack(&qr_(first, first)), narrow(m),
        for_lapack(&blocks_(0, first)), kPanel);
    reflect(first, Side::kTransposed, columns_of(qr_.view(), end, n - end));
  }
}

template <class T>
void Householder<T>::reflect(Index first, Side side, MatrixView<T> c) const {
  const int width = narrow(std::min(kPanel, qr_.columns() - first));
  const Index height = qr_.rows() - first;
  const char operation = side == Side::kPlain ? 'N' : (kIsComplex<T> ? 'C' : 'T');
  BasicMatrix<T> work(width, c.columns);
  if (c.columns == 0) return;
  blas::in_shares(c.columns, 4 * height * width, [&](Index left, Index columns) {
    by_type<T>(LAPACKE_dgemqrt_work, LAPACKE_zgemqrt_work)(
        LAPACK_COL_MAJOR, 'L', operation, narrow(height), narrow(columns), width, width,
        for_lapack(&qr_.view()(first, first)), narrow(qr_.rows()), for_lapack(&blocks_.view()(0, first)),
        kPanel, for_lapack(&c(first, left)), narrow(c.column_stride), for_lapack(&work(0, left)));
  });
}

template <class T>
Triangle<T> Householder<T>::triangle() const {
  BasicMatrix<T> r(qr_.columns(), qr_.columns());
  for (Index j = 0; j < r.columns(); ++j) std::copy_n(&qr_.view()(0, j), j + 1, &r(0, j));
  return Triangle<T>(std::move(r));
}

template <class T>
void Householder<T>::multiply(Side side, MatrixView<T> c) const {
  const Index panels = ceil_div(qr_.columns(), kPanel);
  for (Index panel = 0; panel < panels; ++panel)
    reflect(kPanel * (side == Side::kPlain ? panels - 1 - panel : panel), side, c);
}

}  // namespace

template <class T>
bool HostTall<T>::is_worth(Gram gram, Index sides) const {
  // FP32 halves the Gram matrix's time and adds a few passes, which only a wide one repays.
  constexpr Index kFewestFp32Columns = 1500;
  if (gram == Gram::kShifted) return false;
  if (!variants().takes_short_cuts) return true;
  // Reflections would lose a matrix that is small beside its ridge.
  return (gram == Gram::kFp64 || columns() >= kFewestFp32Columns) &&
         (this->has_ridge() || (rows() >= 2 * columns() && 8 * sides <= columns() + 8));
}

template <class T>
std::optional<Triangle<T>> HostTall<T>::factor_gram(Gram gram, const Execution& execution) {
  using Single = std::conditional_t<kIsComplex<T>, std::complex<float>, float>;
  BasicMatrix<T> r =
      gram == Gram::kFp32 ? gram_of<T, Single>(*this, execution) : gram_of<T, T>(*this, execution);
  const int n = narrow(r.rows());
  std::vector<double> diagonal(n);
  for (int i = 0; i < n; ++i) diagonal[i] = std::real(r(i, i));
  if (by_type<T>(LAPACKE_dpotrf_work, LAPACKE_zpotrf_work)(LAPACK_COL_MAJOR, 'U', n, for_lapack(r.data()),
                                                           n) != 0)
    return std::nullopt;
  for (int i = 0; i < n; ++i) {
    if (!is_clearly_positive(std::norm(r(i, i)), diagonal[i], gram)) return std::nullopt;
  }
  return Triangle<T>(std::move(r));
}

template <class T>
std::unique_ptr<Reflections<T>> HostTall<T>::reflect(const Execution& execution) const {
  require_host_memory(static_cast<double>(sizeof(T)) * static_cast<double>(rows() + 2 * columns()) *
                          static_cast<double>(columns()),
                      "the QR factors");
  return std::make_unique<Householder<T>>(*this, execution);
}

template class HostTall<double>;
template class HostTall<std::complex<double>>;

}  // namespace headroom::linear::least_squares
