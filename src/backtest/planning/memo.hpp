#pragma once

#include <optional>

#include "backtest/grid.hpp"

namespace headroom::backtest {

/// Remembers a value for each choice of the parameters it depends on, so that a combination costs a table
/// look-up.
template <class T>
class Memo {
 public:
  Memo(const Grid& grid, const auto& parameters) {
    constexpr std::size_t kMostRemembered = 1 << 16;
    std::size_t count = 1;
    for (const std::size_t parameter : parameters) {
      strides_.emplace_back(parameter, count);
      count *= grid.parameters()[parameter].values.size();
    }
    if (count <= kMostRemembered) known_.resize(count);
  }

  T get(const Choice& choice, const auto& make) {
    if (known_.empty()) return make();
    std::size_t at = 0;
    for (const auto& [parameter, stride] : strides_) at += choice[parameter] * stride;
    std::optional<T>& known = known_[at];
    if (!known) known = make();
    return *known;
  }

 private:
  std::vector<std::pair<std::size_t, std::size_t>> strides_;
  std::vector<std::optional<T>> known_;
};

}  // namespace headroom::backtest
