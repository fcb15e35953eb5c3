#pragma once

#include "base/any_view.hpp"
#include "linear/views.hpp"

namespace headroom::linear::cpu {

/// One thread's share of `add_streamed_product`. All are real, and the vectors share a type.
struct StreamedProduct {
  double alpha;
  AnyView a;
  bool by_columns;
  AnyView x;
  AnyOutput y;
  AnyOutput sizes;
};

void stream(const StreamedProduct& product);

}  // namespace headroom::linear::cpu
