#include "backtest/reference/signals.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "backtest/reference/series.hpp"
#include "backtest/rules/lowering.hpp"

namespace headroom::backtest {
namespace {

enum class Order : std::uint8_t { kUndefined, kBelow, kEqual, kAbove };

/// Kleene's truth values, ordered so that `and` is the minimum and `or` the maximum.
enum class Truth : std::int8_t { kFalse = -1, kUndefined = 0, kTrue = 1 };

struct Standing {
  Order order = Order::kUndefined;
  bool borderline = false;
};

Standing standing_of(const ReferenceSeries& series, const Quantity& a, const Quantity& b) {
  const double left = series.latest(a.value);
  const double right = series.latest(b.value);
  if (std::isnan(left) || std::isnan(right)) return {};
  double size = std::max(std::abs(left), std::abs(right));
  if (a.terms) size = std::max(size, std::abs(series.latest(*a.terms)));
  if (b.terms) size = std::max(size, std::abs(series.latest(*b.terms)));
  const double band = kTieBand * size;
  const double gap = std::abs(left - right);
  const Order apart = left > right ? Order::kAbove : Order::kBelow;
  return {.order = gap <= band ? Order::kEqual : apart, .borderline = std::abs(gap - band) < band / 10};
}

/// A rule with its series, and what its comparisons said a bar ago.
class Judge {
 public:
  Judge(const Rule& rule, const Lowering& lowering, std::map<std::string, Quantity>& known) : rule_(&rule) {
    for (const Rule& operand : rule.operands) operands_.emplace_back(operand, lowering, known);
    for (const Value& side : rule.sides) {
      if (!known.contains(side.spelling)) known.emplace(side.spelling, lowering.lower(side));
      sides_.push_back(known.at(side.spelling));
    }
  }

  /// Call it exactly once for each bar.
  Truth judge(const ReferenceSeries& series, bool& borderline) {
    if (sides_.empty()) {
      const Truth first = operands_[0].judge(series, borderline);
      if (rule_->kind == Rule::Kind::kNot) return static_cast<Truth>(-static_cast<int>(first));
      const Truth second = operands_[1].judge(series, borderline);
      return rule_->kind == Rule::Kind::kAnd ? std::min(first, second) : std::max(first, second);
    }
    Standing standing = standing_of(series, sides_[0], sides_[1]);
    if (rule_->a_bar_ago) std::swap(standing, earlier_);
    if (standing.order == Order::kUndefined) return Truth::kUndefined;
    borderline = borderline || standing.borderline;
    const Order wanted = rule_->kind == Rule::Kind::kAbove ? Order::kAbove : Order::kBelow;
    return standing.order == wanted ? Truth::kTrue : Truth::kFalse;
  }

 private:
  const Rule* rule_;
  std::vector<Judge> operands_;
  std::vector<Quantity> sides_;
  Standing earlier_;
};

}  // namespace

BarSignals reference_signals(const Job& job, const std::vector<double>& values,
                             const std::function<void(double)>& report) {
  ReferenceSeries series(job.prices(), job.feed());
  const Lowering lowering{series, values, job.rounding(), job.market().bars};
  std::map<std::string, Quantity> known;
  std::vector<std::pair<Signal, Judge>> judges;
  for (int i = 0; i < kRules; ++i) {
    if (const auto& rule = job.rules()[i])
      judges.emplace_back(static_cast<Signal>(1 << i), Judge(*rule, lowering, known));
  }
  BarSignals signals(job.market().bars);
  for (std::uint8_t& bar : signals) {
    constexpr int kBarsBetweenReports = 1024;
    if (const auto done = &bar - signals.data(); report && done % kBarsBetweenReports == 0)
      report(static_cast<double>(done) / job.market().bars);
    series.advance();
    bool borderline = false;
    for (auto& [signal, judge] : judges) {
      if (judge.judge(series, borderline) == Truth::kTrue) bar |= signal;
    }
    if (borderline) bar |= kBorderline;
  }
  std::fill_n(signals.begin(), job.market().first_bar, 0);
  return signals;
}

std::vector<double> reference_gauge(const Job& job, const std::vector<double>& values, const Value& gauge) {
  ReferenceSeries series(job.prices(), job.feed());
  const Node node = Lowering{series, values, job.rounding(), job.market().bars}.lower_without_noise(gauge);
  std::vector<double> bars(job.market().bars);
  for (double& bar : bars) {
    series.advance();
    bar = series.latest(node);
  }
  return bars;
}

}  // namespace headroom::backtest
