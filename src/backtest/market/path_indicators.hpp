// Indicators that carry a state from candle to candle, which no window or smoothing can express. `step` takes
// the next candle, and returns the value there or NaN.
#pragma once

#include <algorithm>
#include <cmath>

namespace headroom::backtest {

struct Candle {
  double high = 0;
  double low = 0;
  double close = 0;
  double volume = 0;
};

class OnBalanceVolume {
 public:
  double step(const Candle& candle) {
    if (candle.close != close_) total_ += candle.close > close_ ? candle.volume : -candle.volume;
    close_ = candle.close;
    return total_;
  }

 private:
  double close_ = 0;  ///< Below any price, so the first volume counts as a rise.
  double total_ = 0;
};

/// Wilder's stop and reverse. Prices are multiplied by the side, so that the trend always points up.
class ParabolicSar {
 public:
  ParabolicSar(double step, double most) : step_(std::min(step, most)), most_(most), pace_(step_) {}

  double step(const Candle& candle) {
    if (last_.close == 0) {
      last_ = candle;
      return NAN;
    }
    if (side_ == 0) start(candle);
    if (behind(candle) <= stop_) {
      side_ = -side_;
      stop_ = std::min({-extreme_, behind(last_), behind(candle)});
      extreme_ = ahead(candle);
      pace_ = step_;
    } else if (ahead(candle) > extreme_) {
      extreme_ = ahead(candle);
      pace_ = std::min(pace_ + step_, most_);
    }
    const double level = side_ * stop_;
    stop_ = std::min({stop_ + pace_ * (extreme_ - stop_), behind(last_), behind(candle)});
    last_ = candle;
    return level;
  }

 private:
  [[nodiscard]] double ahead(const Candle& candle) const { return side_ > 0 ? candle.high : -candle.low; }
  [[nodiscard]] double behind(const Candle& candle) const { return side_ > 0 ? candle.low : -candle.high; }

  /// The trend starts short if the second candle moves mostly down.
  void start(const Candle& second) {
    side_ = last_.low - second.low > std::max(0.0, second.high - last_.high) ? -1 : 1;
    stop_ = behind(last_);
    extreme_ = ahead(second);
    last_ = second;
  }

  double step_;
  double most_;
  double pace_;
  double side_ = 0;
  double stop_ = 0;
  double extreme_ = 0;
  Candle last_;
};

/// Two bands around the middle of the range, of which each only tightens until a close crosses it.
class Supertrend {
 public:
  Supertrend(int length, double factor) : length_(length), factor_(factor) {}

  double step(const Candle& candle) {
    const double before = seen_ == 0 ? candle.high : close_;
    const double range = std::max(candle.high, before) - std::min(candle.low, before);
    range_ += (range - range_) / std::min(++seen_, length_);
    close_ = candle.close;
    if (seen_ < length_) return NAN;
    const double middle = (candle.high + candle.low) / 2;
    const double lower = middle - factor_ * range_;
    const double upper = middle + factor_ * range_;
    const bool is_first = seen_ == length_;
    lower_ = is_first || before < lower_ ? lower : std::max(lower, lower_);
    upper_ = is_first || before > upper_ ? upper : std::min(upper, upper_);
    if (!is_first) rises_ = rises_ ? candle.close >= lower_ : candle.close > upper_;
    return rises_ ? lower_ : upper_;
  }

 private:
  int length_;
  double factor_;
  int seen_ = 0;
  double range_ = 0;  ///< The average true range.
  double close_ = 0;
  double lower_ = 0;
  double upper_ = 0;
  bool rises_ = false;
};

}  // namespace headroom::backtest
