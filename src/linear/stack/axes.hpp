// The index arithmetic of stacks. Matrices are counted in C order, and axes broadcast as in NumPy.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <string>

#include "headroom/error.hpp"
#include "headroom/stack.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

using Axes = std::span<const StackAxis>;

/// Throws InputError for lengths that no array can have.
inline Index count_matrices(Axes axes) {
  Index count = 1;
  for (const StackAxis& axis : axes) {
    if (axis.length < 0 || __builtin_mul_overflow(count, axis.length, &count))
      throw InputError(fmt::format("a stack cannot have an axis of length {}", axis.length));
  }
  return count;
}

inline bool broadcasts_to(Axes axes, Axes whole) {
  const auto fits = [](StackAxis own, StackAxis other) {
    return own.length == 1 || own.length == other.length;
  };
  return axes.size() <= whole.size() && std::ranges::equal(axes, whole.last(axes.size()), fits);
}

/// Which matrix of a stack serves matrix `index` of the `whole` stack to which it broadcasts.
inline Index broadcast_index(Axes axes, Axes whole, Index index) {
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

/// The matrix that serves matrix `index` of the `whole` stack, which may be this one.
template <class AnyMatrixView>
AnyMatrixView matrix_at(const BasicStack<AnyMatrixView>& stack, Axes whole, Index index) {
  AnyMatrixView view = stack.first;
  index = broadcast_index(stack.axes, whole, index);
  for (auto axis = stack.axes.rbegin(); axis != stack.axes.rend(); index /= axis++->length)
    view.data += view.type.bytes() * axis->stride * (index % axis->length);
  return view;
}

/// Such as "[2, 0]".
inline std::string index_name(Axes axes, Index index) {
  std::vector<Index> indices(axes.size());
  for (std::size_t i = axes.size(); i-- > 0; index /= axes[i].length) indices[i] = index % axes[i].length;
  return fmt::format("[{}]", fmt::join(indices, ", "));
}

}  // namespace headroom::linear
