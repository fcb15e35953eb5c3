#include "backtest/reference/signals.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "backtest/rules/lowering.hpp"

namespace headroom::backtest {
namespace {

/// Flags for one bar. With neither of the first two, a rule is undefined there, as in Kleene's logic.
using Verdict = std::uint8_t;
constexpr Verdict kTrue = 1;
constexpr Verdict kFalse = 2;

using Verdicts = std::array<Verdict, ReferenceSeries::kBarsAtOnce + 1>;

/// Two series, and whether each is above the other.
class Pair {
 public:
  Pair(const Quantity& left, const Quantity& right) : left_(left), right_(right) {}

  /// Call it exactly once for each advance of the series.
  void compare(const ReferenceSeries& series, int count) {
    const double* left = series.latest(left_.value);
    const double* right = series.latest(right_.value);
    const double* left_terms = series.latest(left_.terms.value_or(left_.value));
    const double* right_terms = series.latest(right_.terms.value_or(right_.value));
    above_.front() = above_.back();
    below_.front() = below_.back();
    for (int i = 0; i < count; ++i) {
      const double band = kTieBand * std::max({std::abs(left[i]), std::abs(right[i]), std::abs(left_terms[i]),
                                               std::abs(right_terms[i])});
      const double gap = std::abs(left[i] - right[i]);
      const bool is_above = left[i] > right[i];
      const Verdict near = 10 * std::abs(gap - band) < band ? kBorderline : 0;
      if (gap > band) {
        above_[i + 1] = near | (is_above ? kTrue : kFalse);
        below_[i + 1] = near | (is_above ? kFalse : kTrue);
      } else {
        above_[i + 1] = below_[i + 1] = near | (std::isunordered(left[i], right[i]) ? 0 : kFalse);
      }
    }
  }

  [[nodiscard]] const Verdict* verdicts(bool of_above, bool a_bar_ago) const {
    return &(of_above ? above_ : below_)[a_bar_ago ? 0 : 1];
  }

 private:
  Quantity left_;
  Quantity right_;
  Verdicts above_{};
  Verdicts below_{};
};

/// What the rules share, by its spelling.
struct Known {
  std::map<std::string, Quantity> sides;
  std::map<std::pair<std::string, std::string>, Pair> pairs;
};

class Judge {
 public:
  Judge(const Rule& rule, const Lowering& lowering, Known& known) : rule_(&rule) {
    for (const Rule& operand : rule.operands) operands_.emplace_back(operand, lowering, known);
    if (rule.sides.empty()) return;
    for (const Value& side : rule.sides) {
      if (!known.sides.contains(side.spelling)) known.sides.emplace(side.spelling, lowering.lower(side));
    }
    const std::pair names(rule.sides[0].spelling, rule.sides[1].spelling);
    pair_ = &known.pairs.try_emplace(names, known.sides.at(names.first), known.sides.at(names.second))
                 .first->second;
  }

  const Verdict* judge(int count) {
    if (pair_ != nullptr) return pair_->verdicts(rule_->kind == Rule::Kind::kAbove, rule_->a_bar_ago);
    Verdict* own = verdicts_.data();
    const Verdict* first = operands_[0].judge(count);
    if (rule_->kind == Rule::Kind::kNot) {
      for (int i = 0; i < count; ++i)
        own[i] = (first[i] & kTrue) * kFalse | (first[i] & kFalse) / kFalse | (first[i] & kBorderline);
      return own;
    }
    const Verdict* second = operands_[1].judge(count);
    const Verdict needs_both = rule_->kind == Rule::Kind::kAnd ? kTrue : kFalse;
    for (int i = 0; i < count; ++i) own[i] = (first[i] & second[i]) | ((first[i] | second[i]) & ~needs_both);
    return own;
  }

 private:
  const Rule* rule_;
  std::vector<Judge> operands_;
  const Pair* pair_ = nullptr;
  Verdicts verdicts_{};
};

}  // namespace

BarSignals reference_signals(const Job& job, const std::vector<double>& values,
                             const std::function<void(double)>& report, Summing summing) {
  ReferenceSeries series(job.prices(), job.feed(), summing);
  const Lowering lowering{series, values, job.rounding(), job.market().bars};
  Known known;
  std::vector<std::pair<Signal, Judge>> judges;
  for (int i = 0; i < kRules; ++i) {
    if (const auto& rule = job.rules()[i])
      judges.emplace_back(static_cast<Signal>(1 << i), Judge(*rule, lowering, known));
  }
  BarSignals signals(job.market().bars);
  for (int done = 0; done < job.market().bars;) {
    if (report) report(static_cast<double>(done) / job.market().bars);
    const int count = series.advance();
    std::uint8_t* bars = &signals[done];
    for (auto& [names, pair] : known.pairs) pair.compare(series, count);
    for (auto& [signal, judge] : judges) {
      const Verdict* verdicts = judge.judge(count);
      for (int i = 0, flag = signal; i < count; ++i)
        bars[i] |= (verdicts[i] & kTrue) * flag | (verdicts[i] & kBorderline);
    }
    done += count;
  }
  std::fill_n(signals.begin(), job.market().first_bar, 0);
  return signals;
}

std::vector<double> reference_gauge(const Job& job, const std::vector<double>& values, const Value& gauge) {
  ReferenceSeries series(job.prices(), job.feed(), Summing::kInBatches);
  const Node node = Lowering{series, values, job.rounding(), job.market().bars}.lower_without_noise(gauge);
  std::vector<double> bars(job.market().bars);
  for (auto next = bars.begin(); next != bars.end();)
    next = std::copy_n(series.latest(node), series.advance(), next);
  return bars;
}

}  // namespace headroom::backtest
