// The reference's windows. Each takes the rows that have closed, and answers for an unfinished one after
// them.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "backtest/signals/primitives.hpp"

namespace headroom::backtest {

/// What the reference gives for a figure that is not defined.
constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();

/// Gives `read` the last `length` values.
template <class Read>
class LastValues {
 public:
  LastValues(std::size_t length, Read read) : length_(length), read_(std::move(read)) {}

  void close(double value) {
    values_.push_back(value);
    if (values_.size() > 2 * length_ + 1000)
      values_.erase(values_.begin(), values_.end() - static_cast<std::ptrdiff_t>(length_));
  }

  double with(double value) {
    values_.back() = value;
    return values_.size() < length_ ? kNoValue : read_(&values_[values_.size() - length_]);
  }

 private:
  std::size_t length_;
  Read read_;
  std::vector<double> values_{0};
};

/// By the definition. Means are of distances from the newest value, whose rounding is far smaller.
double summed_afresh(Window window, const double* x, int n);

/// The same at a cost that does not grow with the length, which is at least 2. Rows are gathered in batches
/// of one less than that. A window is then an end of the last batch and the start of this one, so unlike in
/// the kernels' running sums, nothing is ever taken out again. Sums are of distances from the last batch's
/// newest value, which lies in the window.
template <Window kWindow>
class TwoBatches {
 public:
  explicit TwoBatches(int length) : length_(length) {}

  void close(double value) {
    batch_.push_back(value);
    add(start_, value, static_cast<double>(batch_.size()));
    if (batch_.size() + 1 < length_) return;
    origin_ = value;
    ends_.resize(batch_.size());
    Part end = empty();
    for (std::size_t i = batch_.size(); i-- > 0;) {
      if (kWindow == Window::kWeightedMean) end.second += end.first;
      add(end, batch_[i], 1);
      ends_[i] = end;
    }
    batch_.clear();
    start_ = empty();
  }

  [[nodiscard]] double with(double value) const {
    if (ends_.empty()) return kNoValue;
    const Part& end = ends_[batch_.size()];
    const auto n = static_cast<double>(static_cast<int>(length_));
    const auto own = static_cast<double>(static_cast<int>(batch_.size()) + 1);
    Part start = start_;
    add(start, value, own);
    if (kIsExtreme) return further(end.first, start.first);
    if (kWindow == Window::kWeightedMean)
      return origin_ + (end.second + (n - own) * start.first + start.second) / (n * (n + 1) / 2);
    const double offset = (end.first + start.first) / n;
    return kWindow == Window::kMean ? origin_ + offset
                                    : std::max((end.second + start.second) / n - offset * offset, 0.0);
  }

 private:
  static constexpr bool kIsExtreme = kWindow == Window::kHighest || kWindow == Window::kLowest;

  struct Part {
    double first;   ///< The extreme, or the sum.
    double second;  ///< The sum of squares, or with weights.
  };

  static double further(double a, double b) {
    if (std::isnan(b)) return b;
    return kWindow == Window::kHighest ? std::max(a, b) : std::min(a, b);
  }

  [[nodiscard]] Part empty() const { return {kIsExtreme ? origin_ : 0, 0}; }

  void add(Part& part, double value, double weight) const {
    const double distance = value - origin_;
    part.first = kIsExtreme ? further(part.first, value) : part.first + distance;
    if (!kIsExtreme && kWindow != Window::kMean)
      part.second += distance * (kWindow == Window::kWeightedMean ? weight : distance);
  }

  std::size_t length_;
  double origin_ = 0;
  std::vector<double> batch_;
  std::vector<Part> ends_;  ///< Of the last batch, from each of its rows on.
  Part start_{};
};

}  // namespace headroom::backtest
