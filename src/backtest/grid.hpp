// The combinations of the parameters, in the order of nested loops: the last varies fastest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "headroom/sweep.hpp"

namespace headroom::backtest {

/// The limit counts the combinations before `where` prunes any.
inline constexpr std::size_t kMostCombinations = 100'000'000;

/// Throws InputError for more than kMostCombinations.
void require_few_combinations(double combinations);

/// The same from the parameters' texts, before their values take time and memory.
void require_small_grid(const std::vector<std::string>& texts);

std::optional<std::size_t> find_parameter(const std::vector<Parameter>& parameters, std::string_view name);

/// For each parameter, the index of one of its values.
using Choice = std::vector<std::size_t>;

/// A row is an index among the combinations that `where` keeps, and a place an index among all of them.
class Grid {
 public:
  /// Throws an input error for unusable names or values.
  explicit Grid(std::vector<Parameter> parameters);

  /// Throws an input error if none is kept.
  void prune(const std::function<bool(const std::vector<double>& values)>& keeps);

  [[nodiscard]] std::size_t size() const { return is_pruned() ? places_.size() : whole_size_; }
  [[nodiscard]] bool is_pruned() const { return !places_.empty(); }
  [[nodiscard]] std::size_t place(std::size_t row) const { return is_pruned() ? places_[row] : row; }
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const {
    return find_parameter(parameters_, name);
  }

  [[nodiscard]] Choice choice(std::size_t row) const;
  [[nodiscard]] std::vector<double> values(const Choice& choice) const;

  /// Updates `choice` from that of `row - 1` to that of `row`.
  void advance(Choice& choice, std::size_t row) const {
    if (place(row) == place(row - 1) + 1) return next_place(choice);
    choice = this->choice(row);
  }

  /// Visits every combination of the `varied` parameters, some maybe twice. The other values are arbitrary.
  void for_each_case(const std::set<std::size_t>& varied,
                     const std::function<void(const std::vector<double>& values)>& visit) const;

 private:
  void next_place(Choice& choice) const {
    for (std::size_t i = choice.size(); i-- > 0;) {
      if (++choice[i] < parameters_[i].values.size()) return;
      choice[i] = 0;
    }
  }

  void read_values(const Choice& choice, std::vector<double>& values) const;

  std::vector<Parameter> parameters_;
  std::size_t whole_size_ = 1;
  std::vector<std::uint32_t> places_;
};

}  // namespace headroom::backtest
