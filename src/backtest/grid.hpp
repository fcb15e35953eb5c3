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

/// Before any are pruned.
inline constexpr std::size_t kMostCombinations = 100'000'000;

/// Throws an input error for more.
void require_few_combinations(double combinations);

/// For each parameter, which of its values is meant.
using Choice = std::vector<std::size_t>;

/// A row counts the combinations that are kept, and a place all of them.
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
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;

  [[nodiscard]] Choice choice(std::size_t row) const;
  [[nodiscard]] std::vector<double> values(const Choice& choice) const;

  /// Turns the choice of the row before into that of `row`.
  void advance(Choice& choice, std::size_t row) const {
    if (place(row) == place(row - 1) + 1) return next_place(choice);
    choice = this->choice(row);
  }

  /// Visits at least every case of the given parameters that occurs. The other values are arbitrary.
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
