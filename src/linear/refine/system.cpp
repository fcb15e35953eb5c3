#include "linear/refine/system.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "headroom/error.hpp"
#include "linear/refine/symmetric.hpp"
#include "linear/scaling.hpp"

namespace headroom::linear {
namespace {

// Within these, a product with the unscaled matrix stays far from overflow and underflow.
constexpr double kLargestMildScale = 0x1p300;

std::vector<double> times(std::vector<double> values, const std::vector<double>& factors) {
  std::ranges::transform(values, factors, values.begin(), std::multiplies());
  return values;
}

// One scale for each of the caller's entries.
std::vector<double> of_entries(const Scales& scales, Index parts) {
  std::vector<double> own(scales.on_host().size() / parts);
  for (Index i = 0; i < std::ssize(own); ++i) own[i] = scales.on_host()[i * parts];
  return own;
}

void require_nonzero(const std::vector<double>& maxima, Index parts, const char* line) {
  if (const auto zero = std::ranges::find(maxima, 0.0); zero != maxima.end()) {
    throw SingularError(
        fmt::format("the matrix is singular: {} {} is zero", line, (zero - maxima.begin()) / parts + 1));
  }
}

/// Presents factors of the transpose as factors of the matrix.
class Transposed final : public Factors {
 public:
  explicit Transposed(std::unique_ptr<Factors> inner) : inner_(std::move(inner)) {}

  void solve(Side side, View b, Block x) override { inner_->solve(compose(Side::kTransposed, side), b, x); }
  [[nodiscard]] bool has_zero_pivot() const override { return inner_->has_zero_pivot(); }

 private:
  std::unique_ptr<Factors> inner_;
};

double fewest_terms_in(const Magnitudes& lines) {
  auto fewest = static_cast<double>(lines.sums.size());
  for (std::size_t i = 0; i < lines.sums.size(); ++i)
    fewest = std::min(fewest, lines.sums[i] / lines.maxima[i]);
  return fewest;
}

}  // namespace

std::vector<double> column_scales_of(Coefficients& a) {
  std::vector<double> maxima = a.magnitudes(Side::kTransposed, nullptr).maxima;
  require_nonzero(maxima, a.type().parts(), "column");
  return unit_scales(std::move(maxima));
}

Scales::Scales(Kernels& kernels, std::vector<double> scales)
    : on_host_(std::move(scales)),
      largest_(std::ranges::max(on_host_)),
      smallest_(std::ranges::min(on_host_)),
      array_(kernels) {
  const std::size_t n = on_host_.size();
  std::vector<double> all(3 * n);
  for (std::size_t i = 0; i < n; ++i) {
    all[i] = on_host_[i];
    all[n + i] = on_host_[i] / largest_;
    all[2 * n + i] = smallest_ / on_host_[i];
  }
  array_.assign(all);
}

System::System(Kernels& kernels, std::shared_ptr<Coefficients> a, Equilibration equilibration,
               const std::function<void()>& between_passes)
    : kernels_(kernels), caller_(std::move(a)), scratch_(kernels), is_unscaled_(equilibration.is_off) {
  const Magnitudes rows = caller_->magnitudes(Side::kPlain, nullptr);
  require_finite(rows);
  require_nonzero(rows.maxima, caller_->type().parts(), "row");
  between_passes();
  const Magnitudes columns = equilibrate(rows, std::move(equilibration));
  fewest_terms_ = {fewest_terms_in(rows), fewest_terms_in(columns)};
  most_terms_ = {caller_->longest_row(Side::kPlain), caller_->longest_row(Side::kTransposed)};

  between_passes();
  copy_if_scales_are_extreme();
  const bool sums_hold = scales_[1].smallest() == 1 && scales_[1].largest() == 1 && !equilibrated_copy_;
  const auto row_sums = sums_hold ? times(rows.sums, scales_[0].on_host())
                                  : multiply_magnitudes(Side::kPlain, std::vector(order(), 1.0));
  norms_ = {std::ranges::max(row_sums), std::ranges::max(times(columns.sums, scales_[1].on_host()))};
  caller_norms_[0] = std::ranges::max(rows.sums);
  diagonal_ = read_diagonal();
  measure_dominance(row_sums);
  looks_positive_definite_ = caller_->offers().cholesky && !equilibrated_copy_ &&
                             std::ranges::min(diagonal_) > 0 && looks_symmetric(rows.sums);
}

Magnitudes System::equilibrate(const Magnitudes& rows, Equilibration equilibration) {
  const std::vector ones(order(), 1.0);
  std::vector<double>& given = equilibration.columns;
  scales_.clear();
  if (given.empty()) {
    scales_.emplace_back(kernels_, equilibration.is_off ? ones : unit_scales(rows.maxima));
  } else {
    scales_.emplace_back(kernels_,
                         unit_scales(caller_->magnitudes(Side::kPlain, scratch_.assign(given)).maxima));
  }
  Magnitudes columns = caller_->magnitudes(Side::kTransposed, scales_[0].data());
  if (given.empty()) {
    // A column may also have vanished under the rows' scales.
    if (std::ranges::min(columns.maxima) == 0)
      return equilibrate(rows, {.columns = column_scales_of(*caller_)});
    given =
        !equilibration.is_off && columns_need_scaling(columns.maxima) ? unit_scales(columns.maxima) : ones;
  }
  scales_.emplace_back(kernels_, std::move(given));
  return columns;
}

double System::resolution(Side side) const {
  const double magnified =
      std::max({1.0, equation_scales(side).largest(), 1 / unknown_scales(side).smallest()});
  return std::numeric_limits<double>::denorm_min() * (equilibrated_copy_ ? 1 : magnified);
}

std::vector<double> System::read_diagonal() {
  auto entries = caller_->diagonal();
  for (Index i = 0; is_complex() && i < order(); i += 2) entries[i + 1] = entries[i];
  return entries;
}

bool System::looks_symmetric(const std::vector<double>& row_sums) {
  // A product such as B'B is often symmetric only up to rounding, which low-precision factors do not feel.
  const double slack = caller_->type().is_single ? 1e-6 : 1e-10;
  const Index middle = caller_->rows() / 2;
  const auto near_in_middle_row = [&](double left, double right) {
    return std::abs(left - right) <= slack * row_sums[middle * caller_->type().parts()];
  };
  if (!std::ranges::equal(caller_->column(Side::kPlain, middle), caller_->column(Side::kTransposed, middle),
                          near_in_middle_row)) {
    return false;
  }
  return std::ranges::equal(
      row_sums, caller_->magnitudes(Side::kTransposed, nullptr).sums,
      [&](double left, double right) { return std::abs(left - right) <= slack * left; });
}

void System::require_finite(const Magnitudes& rows) {
  const Index parts = caller_->type().parts();
  for (Index row = 0; row < caller_->rows(); ++row) {
    if (std::isfinite(rows.maxima[row * parts]) && !std::isnan(rows.sums[row * parts])) continue;
    const auto entries = caller_->column(Side::kTransposed, row);
    const auto bad = std::ranges::find_if_not(entries, [](double entry) { return std::isfinite(entry); });
    if (bad == entries.end())
      throw InputError(fmt::format("the matrix holds a modulus too large for FP64 in row {}", row + 1));
    throw InputError(fmt::format("the matrix holds {} in row {}, column {}",
                                 std::isnan(*bad) ? "a NaN" : "an infinity", row + 1,
                                 (bad - entries.begin()) / parts + 1));
  }
}

void System::copy_if_scales_are_extreme() {
  const auto mild = [](const Scales& scales) {
    return scales.largest() <= kLargestMildScale && scales.smallest() >= 1 / kLargestMildScale;
  };
  if (std::ranges::all_of(scales_, mild)) return;
  const Index parts = caller_->type().parts();
  equilibrated_copy_ = caller_->scaled_copy(of_entries(scales_[0], parts), of_entries(scales_[1], parts));
}

void System::measure_dominance(const std::vector<double>& row_sums) {
  for (Index i = 0; i < order(); ++i) {
    const double entry = std::abs(scaled(diagonal_[i], scales_[0].on_host()[i], scales_[1].on_host()[i]));
    off_diagonal_ratio_ = std::max(off_diagonal_ratio_, (row_sums[i] - entry) / entry);
  }
}

double System::caller_norm(Side side) {
  auto& norm = caller_norms_.at(static_cast<int>(side));
  if (!norm) norm = std::ranges::max(caller_->magnitudes(Side::kTransposed, nullptr).sums);
  return *norm;
}

Scaling System::scaling(Side side) const {
  if (equilibrated_copy_) return {};
  return {.rows = equation_scales(side).data(), .columns = unknown_scales(side).data()};
}

void System::multiply_with(const auto& product, Side side, View x, Block y) {
  const Block scaled_x = scratch_.blocks(x.rows, x.columns);
  kernels_.scale({.matrix = x, .row_scales = scaling(side).columns}, scaled_x);
  product(scaled_x);
  kernels_.scale({.matrix = y, .row_scales = scaling(side).rows}, y);
}

void System::multiply(Side side, View x, Block y) {
  multiply_with([&](View scaled_x) { stored().multiply(side, scaled_x, y); }, side, x, y);
}

void System::multiply_with_sizes(Side side, View x, Block y, Block sizes) {
  multiply_with([&](View scaled_x) { stored().multiply_with_sizes(side, scaled_x, y, sizes); }, side, x, y);
  kernels_.scale({.matrix = sizes, .row_scales = scaling(side).rows}, sizes);
}

void System::multiply_doubled(Side side, View x, Block y) {
  multiply_with([&](View scaled_x) { stored().multiply_doubled(side, scaled_x, y); }, side, x, y);
}

std::vector<double> System::multiply_magnitudes(Side side, std::vector<double> x) {
  Array weights(kernels_);
  if (equilibrated_copy_) return equilibrated_copy_->magnitudes(side, weights.assign(x)).sums;
  weights.assign(times(std::move(x), unknown_scales(side).on_host()));
  return times(caller_->magnitudes(side, weights.data()).sums, equation_scales(side).on_host());
}

std::unique_ptr<Factors> System::factor(const Rung& rung, const Report& report) {
  caller_->require_memory(rung.factor);
  if (rung.decomposition == Decomposition::kCholesky)
    return factor_positive_definite(kernels_, *this, rung, report);
  auto factors = stored().factor(rung, is_unscaled_ ? Scaling{} : scaling(rung.side), report);
  return rung.side == Side::kPlain ? std::move(factors) : std::make_unique<Transposed>(std::move(factors));
}

}  // namespace headroom::linear
