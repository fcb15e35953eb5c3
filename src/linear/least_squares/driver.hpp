// Climbs from Gram matrices to Householder's QR until an answer has a small backward error.
#pragma once

#include <fmt/format.h>

#include <array>
#include <optional>

#include "headroom/error.hpp"
#include "headroom/lstsq.hpp"
#include "linear/check/acceptance.hpp"
#include "linear/least_squares/tall.hpp"

namespace headroom::linear::least_squares {

/// For a tall problem, `long_` holds b and `short_` becomes x. For a wide one, T'x = `short_`, and `long_`
/// becomes x. Both are scaled.
template <class T>
class Driver {
 public:
  Driver(Tall<T>& tall, bool is_wide, BasicMatrix<T> sides, const Execution& execution)
      : tall_(tall), is_wide_(is_wide), n_(tall.columns()), count_(sides.columns()), execution_(execution) {
    (is_wide ? short_ : long_) = std::move(sides);
    if (!is_wide) short_ = BasicMatrix<T>(n_, count_);
  }

  LstsqInfo run(std::optional<double> rcond) {
    for (const Gram gram : {Gram::kFp32, Gram::kFp64, Gram::kShifted}) {
      // The steps of a wide problem diverge once the square of its condition number passes 2^53.
      if (is_wide_ && gram == Gram::kShifted) continue;
      if (!rcond && tall_.is_worth(gram, count_) && try_gram(gram)) return info_;
    }
    reflect(rcond);
    return info_;
  }

  [[nodiscard]] MatrixView<T> x() { return (is_wide_ ? long_ : short_).view(); }
  [[nodiscard]] Triangle<T> take_triangle() { return std::move(triangle_.value()); }

 private:
  /// The rounding in Q grows slowly with the rows, and so does that in a residual. LAPACK ends an SVD at
  /// about a hundred roundoffs.
  [[nodiscard]] double allowed_error() const {
    return kRoundoff * ((truncated_ ? 256 : 32) + std::sqrt(static_cast<double>(tall_.rows())) / 16);
  }

  /// Below this share of the largest, a singular value may be nothing but the reflections' rounding.
  [[nodiscard]] double noise() const {
    return kRoundoff *
           (32 + std::sqrt(static_cast<double>(tall_.rows())) + 4 * std::sqrt(static_cast<double>(n_)));
  }

  /// By a step of inverse iteration. A matrix that is near the limit is left to QR, which names its rank.
  [[nodiscard]] bool is_far_from_deficient(MatrixView<const T> probe) const {
    constexpr double kMargin = 8;
    BasicMatrix<T> vector = converted<T>(probe);
    triangle_->solve(Side::kTransposed, vector.view());
    const double before = norm_of<T>(vector.view());
    triangle_->solve(Side::kPlain, vector.view());
    return norm_of<T>(vector.view()) / before * triangle_->norm() * noise() * kMargin < 1;
  }

  /// Steps on the normal equations, with FP64 residuals. A random vector is refined towards zero beside the
  /// answers, and only gets there if T has no null vector and the triangle is a good preconditioner.
  bool try_gram(Gram gram) {
    constexpr int kMostSteps = 12;
    constexpr double kSlowestPace = 0.1;
    constexpr double kProbeGoal = 1e-6;
    triangle_ = tall_.factor_gram(gram, execution_);
    if (!triangle_) return false;
    const double aim = kRoundoff / std::sqrt(static_cast<double>(n_));
    BasicMatrix<T> y(n_, count_ + 1);
    const MatrixView<T> probe = columns_of(y.view(), count_, 1);
    for (Index i = 0; i < n_; ++i) probe(i, 0) = probe_entry(i);
    const bool is_shifted = gram == Gram::kShifted;
    if (is_shifted && !is_far_from_deficient(probe)) return false;
    if (is_wide_) long_ = BasicMatrix<T>(tall_.rows(), count_, execution_.device);
    std::vector<double> errors(count_, HUGE_VAL);
    std::vector<bool> is_settled(count_);
    for (int step = 0; step < kMostSteps; ++step) {
      const double doubt = norm_of<T>(probe);
      std::vector<double> latest;
      BasicMatrix<T> g = measure(y.view(), latest, step > (is_shifted ? 4 : 1));
      for (Index k = 0; k < count_; ++k) {
        // Under a large ridge zero is backward stable already, yet one step gives x its own digits.
        const bool has_stalled =
            !(latest[k] < errors[k] / 4) && step > (is_shifted && latest[k] > allowed_error() ? 4 : 1);
        // A step's rounding grows with the residual before it, so a shifted fit ends with one from a small
        // residual.
        const bool is_at_aim = step > 0 && latest[k] <= aim && (!is_shifted || errors[k] <= aim);
        is_settled[k] = is_settled[k] || is_at_aim || has_stalled;
        errors[k] = latest[k];
      }
      triangle_->solve(Side::kTransposed, g.view());
      triangle_->solve(Side::kPlain, g.view());
      for (Index k = 0; k <= count_; ++k) {
        const bool moves = k == count_ || !is_settled[k];
        // A wide problem's x has taken its earlier steps already.
        const bool is_step = is_wide_ && k < count_;
        for (Index i = 0; i < n_; ++i) y(i, k) = (is_step ? T{} : y(i, k)) + (moves ? g(i, k) : T{});
      }
      const bool is_regular = norm_of<T>(probe) <= kProbeGoal;
      // Past a condition number of 10^8 the first step's rounding is larger than what it corrects.
      const bool may_grow = is_shifted && step == 0;
      if (!is_regular && !may_grow && !(norm_of<T>(probe) <= kSlowestPace * doubt)) return false;
      if (!is_regular || std::ranges::count(is_settled, false) > 0) continue;
      if (!is_wide_) std::copy_n(y.data(), n_ * count_, short_.data());
      return accept(std::array{"fp32 gram", "fp64 gram", "shifted gram"}.at(static_cast<int>(gram)), step,
                    errors);
    }
    return false;
  }

  void reflect(std::optional<double> rcond) {
    triangle_.reset();
    const auto reflections = tall_.reflect(execution_);
    const Reflections<T>& qr = *reflections;
    triangle_ = qr.triangle();
    const Index rank = triangle_->rank(rcond.value_or(noise()));
    if (rank < n_ && !rcond) {
      throw SingularError(fmt::format(
          "the matrix has rank {} to FP64 precision, but {} {}: give rcond, such as 1e-10, for the "
          "shortest of its many solutions, or {} ridge",
          rank, n_, is_wide_ ? "rows" : "columns", tall_.has_ridge() ? "a larger" : "a"));
    }
    if (rank < n_) truncated_.emplace(*triangle_, *rcond);
    const auto divide = [&](Side side, MatrixView<T> x) {
      truncated_ ? truncated_->solve(side, x) : triangle_->solve(side, x);
    };
    BasicMatrix<T> y(n_, count_);
    if (is_wide_) {
      long_ = BasicMatrix<T>(tall_.rows(), count_);
      for (Index k = 0; k < count_; ++k) std::copy_n(&short_(0, k), n_, &long_(0, k));
      divide(Side::kTransposed, part(long_.view(), 0, 0, n_, count_));
      qr.multiply(Side::kPlain, long_.view());
    } else {
      if (long_.device().is_gpu()) long_ = long_.to(Device::cpu());
      BasicMatrix<T> reflected = long_.to(Device::cpu());
      qr.multiply(Side::kTransposed, reflected.view());
      y = converted<T>(part(reflected.view(), 0, 0, n_, count_));
      divide(Side::kPlain, y.view());
      // With many right-hand sides the step would cost more than the factors.
      if (!truncated_ && count_ > 0 && count_ <= 16 + n_ / 4) {
        short_ = refined(qr, y, std::move(reflected));
        std::vector<double> errors;
        measure(short_.view(), errors);
        if (accept("qr", 1, errors)) return;
      }
    }
    std::vector<double> errors;
    measure(y.view(), errors);
    if (!is_wide_) short_ = std::move(y);
    if (!accept(truncated_ ? "svd" : "qr", 0, errors)) {
      throw NoAnswerError(fmt::format(
          "no trustworthy answer, even from QR factors: its backward error is {:.1e}", info_.backward_error));
    }
  }

  /// Bjorck's step on r + Tx = b and T'r = 0, which removes most of what blocked reflections add to the
  /// error. `residual` comes as Q'b.
  [[nodiscard]] BasicMatrix<T> refined(const Reflections<T>& qr, const BasicMatrix<T>& x,
                                       BasicMatrix<T> residual) const {
    for (Index k = 0; k < count_; ++k) std::fill_n(&residual(0, k), n_, T{});
    qr.multiply(Side::kPlain, residual.view());
    BasicMatrix<T> both(tall_.rows(), 2 * count_);
    std::ranges::transform(long_.values(), residual.values(), both.data(), std::minus());
    std::ranges::copy(residual.values(), &both(0, count_));
    BasicMatrix<T> y(n_, 2 * count_);
    std::ranges::copy(x.values(), y.data());
    std::vector<double> norms;
    const BasicMatrix<T> products = tall_.pass(both.view(), y.view(), true, norms, execution_);
    qr.multiply(Side::kTransposed, columns_of(both.view(), 0, count_));
    BasicMatrix<T> step = converted<T>(columns_of(products.view(), count_, count_));
    triangle_->solve(Side::kTransposed, step.view());
    for (Index at = 0; at < n_ * count_; ++at) step.data()[at] += both(at % n_, at / n_);
    triangle_->solve(Side::kPlain, step.view());
    std::ranges::transform(step.values(), x.values(), step.data(), std::plus());
    return step;
  }

  bool accept(const char* method, int steps, const std::vector<double>& errors) {
    info_ = {.method = method, .iterations = steps, .rank = truncated_ ? truncated_->rank() : n_};
    for (const double error : errors) {
      if (std::isnan(error) || error > info_.backward_error) info_.backward_error = error;
    }
    return info_.backward_error <= allowed_error();
  }

  /// One pass. Returns the residuals of the normal equations, and gives each answer's backward error.
  /// Early steps make do with a bound on it, since the exact one can cost a factorization on the host.
  BasicMatrix<T> measure(MatrixView<const T> y, std::vector<double>& errors, bool is_exact = true) {
    std::vector<double> norms;
    if (y.columns == 0) return {};
    BasicMatrix<T> g = tall_.pass(long_.view(), y, is_wide_, norms, execution_);
    errors.resize(count_);
    BasicMatrix<T> weighted;
    if (!is_wide_ && !truncated_) {
      weighted = converted<T>(columns_of(g.view(), 0, count_));
      triangle_->solve(Side::kTransposed, weighted.view());
    }
    for (Index k = 0; k < count_; ++k) {
      for (Index i = 0; is_wide_ && i < n_; ++i) g(i, k) -= short_(i, k);
      const MatrixView<const T> own = columns_of(g.view(), k, 1);
      errors[k] = is_wide_
                      ? error_of_wide(own, norms[k])
                      : error_of_tall(own, truncated_ ? 0 : norm_of<T>(columns_of(weighted.view(), k, 1)),
                                      norms[k], norm_of(columns_of(y, k, 1)), is_exact);
    }
    return g;
  }

  [[nodiscard]] double error_of_wide(MatrixView<const T> residual, double of_x) const {
    const double size = truncated_ ? norm_of<T>(truncated_->project(residual).view()) : norm_of(residual);
    return size == 0 ? 0 : size / (of_x * triangle_->norm());
  }

  /// Karlson and Walden's estimate. Leaving out either of its two terms gives a quick bound. `of_weighted` is
  /// the norm of g under the triangle's inverse adjoint.
  [[nodiscard]] double error_of_tall(MatrixView<const T> g, double of_weighted, double of_residual,
                                     double of_x, bool is_exact) {
    if (norm_of(g) == 0) return 0;
    if (truncated_) {
      BasicMatrix<T> parts = truncated_->project(g);
      for (Index i = 0; i < parts.rows(); ++i)
        parts(i, 0) /= std::hypot(of_x * truncated_->values[i], of_residual);
      return norm_of<T>(parts.view()) / triangle_->norm();
    }
    const double by_residual = norm_of(g) / of_residual / triangle_->norm();
    if (of_x == 0) return by_residual;
    const double quick = std::min(by_residual, of_weighted / of_x / triangle_->norm());
    if (quick <= allowed_error() || !is_exact || !std::isnormal(of_residual / of_x)) return quick;
    return std::min(quick, triangle_->damped_norm(g, of_residual / of_x) / of_x / triangle_->norm());
  }

  Tall<T>& tall_;
  bool is_wide_;
  Index n_;
  Index count_;
  const Execution& execution_;
  BasicMatrix<T> long_;
  BasicMatrix<T> short_;
  std::optional<Triangle<T>> triangle_;
  std::optional<Truncated<T>> truncated_;
  LstsqInfo info_;
};

}  // namespace headroom::linear::least_squares
