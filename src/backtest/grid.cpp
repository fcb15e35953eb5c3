#include "backtest/grid.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "backtest/rules/expression.hpp"
#include "backtest/signals/primitives.hpp"
#include "headroom/error.hpp"

namespace headroom {
namespace backtest {
namespace {

void require_usable(const Parameter& parameter) {
  const std::string& name = parameter.name;
  if (!is_identifier(name)) {
    throw InputError(
        fmt::format("'{}' cannot name a parameter: use letters, digits and _, and no digit first", name));
  }
  if (is_keyword(lower_case(name)))
    throw InputError(fmt::format("'{}' cannot name a parameter: it is a word of the rules", name));
  if (std::ranges::count(kColumnNames, name) != 0 || std::ranges::count(Metrics::kNames, name) != 0 ||
      name == "symbol") {
    throw InputError(fmt::format("'{}' cannot name a parameter: it already names a column", name));
  }
  if (parameter.values.empty()) throw InputError(fmt::format("parameter {} has no values", name));
  for (const double value : parameter.values) {
    if (!std::isfinite(value)) throw InputError(fmt::format("parameter {} has the value {}", name, value));
  }
}

Choice choice_at(const std::vector<Parameter>& parameters, std::size_t row) {
  Choice choice(parameters.size());
  for (std::size_t i = choice.size(); i-- > 0;) {
    choice[i] = row % parameters[i].values.size();
    row /= parameters[i].values.size();
  }
  return choice;
}

}  // namespace

void require_few_combinations(double combinations) {
  if (combinations <= kMostCombinations) return;
  throw InputError(
      fmt::format("the grid has {:.12g} combinations, and the limit is {}", combinations, kMostCombinations));
}

Grid::Grid(std::vector<Parameter> parameters) : parameters_(std::move(parameters)) {
  double combinations = 1;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    require_usable(parameters_[i]);
    if (find(parameters_[i].name) != i)
      throw InputError(fmt::format("parameter {} is given twice", parameters_[i].name));
    combinations *= static_cast<double>(parameters_[i].values.size());
  }
  require_few_combinations(combinations);
  whole_size_ = static_cast<std::size_t>(combinations);
}

std::optional<std::size_t> find_parameter(const std::vector<Parameter>& parameters, std::string_view name) {
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  if (found == parameters.end()) return std::nullopt;
  return found - parameters.begin();
}

Choice Grid::choice(std::size_t row) const { return choice_at(parameters_, place(row)); }

void Grid::read_values(const Choice& choice, std::vector<double>& values) const {
  values.resize(choice.size());
  for (std::size_t i = 0; i < choice.size(); ++i) values[i] = parameters_[i].values[choice[i]];
}

std::vector<double> Grid::values(const Choice& choice) const {
  std::vector<double> values;
  read_values(choice, values);
  return values;
}

void Grid::prune(const std::function<bool(const std::vector<double>&)>& keeps) {
  Choice choice(parameters_.size());
  std::vector<double> values;
  for (std::uint32_t place = 0; place < whole_size_; ++place, next_place(choice)) {
    read_values(choice, values);
    if (keeps(values)) places_.push_back(place);
  }
  if (places_.empty())
    throw InputError(fmt::format("where: none of the {} combinations meets it", whole_size_));
}

void Grid::for_each_case(const std::set<std::size_t>& varied,
                         const std::function<void(const std::vector<double>&)>& visit) const {
  Choice current = choice(0);
  std::vector<double> numbers = values(current);
  if (varied.empty()) return visit(numbers);
  if (varied.size() == 1 && !is_pruned()) {
    for (const double value : parameters_[*varied.begin()].values) {
      numbers[*varied.begin()] = value;
      visit(numbers);
    }
    return;
  }
  for (std::size_t row = 0; row < size(); ++row) {
    if (row > 0) advance(current, row);
    read_values(current, numbers);
    visit(numbers);
  }
}

}  // namespace backtest

std::vector<double> SweepResult::combination(std::size_t row) const {
  if (row >= rows.size())
    throw InputError(fmt::format("there is no row {} in a sweep of {}", row, rows.size()));
  const backtest::Choice choice = backtest::choice_at(params, places.empty() ? row : places[row]);
  std::vector<double> values(choice.size());
  for (std::size_t i = 0; i < choice.size(); ++i) values[i] = params[i].values[choice[i]];
  return values;
}

std::vector<Parameter> SweepResult::pick(std::size_t row) const {
  std::vector<Parameter> picked;
  for (const double value : combination(row)) picked.push_back({params[picked.size()].name, {value}});
  return picked;
}

}  // namespace headroom
