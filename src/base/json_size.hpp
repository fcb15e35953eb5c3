// What a JSON text would cost to parse, found without parsing it.
#pragma once

#include <cstddef>
#include <string_view>

namespace headroom {

/// Copying or printing a tree recurses, so no reader takes one that is nested deeper.
inline constexpr std::size_t kDeepestJson = 64;

struct JsonSize {
  std::size_t depth = 0;   ///< Counted only until it passes kDeepestJson.
  std::size_t fields = 0;  ///< Of all objects together.
  /// Enough to build the tree and to free it, which allocates too, and so must never run out.
  double tree_bytes = 0;
};

/// The text need not be valid.
JsonSize measure_json(std::string_view text);

}  // namespace headroom
