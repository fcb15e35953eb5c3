#include "backtest/reference/signals.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "backtest/rules/lowering.hpp"

namespace headroom::backtest {
namespace {

/// Kleene's truth values, ordered so that `and` is the minimum and `or` the maximum.
enum Truth : std::int8_t { kFalse = -1, kUndefined = 0, kTrue = 1 };

struct Verdict {
  Truth truth = kUndefined;
  bool borderline = false;
};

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

  /// Call it exactly once for each advance of the series.
  const Verdict* judge(const ReferenceSeries& series, int count) {
    if (!sides_.empty()) return compare(series, count);
    const Verdict* first = operands_[0].judge(series, count);
    if (rule_->kind == Rule::Kind::kNot) {
      for (int i = 0; i < count; ++i)
        verdicts_[i] = {static_cast<Truth>(-first[i].truth), first[i].borderline};
      return verdicts_.data();
    }
    const Verdict* second = operands_[1].judge(series, count);
    const bool is_and = rule_->kind == Rule::Kind::kAnd;
    for (int i = 0; i < count; ++i) {
      const auto [least, most] = std::minmax(first[i].truth, second[i].truth);
      verdicts_[i] = {is_and ? least : most, first[i].borderline || second[i].borderline};
    }
    return verdicts_.data();
  }

 private:
  const Verdict* compare(const ReferenceSeries& series, int count) {
    const double* left = series.latest(sides_[0].value);
    const double* right = series.latest(sides_[1].value);
    const double* left_terms = series.latest(sides_[0].terms.value_or(sides_[0].value));
    const double* right_terms = series.latest(sides_[1].terms.value_or(sides_[1].value));
    const double direction = rule_->kind == Rule::Kind::kAbove ? 1 : -1;
    verdicts_.front() = verdicts_.back();
    for (int i = 0; i < count; ++i) {
      const double band = kTieBand * std::max({std::abs(left[i]), std::abs(right[i]), std::abs(left_terms[i]),
                                               std::abs(right_terms[i])});
      const double gap = left[i] - right[i];
      const bool holds = direction * left[i] > direction * right[i] && std::abs(gap) > band;
      verdicts_[i + 1] = {std::isunordered(left[i], right[i])
                              ? kUndefined
                              : static_cast<Truth>(2 * static_cast<int>(holds) - 1),
                          10 * std::abs(std::abs(gap) - band) < band};
    }
    return &verdicts_[rule_->a_bar_ago ? 0 : 1];
  }

  const Rule* rule_;
  std::vector<Judge> operands_;
  std::vector<Quantity> sides_;
  std::array<Verdict, ReferenceSeries::kBarsAtOnce + 1> verdicts_{};
};

}  // namespace

BarSignals reference_signals(const Job& job, const std::vector<double>& values,
                             const std::function<void(double)>& report, Summing summing) {
  ReferenceSeries series(job.prices(), job.feed(), summing);
  const Lowering lowering{series, values, job.rounding(), job.market().bars};
  std::map<std::string, Quantity> known;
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
    for (auto& [signal, judge] : judges) {
      const Verdict* verdicts = judge.judge(series, count);
      for (int i = 0, flag = signal; i < count; ++i)
        bars[i] |= static_cast<int>(verdicts[i].truth == kTrue) * flag +
                   static_cast<int>(verdicts[i].borderline) * kBorderline;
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
