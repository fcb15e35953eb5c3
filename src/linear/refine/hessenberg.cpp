#include "linear/refine/hessenberg.hpp"

#include <algorithm>
#include <cmath>

namespace headroom::linear {

void HessenbergProblem::restart(double length) {
  length_ = length;
  rotations_.clear();
  triangle_.clear();
  right_side_.assign(1, length);
}

void HessenbergProblem::add_column(std::span<const double> column) {
  const std::size_t used = rotations_.size();
  if (column.size() != used + 2) return;
  const std::size_t start = triangle_.size();
  double carried = column[0];
  for (std::size_t i = 0; i < used; ++i) {
    const auto [cosine, sine] = rotations_[i];
    triangle_.push_back(cosine * carried + sine * column[i + 1]);
    carried = cosine * column[i + 1] - sine * carried;
  }
  const double diagonal = std::hypot(carried, column.back());
  if (!std::isnormal(diagonal)) return triangle_.resize(start);
  triangle_.push_back(diagonal);
  rotations_.push_back({.cosine = carried / diagonal, .sine = column.back() / diagonal});
  right_side_.push_back(-rotations_.back().sine * right_side_[used]);
  right_side_[used] *= rotations_.back().cosine;
}

double HessenbergProblem::reduction() const {
  return length_ == 0 ? 0 : std::abs(right_side_.back()) / length_;
}

void HessenbergProblem::solve(std::span<double> y) const {
  std::ranges::fill(y, 0);
  std::copy_n(right_side_.begin(), rotations_.size(), y.begin());
  for (std::size_t j = rotations_.size(); j-- > 0;) {
    const double* column = &triangle_[j * (j + 1) / 2];
    y[j] /= column[j];
    for (std::size_t i = 0; i < j; ++i) y[i] -= column[i] * y[j];
  }
}

}  // namespace headroom::linear
