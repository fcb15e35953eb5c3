#include "backtest/planning/warm_up.hpp"

#include <algorithm>
#include <set>

#include "backtest/basket/basket.hpp"
#include "backtest/planning/axes.hpp"
#include "backtest/rules/lowering.hpp"

namespace headroom::backtest {
namespace {

int first_bar_of(const Job& job, const Value& value, const std::vector<double>& values) {
  Axes axes(job.feed());
  return axes.bars().first_defined(
      Lowering{axes, values, job.rounding(), job.market().bars}.lower(value).value);
}

int latest_start(const Rule& rule, const std::function<int(const Value&)>& start_of) {
  int latest = 0;
  for (const Rule& operand : rule.operands) latest = std::max(latest, latest_start(operand, start_of));
  for (const Value& side : rule.sides) latest = std::max(latest, start_of(side) + (rule.a_bar_ago ? 1 : 0));
  return latest;
}

int latest_start(const Job& job, const std::function<int(const Value&)>& start_of) {
  int latest = 0;
  for (const auto& rule : job.rules()) latest = std::max(latest, rule ? latest_start(*rule, start_of) : 0);
  for (const auto& gauge : job.terms().gauges()) latest = std::max(latest, gauge ? start_of(*gauge) : 0);
  return latest < job.market().bars ? latest : kNever;
}

/// A basket starts with its first symbol.
int earliest_start(const Basket& basket, const std::function<int(const Job&)>& start_of) {
  int earliest = kNever;
  for (const Member& member : basket.members()) {
    if (member.places.front() >= earliest) continue;
    if (const int own = start_of(*member.job); own != kNever)
      earliest = std::min(earliest, member.places[own]);
  }
  return earliest;
}

}  // namespace

int first_defined_bar(const Job& job, const std::vector<double>& values) {
  if (const Basket* basket = job.basket())
    return earliest_start(*basket, [&](const Job& one) { return first_defined_bar(one, values); });
  return latest_start(job, [&](const Value& value) { return first_bar_of(job, value, values); });
}

int first_defined_bar(const Job& job) {
  if (const Basket* basket = job.basket())
    return earliest_start(*basket, [](const Job& one) { return first_defined_bar(one); });
  return latest_start(job, [&](const Value& value) {
    int latest = 0;
    std::set<std::vector<double>> seen;
    std::vector<double> own;
    job.grid().for_each_case(value.parameters, [&](const std::vector<double>& values) {
      own.clear();
      for (const std::size_t parameter : value.parameters) own.push_back(values[parameter]);
      if (seen.insert(own).second) latest = std::max(latest, first_bar_of(job, value, values));
    });
    return latest;
  });
}

}  // namespace headroom::backtest
