// The leading axes of a stack, and how they broadcast.
#pragma once

#include <span>
#include <string>

#include "base/any_view.hpp"
#include "headroom/stack.hpp"
#include "linear/views.hpp"

namespace headroom::linear {

using AnyStack = BasicStack<AnyView>;
using AnyOutputStack = BasicStack<AnyOutput>;
using Axes = std::span<const StackAxis>;

/// Throws InputError for lengths that no array can have.
Index count_matrices(Axes axes);

bool broadcasts_to(Axes axes, Axes whole);

/// Which matrix of a stack serves matrix `index` of the `whole` stack to which it broadcasts.
Index broadcast_index(Axes axes, Axes whole, Index index);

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
std::string index_name(Axes axes, Index index);

}  // namespace headroom::linear
