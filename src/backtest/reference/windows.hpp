// The reference's windows. Each takes the rows that have closed, and answers for an unfinished one after
// them.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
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
    double unused = 0;
    close_each(&value, &unused, 1);
  }

  [[nodiscard]] double with(double value) const {
    if (ends_.empty()) return kNoValue;
    Part start = start_;
    add(start, value, held_ + 1, origin_);
    return joined(ends_[held_], start, held_ + 1, length_, origin_);
  }

  /// Answers for each row, and closes it.
  void close_each(const double* values, double* answers, int count) {
    for (int done = 0; done < count;) {
      const int rows = std::min(count - done, length_ - 1 - held_);
      gather(values + done, answers + done, rows);
      done += rows;
      if (held_ == length_ - 1) end_batch();
    }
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

  static Part empty(double origin) { return {kIsExtreme ? origin : 0, 0}; }

  static void add(Part& part, double value, double weight, double origin) {
    const double distance = value - origin;
    part.first = kIsExtreme ? further(part.first, value) : part.first + distance;
    if (!kIsExtreme && kWindow != Window::kMean)
      part.second += distance * (kWindow == Window::kWeightedMean ? weight : distance);
  }

  /// Of the `n` rows, `own` are in `start`.
  static double joined(const Part& end, const Part& start, double own, double n, double origin) {
    if (kIsExtreme) return further(end.first, start.first);
    if (kWindow == Window::kWeightedMean)
      return origin + (end.second + (n - own) * start.first + start.second) * (2 / (n * (n + 1)));
    const double offset = (end.first + start.first) / n;
    return kWindow == Window::kMean ? origin + offset
                                    : std::max((end.second + start.second) / n - offset * offset, 0.0);
  }

  /// The rows must fit into the batch.
  void gather(const double* values, double* answers, int rows) {
    if (ends_.empty()) {
      batch_.insert(batch_.end(), values, values + rows);
      std::fill_n(answers, rows, kNoValue);
    } else {
      // Copies, since the answers could overwrite members for all that the compiler knows.
      const double origin = origin_;
      Part start = start_;
      double own = held_;
      for (int i = 0; i < rows; ++i) {
        const double value = batch_[held_ + i] = values[i];
        add(start, value, ++own, origin);
        answers[i] = joined(ends_[held_ + i], start, own, length_, origin);
      }
      start_ = start;
    }
    held_ += rows;
  }

  void end_batch() {
    const double origin = origin_ = batch_.back();
    ends_.resize(held_);
    Part end = start_ = empty(origin);
    for (int i = std::exchange(held_, 0); i-- > 0;) {
      if (kWindow == Window::kWeightedMean) end.second += end.first;
      add(end, batch_[i], 1, origin);
      ends_[i] = end;
    }
  }

  int length_;
  int held_ = 0;  ///< The rows of this batch so far.
  double origin_ = 0;
  std::vector<double> batch_;
  std::vector<Part> ends_;  ///< Of the last batch, from each of its rows on.
  Part start_{};
};

}  // namespace headroom::backtest
