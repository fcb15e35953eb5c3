#include "linear/stack/axes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "headroom/error.hpp"

namespace headroom::linear {

Index count_matrices(Axes axes) {
  Index count = 1;
  for (const StackAxis& axis : axes) {
    if (axis.length < 0 || __builtin_mul_overflow(count, axis.length, &count))
      throw InputError(fmt::format("a stack cannot have an axis of length {}", axis.length));
  }
  return count;
}

bool broadcasts_to(Axes axes, Axes whole) {
  const auto fits = [](StackAxis own, StackAxis other) {
    return own.length == 1 || own.length == other.length;
  };
  return axes.size() <= whole.size() && std::ranges::equal(axes, whole.last(axes.size()), fits);
}

Index broadcast_index(Axes axes, Axes whole, Index index) {
  Index own = 0;
  Index step = 1;
  for (std::size_t back = 1; back <= axes.size(); ++back) {
    const Index length = axes[axes.size() - back].length;
    own += step * (index % length);
    step *= length;
    index /= whole[whole.size() - back].length;
  }
  return own;
}

std::string index_name(Axes axes, Index index) {
  std::vector<Index> indices(axes.size());
  for (std::size_t i = axes.size(); i-- > 0; index /= axes[i].length) indices[i] = index % axes[i].length;
  return fmt::format("[{}]", fmt::join(indices, ", "));
}

}  // namespace headroom::linear
